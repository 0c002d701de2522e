// What the model loader asks of its plug-in, which runs a TFLite file on LiteRT. Failure is thrown
// as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_
#define FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "farcall/tensor.h"

namespace farcall::server::litert {

// A model with its memory planned for inputs of one shape each, and with variables of its own. Only
// one thread may use it at a time.
class CompiledModel {
 public:
  // Runs the model so many times. It must not outlive the model.
  using Runner = std::function<void(uint64_t times)>;

  virtual ~CompiledModel() = default;

  virtual std::vector<Shape> OutputShapes() const = 0;
  // `tensors` has the inputs, and then the outputs. Nothing is copied.
  virtual Runner Bind(std::vector<Tensor> tensors) const = 0;
};

// There is one, which is never destroyed. It is thread-safe. Both methods throw kUnsupported,
// saying what to install, if the server has no LiteRT.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string Name() const = 0;
  virtual std::unique_ptr<CompiledModel> Compile(Tensor tflite, int threads,
                                                 const std::vector<Shape>& input_shapes,
                                                 size_t output_count) const = 0;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_ENGINE_H_
