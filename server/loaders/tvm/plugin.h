// What the TVM loader asks of its plug-in, which alone needs TVM-FFI's headers to be built.
#ifndef FARCALL_SERVER_LOADERS_TVM_PLUGIN_H_
#define FARCALL_SERVER_LOADERS_TVM_PLUGIN_H_

#include <string>
#include <vector>

#include "common/value/status.h"
#include "farcall/module.h"

namespace farcall::server::tvm {

// There is one, which is never destroyed. It is thread-safe.
class Plugin {
 public:
  virtual ~Plugin() = default;

  // Opens TVM's libraries, and must succeed before the other methods are called. A library that is
  // missing is kUnsupported. Modules that are built with TVM-FFI alone do without libtvm_runtime.
  virtual absl::Status Start(bool needs_libtvm_runtime) = 0;

  // Fails, with the reason, unless TVM's CUDA runtime is open. From then on, TVM has `compile` turn
  // CUDA source into the bytes of a cubin or of PTX.
  virtual absl::Status StartCuda(const PackedFunc& compile) = 0;

  // The module in the library that dlopen has loaded as `path`. It lists those of `likely_names`
  // that it has. If `keep` is true, TVM never destroys it.
  virtual absl::StatusOr<Module> Load(const std::string& path,
                                      std::vector<std::string> likely_names, bool keep) = 0;

  // The runtime's global functions.
  virtual Module Globals() = 0;
};

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_PLUGIN_H_
