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
  // These two are for SharedLibrary::Open. A module that knows when its state changes tells
  // `context`, which it may keep.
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
};

// A SessionModule owns it, and outlives the Callables that it gives. Other modules may call its
// methods from any thread.
class LoadedModule {
 public:
  virtual ~LoadedModule() = default;

  virtual absl::StatusOr<std::vector<std::string>> FunctionNames() const = 0;

  // A name that the module lacks is kNotFound. The worker adds the names that it has.
  virtual absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const = 0;

  // The signature that a listed function declares, unparsed. Empty if it declares none.
  virtual std::string SignatureOf(const std::string& /*function*/) const { return ""; }

  // The worker refuses a request that has what the function does not take.
  virtual bool TakesModelOptions(const std::string& /*function*/) const { return false; }
  virtual bool TakesLaunchSizes() const { return false; }

  // The shared library that holds its code, if one does.
  virtual std::shared_ptr<SharedLibrary> library() const { return nullptr; }

  // What a function gets when a client passes it this module. If it is empty, the worker makes one.
  virtual Module value() const { return {}; }
};

struct Loader {
  // Whether the file is of this kind, or is named so and should be told why it is not.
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
