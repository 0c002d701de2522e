// What the ONNX loader asks of its plug-in, which runs a model on ONNX Runtime. Failure is thrown
// as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_ONNX_ENGINE_H_
#define FARCALL_SERVER_LOADERS_ONNX_ENGINE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/tensor.h"
#include "server/loaders/onnx/types.h"

namespace farcall::server::onnx {

struct Feed {
  std::string name;
  ValueType type;
  RetValue value;
  Shape string_shape;       // Of a tensor of strings. Nested lists cannot always show it.
  std::string description;  // For errors: "argument 0 (x)".
};

// One call. It must not outlive its model, and only one thread may use it at a time.
class Call {
 public:
  virtual ~Call() = default;

  virtual void Run(uint64_t times) = 0;
  // Copies of what the last run gave, in the order that they were asked for.
  virtual std::vector<RetValue> Results() const = 0;
};

// One run of one operator, of the graph as ONNX Runtime has optimised it.
struct OperatorRun {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;  // "f32[1,384]"
  std::vector<std::string> outputs;
  int64_t begin_us = 0;
  int64_t elapsed_us = 0;
};

// ONNX Runtime calls this a session. It keeps no state between calls, and is thread-safe.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;

  // Tensors of numbers are not copied.
  virtual std::unique_ptr<Call> Bind(const std::vector<Feed>& feeds,
                                     std::vector<std::string> outputs) const = 0;
  // Ends the tracing, and gives the main graph's operators for each inference.
  virtual std::vector<std::vector<OperatorRun>> TakeTrace() = 0;
};

struct LoadOptions {
  int threads = 1;
  std::filesystem::path weights_folder;  // Where the model's other files are, if it has any.
  std::filesystem::path trace_folder;    // If given, every operator is timed, into a file there.
};

// There is one, which is never destroyed. It is thread-safe. Both methods throw kUnsupported,
// saying what to install, if the server has no ONNX Runtime.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string Name() const = 0;
  virtual std::unique_ptr<LoadedModel> Load(std::string_view file,
                                            const LoadOptions& options) const = 0;
};

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_ENGINE_H_
