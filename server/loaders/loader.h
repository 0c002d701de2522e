// What a loader implements. A loader turns one kind of file into a module whose functions the
// worker can call. loaders.def lists them, and docs/architecture.md shows how to add one.
//
// A loader needs to do nothing about crashes, timing, or keeping modules apart. The worker does.
#ifndef FARCALL_SERVER_LOADERS_LOADER_H_
#define FARCALL_SERVER_LOADERS_LOADER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/v1/prototype.pb.h"
#include "server/call/callable.h"
#include "server/call/module_context.h"
#include "server/linker/shared_library.h"

namespace farcall::server {

// What is to be loaded. It is valid only during the call that receives it.
struct ModuleFile {
  std::string name;            // What messages call the module.
  std::filesystem::path path;  // Empty for a module that is a part of the server.
  std::string extension;       // In lower case, with its dot. The path may not have it.
  std::string_view contents;
  uint32_t threads = 0;  // How many a benchmark has asked for, or 0.
  // A loader passes these two on to SharedLibrary::Open. A module may also keep `context`, to call
  // MarkChanged when a call changes its state.
  std::shared_ptr<ModuleContext> context;
  SharedLibrary::FindLibrary find_library;
};

// As ModelOptions in session.proto.
struct ModelOptions {
  bool operator==(const ModelOptions&) const = default;

  std::vector<std::string> outputs;
  bool quantize = false;
  bool dequantize = false;
  uint32_t threads = 0;
};

// The size of a kernel's launch: one dimension expression for each axis.
struct LaunchSizes {
  bool empty() const { return grid.empty() && block.empty(); }

  std::vector<std::string> grid;
  std::vector<std::string> block;
};

struct FunctionRequest {
  std::string name;
  std::string signature;  // If not empty, it takes the place of the function's own.
  ModelOptions model;
  LaunchSizes launch;
  std::vector<v1::Declaration> declarations;  // Of a plain function, if the client knows them.
};

// What a loader makes of one file: a set of functions. A SessionModule owns it, and keeps it for
// longer than any Callable that it gives. Other modules may call its methods from any thread.
class LoadedModule {
 public:
  virtual ~LoadedModule() = default;

  virtual absl::StatusOr<std::vector<std::string>> FunctionNames() const = 0;

  // A name that the module lacks is kNotFound. The worker adds the module's function names to that
  // error.
  virtual absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const = 0;

  // The signature that a listed function declares, unparsed. Empty if it declares none.
  virtual std::string SignatureOf(const std::string& /*function*/) const { return ""; }

  // Unless these return true, the worker refuses a request that has model options or launch sizes.
  virtual bool TakesModelOptions(const std::string& /*function*/) const { return false; }
  virtual bool TakesLaunchSizes() const { return false; }

  // The shared library that holds its code, if one does.
  virtual std::shared_ptr<SharedLibrary> library() const { return nullptr; }

  // What a function gets when a client passes it this module. If it is empty, the worker makes one.
  virtual Module value() const { return {}; }
};

// One kind of module. Each folder of loaders.def defines one, as the constant NAME::kLoader.
struct Loader {
  // Whether this loader takes the file. Accept a file that has the right extension even if it is
  // damaged, so that `load` can say what is wrong with it.
  bool (*accepts)(const ModuleFile& file);
  // A file that is damaged is kBadModule, and one that this server cannot run is kUnsupported.
  absl::StatusOr<std::unique_ptr<LoadedModule>> (*load)(const ModuleFile& file);
};

// Declares each loader's kLoader.
#define FARCALL_LOADER(name)   \
  namespace name {             \
  extern const Loader kLoader; \
  }
#include "server/loaders/loaders.def"
#undef FARCALL_LOADER

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_LOADER_H_
