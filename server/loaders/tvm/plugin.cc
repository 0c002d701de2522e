// The TVM loader's entry points. `load` gives the module in a library that TVM or any other TVM-FFI
// compiler made, and `globals` gives the runtime's global functions.
#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_replace.h"
#include "common/posix/file.h"
#include "server/loaders/elf.h"
#include "server/loaders/tvm/tensors.h"
#include "server/loaders/tvm/values.h"

namespace farcall::server::tvm {
namespace {

constexpr std::string_view kFunctionPrefix = "__tvm_ffi_";
// Serialised modules, such as a Relax executable or a GPU's code.
constexpr const char* kEmbeddedModules = "__tvm_ffi__library_bin";
// Points to the library's module, for code that calls its imports or global functions.
constexpr const char* kOwnModule = "__tvm_ffi__library_ctx";

const Runtime& Start() {
  const Runtime& runtime = Ffi();
  InstallTensorAllocator();
  return runtime;
}

// Generated code calls the runtime through variables that libtvm_runtime fills in on loading.
// Without it they would stay null.
bool NeedsLibtvmRuntime(const SharedLibrary& library) {
  const auto is_the_runtimes = [](const std::string& name) {
    return name.starts_with("__TVM") || name.starts_with("TVMBackend") || name == kEmbeddedModules;
  };
  return std::ranges::any_of(library.variables, is_the_runtimes) ||
         std::ranges::any_of(library.undefined, is_the_runtimes);
}

// Most libraries must never be unloaded, because TVM may come to hold their objects, types or
// functions. A kernel that uses TVM-FFI only to report errors can go, which matters when a search
// loads thousands.
bool IsPlainKernel(const SharedLibrary& library) {
  return !library.variables.contains(kOwnModule) &&
         std::ranges::none_of(library.undefined, [](const std::string& name) {
           return name.starts_with("TVMFFI") && !name.starts_with("TVMFFIErrorSetRaisedFromCStr");
         });
}

std::vector<std::string> LikelyNames(const SharedLibrary& library) {
  std::vector<std::string> names;
  for (const std::string& symbol : library.functions) {
    if (!symbol.starts_with(kFunctionPrefix)) continue;
    std::string name = symbol.substr(kFunctionPrefix.size());
    if (name.starts_with("_metadata_") || name.starts_with("_doc_")) continue;
    names.push_back(std::move(name));
  }
  if (library.variables.contains(kEmbeddedModules)) names.emplace_back("vm_load_executable");
  std::ranges::sort(names);
  return names;
}

Module Load(const std::string& path) {
  const Runtime& runtime = Start();
  const SharedLibrary library =
      ValueOrThrow(ReadSharedLibrary("it", ValueOrThrow(Mapping::OfFile(path)).view()));
  if (NeedsLibtvmRuntime(library) && !runtime.why_no_libtvm_runtime.empty()) {
    throw Error(ErrorKind::kUnsupported, runtime.why_no_libtvm_runtime);
  }
  // TVM binds symbols lazily, so a missing one would end the process in the middle of a call.
  const std::unique_ptr<void, int (*)(void*)> bound(dlopen(path.c_str(), RTLD_NOW), dlclose);
  if (bound == nullptr) {
    throw Error(ErrorKind::kBadModule, absl::StrReplaceAll(dlerror(), {{path + ": ", ""}}));
  }
  // Not ffi.ModuleLoadFromFile, which goes by an extension that a cached file lacks.
  Any module = Call(Global("ffi.Module.load_from_file.so"),
                    {Any::String(path).raw(), Any::String("so").raw()});
  if (!IsPlainKernel(library)) Call(Global("ffi.ModuleGlobalsAdd"), {module.raw()});
  return ModuleFromTvm(std::move(module), LikelyNames(library));
}

struct GlobalFunctions {
  PackedFunc Find(const std::string& name) const {
    if (name != "ffi.Shape") return FromTvm(Global(name).raw()).As<PackedFunc>();
    // A shape would become a tuple, and return as an array, which the Relax VM does not take for a
    // shape. This is the way to make one that stays as it is.
    return PackedFunc::FromPacked(
        [](PackedArgs args) { return OpaqueFromTvm(CallTvm(Global("ffi.Shape"), args)); });
  }

  std::vector<std::string> Names() const {
    const PackedFunc name_at = Find("ffi.FunctionListGlobalNamesFunctor")().As<PackedFunc>();
    std::vector<std::string> names(name_at(-1).As<size_t>());
    for (size_t i = 0; i < names.size(); ++i) names[i] = name_at(i).As<std::string>();
    std::ranges::sort(names);
    return names;
  }
};

Module Globals() {
  Start();
  return Module::From(GlobalFunctions());
}

}  // namespace
}  // namespace farcall::server::tvm

FARCALL_EXPORT(load, farcall::server::tvm::Load);
FARCALL_EXPORT(globals, farcall::server::tvm::Globals);
