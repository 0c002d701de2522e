// Loads a library that TVM or any other TVM-FFI compiler made, and the module "tvm", which has the
// runtime's global functions.
#include "server/loaders/loader.h"

#include <algorithm>

#include "server/devices/registry.h"
#include "server/loaders/packed_module.h"
#include "server/loaders/tvm/nvrtc.h"
#include "server/loaders/tvm/plugin.h"
#include "server/plugin/plugin.h"

namespace farcall::server::tvm {
namespace {

constexpr std::string_view kFunctionPrefix = "__tvm_ffi_";
// Serialised modules, such as a Relax executable or a GPU's code.
constexpr const char* kEmbeddedModules = "__tvm_ffi__library_bin";
// Points to the library's module, for code that calls its imports or global functions.
constexpr const char* kOwnModule = "__tvm_ffi__library_ctx";

// Generated code calls the runtime through variables that libtvm_runtime fills in on loading.
// Without it they would stay null.
bool NeedsLibtvmRuntime(const ElfFile& library) {
  const auto is_the_runtimes = [](const std::string& name) {
    return name.starts_with("__TVM") || name.starts_with("TVMBackend") || name == kEmbeddedModules;
  };
  return std::ranges::any_of(library.variables, is_the_runtimes) ||
         std::ranges::any_of(library.undefined, is_the_runtimes);
}

// Most libraries must never be unloaded, because TVM may come to hold their objects, types or
// functions. A kernel that uses TVM-FFI only to report errors can go, which matters when a search
// loads thousands.
bool IsPlainKernel(const ElfFile& library) {
  return !library.variables.contains(kOwnModule) &&
         std::ranges::none_of(library.undefined, [](const std::string& name) {
           return name.starts_with("TVMFFI") && !name.starts_with("TVMFFIErrorSetRaisedFromCStr");
         });
}

std::vector<std::string> LikelyNames(const ElfFile& library) {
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

absl::StatusOr<Plugin*> Start(const std::string& name, bool needs_libtvm_runtime) {
  absl::StatusOr<Plugin*> plugin = OpenPlugin<Plugin>("tvm");
  if (!plugin.ok()) {
    return Failure(ErrorKind::kUnsupported, name, " is a TVM module, but the server ",
                   plugin.status().message(), "; install apache-tvm-ffi and apache-tvm from PyPI, ",
                   "and build the server again with them present");
  }
  FARCALL_RETURN_IF_ERROR(WithContext((*plugin)->Start(needs_libtvm_runtime), name));
  return plugin;
}

// Each embedded module has its kind before it, as a string with its length in 8 bytes.
bool HasCudaModule(const ElfFile& library, std::string_view contents) {
  constexpr std::string_view kKind("\4\0\0\0\0\0\0\0cuda", 12);
  return library.variables.contains(kEmbeddedModules) && contents.find(kKind) != contents.npos;
}

absl::Status StartCuda(Plugin& plugin) {
  FARCALL_RETURN_IF_ERROR(AcceleratorsOf(kDLCUDA).status());
  return plugin.StartCuda(PackedFunc::FromTyped([](const std::string& source) {
    return RetValue(Bytes{ValueOrThrow(CompileCuda(source))});
  }));
}

bool Accepts(const ModuleFile& file) {
  if (file.path.empty()) return file.name == "tvm";
  const absl::StatusOr<ElfFile> library = ElfFile::Read(file.name, file.contents);
  if (!library.ok()) return false;
  const auto defines = [&](std::string_view prefix) {
    return std::ranges::any_of(library->symbols, [&](const ElfSymbol& symbol) {
      return symbol.defined() && symbol.name.starts_with(prefix);
    });
  };
  const auto is_ffi = [](const ElfString& needed) { return needed.text.starts_with("libtvm_ffi"); };
  return !defines("farcall_export_") &&
         (defines(kFunctionPrefix) || std::ranges::any_of(library->needed, is_ffi));
}

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  if (file.path.empty()) {
    FARCALL_ASSIGN_OR_RETURN(Plugin * plugin, Start(file.name, /*needs_libtvm_runtime=*/false));
    return MakePackedModule(plugin->Globals());
  }
  FARCALL_ASSIGN_OR_RETURN(const ElfFile elf, ElfFile::Read(file.name, file.contents));
  const bool is_generated = NeedsLibtvmRuntime(elf);
  FARCALL_ASSIGN_OR_RETURN(Plugin * plugin, Start(file.name, is_generated));
  if (HasCudaModule(elf, file.contents)) {
    FARCALL_RETURN_IF_ERROR(WithContext(StartCuda(*plugin), Cat(file.name, " is for CUDA")));
  }
  // Generated code has no variables of the user's, but caches the functions that it calls in some.
  FARCALL_ASSIGN_OR_RETURN(
      auto library, SharedLibrary::Open(
                        {.name = file.name,
                         .path = file.path,
                         .context = file.context,
                         .find_library = file.find_library,
                         .watch_variables = !is_generated && !elf.variables.contains(kOwnModule)}));
  const bool keep = !IsPlainKernel(elf);
  if (keep) library->KeepForever();
  absl::StatusOr<Module> module = plugin->Load(library->loaded_path(), LikelyNames(elf), keep);
  FARCALL_RETURN_IF_ERROR(WithContext(module.status(), file.name));
  return MakePackedModule(*std::move(module), std::move(library));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::tvm
