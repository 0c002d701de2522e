#include "server/loaders/loader.h"

#include "absl/strings/str_join.h"
#include "common/posix/file.h"
#include "server/loaders/elf.h"
#include "server/loaders/library_names.h"
#include "server/loaders/native.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// A loader with heavy needs. It is a native module, lib/farcall/NAME.so, that exports
// `load`, which gives a module.
struct Plugin {
  const char* name;
  const char* takes;
  const char* how_to_get;
};

constexpr Plugin kTvm = {"tvm", "a TVM module",
                         "install apache-tvm-ffi and apache-tvm from PyPI, and build the server "
                         "again with them present"};

constexpr Plugin kLiteRt = {"litert", "a model", "install Farcall's server again"};

bool IsTvm(const SharedLibrary& library) {
  const auto any_begins = [](const std::set<std::string>& names, const std::string& prefix) {
    const auto first = names.lower_bound(prefix);
    return first != names.end() && first->starts_with(prefix);
  };
  return !any_begins(library.variables, kExportPrefix) &&
         (any_begins(library.functions, "__tvm_ffi_") ||
          any_begins(library.variables, "__tvm_ffi_") || any_begins(library.needed, "libtvm_ffi"));
}

absl::StatusOr<SharedLibrary> Inspect(const std::string& name, const fs::path& path) {
  FARCALL_ASSIGN_OR_RETURN(const Mapping file, Mapping::OfFile(path));
  return ReadSharedLibrary(name, file.view());
}

// Calls the plug-in's function `entry`, which gives the module that messages call `name`.
template <typename... Args>
absl::StatusOr<Module> LoadWith(const Plugin& plugin, const std::string& name, const char* entry,
                                const Args&... args) {
  const fs::path file = OwnFolder().parent_path() / "lib/farcall" / Cat(plugin.name, ".so");
  absl::StatusOr<SharedLibrary> contents = Inspect(file.string(), file);
  if (absl::IsNotFound(contents.status())) {
    return Failure(ErrorKind::kUnsupported, name, " is ", plugin.takes, ", but the server lacks ",
                   "the plug-in lib/farcall/", plugin.name, ".so; ", plugin.how_to_get);
  }
  FARCALL_RETURN_IF_ERROR(contents.status());
  FARCALL_ASSIGN_OR_RETURN(const auto library,
                           NativeLibrary::Open(file.string(), file, *std::move(contents)));
  library->KeepForever();
  absl::StatusOr<Module> module =
      Catch([&] { return library->Find(entry)(args...).template As<Module>(); });
  if (!module.ok()) return WithContext(module.status(), name);
  return module;
}

// The names that a person may have meant, for the end of an error.
std::string Offer(const Module& module) {
  constexpr size_t kMostOffered = 12;
  std::vector<std::string> names =
      Catch([&] { return module.FunctionNames(); }).value_or(std::vector<std::string>());
  if (names.empty()) return "";
  if (names.size() > kMostOffered) return Cat("; `farcall functions` lists its ", names.size());
  return Cat("; it has ", absl::StrJoin(names, ", "));
}

absl::StatusOr<std::shared_ptr<const Callable>> FindPacked(const Module& module,
                                                           const std::string& name,
                                                           const std::string& signature) {
  FARCALL_ASSIGN_OR_RETURN(PackedFunc function, Catch([&] { return module[name]; }));
  if (!function.defined()) return Failure(ErrorKind::kNotFound, "no function '", name, "'");
  return MakeCallable(name, std::move(function), signature);
}

}  // namespace

absl::StatusOr<Module> BuiltinModule(const std::string& name) {
  if (name == kTvm.name) return LoadWith(kTvm, name, "globals");
  const PackedFunc echo = PackedFunc::FromPacked(
      [](PackedArgs args) { return args.size() == 0 ? RetValue() : args.Take(0); });
  return Module::Of({{"echo", echo}});
}

absl::StatusOr<Module> LoadModule(const std::string& name, const fs::path& path) {
  FARCALL_ASSIGN_OR_RETURN(Mapping file, Mapping::OfFile(path));
  if (model::IsModelFile(name, file.view())) {
    return model::Load(name, std::move(file), [name] { return LoadWith(kLiteRt, name, "load"); });
  }
  // A module that the owner has registered has an extension only on its path.
  for (const std::string& known_as : {name, path.string()}) {
    if (const auto type = KernelsFor(known_as, file.view())) {
      return LoadKernels(name, *type, file.view());
    }
  }
  FARCALL_ASSIGN_OR_RETURN(SharedLibrary contents, ReadSharedLibrary(name, file.view()));
  library_names[path.filename().string()] = name;
  if (IsTvm(contents)) return LoadWith(kTvm, name, "load", path.string());
  FARCALL_ASSIGN_OR_RETURN(const auto library,
                           NativeLibrary::Open(name, path, std::move(contents)));
  return library->AsModule();
}

absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(const Module& module,
                                                             const Lookup& lookup) {
  const auto& [name, signature, options, launch] = lookup;
  if (!launch.empty() && !HoldsKernels(module)) {
    return BadArgument(name, " is not an OpenCL or CUDA kernel, so it takes no grid or block");
  }
  if (model::HasFunction(module, name))
    return model::FindCallable(module, name, signature, options);
  NativeLibrary* library = NativeLibrary::Of(module);
  auto found = library != nullptr     ? library->FindCallable(name, signature)
               : HoldsKernels(module) ? FindKernel(module, name, signature, launch)
                                      : FindPacked(module, name, signature);
  if (found.ok() && options != model::Options()) {
    return BadArgument(name,
                       " is not a model's function, so it takes no choice of outputs, "
                       "quantising or threads");
  }
  if (!absl::IsNotFound(found.status())) return found;
  return Failure(ErrorKind::kNotFound, found.status().message(), Offer(module));
}

std::string DeclaredSignature(const Module& module, const std::string& name) {
  if (model::HasFunction(module, name)) return model::SignatureOf(module, name);
  NativeLibrary* library = NativeLibrary::Of(module);
  if (library != nullptr && !library->IsPacked(name)) return "";
  const PackedFunc function = Catch([&] {
                                return library != nullptr ? library->Find(name) : module[name];
                              }).value_or(PackedFunc());
  const char* signature = function.defined() ? internal::AbiOf(function)->signature : nullptr;
  return signature == nullptr ? "" : signature;
}

}  // namespace farcall::server
