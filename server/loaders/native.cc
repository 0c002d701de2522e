#include "server/loaders/native.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/types/print.h"
#include "common/types/signature.h"
#include "server/loaders/library_names.h"

namespace farcall::server {
namespace {

absl::Status ExplainDlopen(const std::string& name, const std::filesystem::path& path) {
  const std::string cause =
      absl::StrReplaceAll(dlerror(), {{path.string() + ": ", ""}, {path.string(), name}});
  std::string advice;
  if (absl::StrContains(cause, "GLIBC_")) {
    advice = Cat("; the server has glibc ", gnu_get_libc_version(),
                 ", so build with a --sysroot that is no newer");
  } else if (absl::StrContains(cause, "undefined symbol")) {
    advice = "; link the library that defines it, or add its source";
  } else if (absl::StrContains(cause, "cannot open shared object")) {
    advice =
        "; link that library statically, or install it on the device where the sandbox lets "
        "code read (--allow-read)";
  }
  return Failure(ErrorKind::kBadModule, name, " cannot be loaded: ", cause, advice);
}

// Whether a value that a library made could lead back into the library.
bool MayPointInto(const FarcallValue& result) {
  if (result.type_code == kFarcallPointer) return true;
  return result.type_code >= kFarcallString && result.value.v_object->host == nullptr;
}

// Whether a library could hand something of its own to this argument.
bool MayCallBack(const FarcallValue& argument) {
  return argument.type_code > kFarcallTensor || argument.type_code == kFarcallPointer;
}

// Whether a plain C function could hand out a pointer to its own data.
bool PassesPointers(const std::string& text) {
  const absl::StatusOr<types::Signature> signature = types::Signature::Parse(text);
  if (!signature.ok()) return false;
  const auto is_pointer = [](const types::Type& type) {
    return type && (type.As<types::PointerType>() || types::Print(type) == "Optional[ptr]");
  };
  const types::FunctionType& function = signature->function();
  return is_pointer(function.result) ||
         std::ranges::any_of(function.parameters, is_pointer, &types::Parameter::type);
}

struct Exported {
  std::shared_ptr<NativeLibrary> library;
  const FarcallExport* entry;
};
using ExportedBox = internal::Box<FarcallFunction, Exported>;

int CallExported(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  const auto& [library, entry] = ExportedBox::From(self)->state;
  if (std::any_of(args, args + count, MayCallBack)) library->KeepForever();
  const int code = entry->call(const_cast<FarcallExport*>(entry), args, count, result);
  if (code != kFarcallOk && result->type_code == kFarcallString) {
    // The message's destructor is in the library, and a copy's is here.
    const RetValue message = RetValue::MoveFromCHost(*result);
    RetValue(message).MoveToCHost(result);
  } else if (MayPointInto(*result)) {
    library->KeepForever();
  }
  return code;
}

// What other modules see of a library. Their calls are checked as a client's are.
struct ModuleSource {
  PackedFunc Find(const std::string& name) const {
    return AsPackedFunc(ValueOrThrow(library->FindCallable(name, "")));
  }
  std::vector<std::string> Names() const { return library->Names(); }

  std::shared_ptr<NativeLibrary> library;
};

}  // namespace

absl::StatusOr<std::shared_ptr<NativeLibrary>> NativeLibrary::Open(
    std::string name, const std::filesystem::path& path, SharedLibrary contents) {
  FARCALL_ASSIGN_OR_RETURN(Loadable file, KeepSymbolsApart(path, contents));
  void* handle = dlopen(file.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return ExplainDlopen(name, file.path);
  // What it depends on stays loaded: OpenMP's idle threads would not survive their library.
  for (const std::string& needed : contents.needed) dlopen(needed.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (void* host = dlsym(handle, "farcall_host")) {
    *static_cast<const FarcallHost**>(host) = farcall_host;
  }
  return std::make_shared<NativeLibrary>(std::move(name), std::move(file), handle,
                                         std::move(contents));
}

NativeLibrary::~NativeLibrary() {
  if (keep_) return;
  dlclose(handle_);
  library_names.erase(file_.path.filename().string());
}

NativeLibrary* NativeLibrary::Of(const Module& module) {
  return static_cast<NativeLibrary*>(module.get()->host);
}

Module NativeLibrary::AsModule() {
  Module module = Module::From(ModuleSource{shared_from_this()});
  module.get()->host = this;
  return module;
}

bool NativeLibrary::IsPacked(const std::string& function) const {
  return contents_.variables.contains(kExportPrefix + function);
}

PackedFunc NativeLibrary::Find(const std::string& function) {
  const void* symbol =
      IsPacked(function) ? dlsym(handle_, (kExportPrefix + function).c_str()) : nullptr;
  if (symbol == nullptr) {
    const std::string mangled = Cat("_Z", function.size(), function);
    const auto next = contents_.functions.lower_bound(mangled);
    const bool is_mangled = next != contents_.functions.end() && next->starts_with(mangled);
    throw Error(ErrorKind::kNotFound,
                Cat(name_, " has no function '", function, "'",
                    is_mangled ? ", but only a C++ one; declare it extern \"C\"" : ""));
  }
  const auto* entry = static_cast<const FarcallExport*>(symbol);
  if (entry->abi_major != FARCALL_ABI_MAJOR || entry->abi_minor > FARCALL_ABI_MINOR) {
    throw Error(ErrorKind::kBadModule,
                Cat(name_, " is built for module ABI ", entry->abi_major, ".", entry->abi_minor,
                    ", but the server has ", FARCALL_ABI_MAJOR, ".", FARCALL_ABI_MINOR,
                    "; upgrade the server"));
  }
  auto* box = new ExportedBox("farcall.Function", Exported{shared_from_this(), entry});
  box->call = CallExported;
  box->signature = entry->signature;
  return PackedFunc(internal::Adopt{}, {kFarcallFunction, 0, {.v_object = &box->header}});
}

absl::StatusOr<std::shared_ptr<const Callable>> NativeLibrary::FindCallable(
    const std::string& function, const std::string& signature) {
  if (IsPacked(function) || !contents_.functions.contains(function)) {
    FARCALL_ASSIGN_OR_RETURN(PackedFunc packed, Catch([&] { return Find(function); }));
    return MakeCallable(function, std::move(packed), signature);
  }
  if (signature.empty()) {
    return BadArgument(function, " in ", name_, " is a plain C function, so it needs a signature ",
                       "(--signature, or signature= in Python), such as ",
                       "'(x: f32[n], out y: f32[n], n: i64)'");
  }
  if (PassesPointers(signature)) KeepForever();
  return MakePlainCallable(function, dlsym(handle_, function.c_str()), signature,
                           shared_from_this());
}

std::vector<std::string> NativeLibrary::Names() const {
  std::vector<std::string> names;
  for (const std::string& variable : contents_.variables) {
    if (variable.starts_with(kExportPrefix))
      names.push_back(variable.substr(strlen(kExportPrefix)));
  }
  if (!names.empty()) return names;
  // A leading underscore marks what the compiler or the linker added, and C++'s mangled names.
  std::copy_if(contents_.functions.begin(), contents_.functions.end(), std::back_inserter(names),
               [](const std::string& function) { return !function.starts_with('_'); });
  return names;
}

}  // namespace farcall::server
