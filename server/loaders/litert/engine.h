// What the model loader asks of its plug-in, which runs a TFLite file on LiteRT. Failure is thrown
// as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_
#define FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "farcall/tensor.h"

namespace farcall::server::litert {

// Custom operators that the plug-in implements. The sink keeps a copy of its operands, and has one
// result, an int32[1] that means nothing. The clock has neither, and notes the time.
inline constexpr const char* kSinkOperator = "farcall.sink";
inline constexpr const char* kClockOperator = "farcall.clock";

struct TfliteFile {
  Tensor bytes;
  // With these bytes 0, it has no variable tensors, and no operator has intermediate tensors or
  // says that it changes its inputs.
  std::vector<size_t> state_bytes;
};

// An input or an output.
struct Buffer {
  Tensor tensor;
  std::optional<Shape> string_shape;  // With this, `tensor` is strings as TFLite packs them.
};

// An operand of the sink, as the last run left it.
struct Sunk {
  Shape shape;
  std::string bytes;
};

struct CompileOptions {
  int threads = 1;
  bool keeps_order = false;      // XNNPACK may not move operators past one another.
  bool traces_builtins = false;  // For CompiledModel::BuiltinOperators. It slows each run.
};

// A model with its memory planned for inputs of one shape each, and with variables of its own. Only
// one thread may use it at a time.
class CompiledModel {
 public:
  // Runs the model so many times. It must not outlive the model.
  using Runner = std::function<void(uint64_t times)>;

  virtual ~CompiledModel() = default;

  virtual std::vector<Shape> OutputShapes() const = 0;
  // `buffers` has the inputs, and then the outputs. Nothing is copied.
  virtual Runner Bind(std::vector<Buffer> buffers) = 0;

  // After OutputShapes, and before any run: whether LiteRT could plan as far as the sink. It stops
  // at the first shape that depends on the data.
  virtual bool IsSinkPlanned() const = 0;
  virtual const std::vector<Sunk>& sunk() const = 0;
  // In nanoseconds, since this was last called.
  virtual std::vector<uint64_t> TakeClockReadings() = 0;
  // The places of the first subgraph's operators that have run on LiteRT's own kernels.
  virtual std::set<size_t> BuiltinOperators() const = 0;
};

// There is one, which is never destroyed. It is thread-safe. Both methods throw kUnsupported,
// saying what to install, if the server has no LiteRT.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string Name() const = 0;
  virtual std::unique_ptr<CompiledModel> Compile(const TfliteFile& file,
                                                 const CompileOptions& options,
                                                 const std::vector<Shape>& input_shapes,
                                                 size_t output_count) const = 0;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_
