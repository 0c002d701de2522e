// The model loader: a .tflite or .circle file as a module.
#ifndef FARCALL_SERVER_LOADERS_MODEL_MODEL_H_
#define FARCALL_SERVER_LOADERS_MODEL_MODEL_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/posix/file.h"
#include "server/loaders/callable.h"

namespace farcall::server::model {

// As ModelOptions in session.proto.
struct Options {
  bool operator==(const Options&) const = default;

  std::vector<std::string> outputs;
  bool quantize = false;
  bool dequantize = false;
  uint32_t threads = 0;
};

// Whether it is one, or is named like one and so should be told why it is not.
bool IsModelFile(std::string_view name, std::string_view file);

// Gives the engine that callable.h describes. A model can be listed without one.
using OpenEngine = std::function<absl::StatusOr<Module>()>;

absl::StatusOr<Module> Load(const std::string& name, Mapping file, OpenEngine open_engine);

// Whether `module` is a model, and `function` runs one of its graphs. The other two require it.
bool HasFunction(const Module& module, const std::string& function);

std::string SignatureOf(const Module& module, const std::string& function);

absl::StatusOr<std::shared_ptr<const Callable>> FindCallable(const Module& module,
                                                             const std::string& function,
                                                             const std::string& signature,
                                                             const Options& options);

}  // namespace farcall::server::model

#endif  // FARCALL_SERVER_LOADERS_MODEL_MODEL_H_
