// Modules, and all that a module written in C++ needs to include:
//
//   #include <farcall/module.h>
//   FARCALL_EXPORT(add, [](int64_t a, int64_t b) { return a + b; });
//
// This layer is header-only and needs the standard library and DLPack alone.
#ifndef FARCALL_MODULE_H_
#define FARCALL_MODULE_H_

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "farcall/containers.h"
#include "farcall/function.h"
#include "farcall/tensor.h"

namespace farcall {

// A named set of packed functions, here or on a device.
class Module : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  // A module of `functions`. A name that it lacks is looked for in each of `imports`, in order.
  static Module Of(std::map<std::string, PackedFunc> functions, std::vector<Module> imports = {});

  // A module of your own kind. `source.Find(name)` returns a PackedFunc or throws kNotFound, and
  // `source.Names()` returns a std::vector<std::string>.
  template <typename Source>
  static Module From(Source source) {
    using Box = internal::Box<FarcallModule, Source>;
    auto* box = new Box("farcall.Module", std::move(source));
    box->find = [](void* self, const char* name, FarcallValue* result) {
      return internal::Guard(result, [&] { return RetValue(Box::From(self)->state.Find(name)); });
    };
    box->list = [](void* self, FarcallValue* result) {
      return internal::Guard(result, [&] { return RetValue(Box::From(self)->state.Names()); });
    };
    return Module(kFarcallModule, box);
  }

  // For code on the device: a module that the server has registered, or that this session has
  // loaded. A client calls Session::Find.
  static Module Find(const std::string& name) {
    if (farcall_host == nullptr) {
      throw Error(ErrorKind::kUnsupported, "Module::Find works only in a call on a server");
    }
    FarcallValue found = FarcallNull();
    const int code = farcall_host->find_module(name.c_str(), &found);
    return internal::Unguard(code, found).As<Module>();
  }

  // A missing function is kNotFound. Looking into a remote module does not wait, so there the error
  // comes when the function is used.
  PackedFunc operator[](const std::string& name) const {
    FarcallValue found = FarcallNull();
    const int code = abi<FarcallModule>().find(get(), name.c_str(), &found);
    return internal::Unguard(code, found).As<PackedFunc>();
  }

  std::vector<std::string> FunctionNames() const {
    FarcallValue names = FarcallNull();
    const int code = abi<FarcallModule>().list(get(), &names);
    return internal::Unguard(code, names).As<std::vector<std::string>>();
  }

  static std::string TypeName() { return "module"; }
  static bool Holds(const FarcallValue& value) { return value.type_code == kFarcallModule; }
};

namespace internal {

struct FunctionTable {
  PackedFunc Find(const std::string& name) const {
    if (const auto found = functions.find(name); found != functions.end()) return found->second;
    for (const Module& imported : imports) {
      const std::vector<std::string> names = imported.FunctionNames();
      if (std::find(names.begin(), names.end(), name) != names.end()) return imported[name];
    }
    throw Error(ErrorKind::kNotFound, "the module has no function '" + name + "'");
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(functions.size());
    for (const auto& [name, function] : functions) names.push_back(name);
    for (const Module& imported : imports) {
      for (std::string& name : imported.FunctionNames()) names.push_back(std::move(name));
    }
    std::sort(names.begin(), names.end());
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  std::map<std::string, PackedFunc> functions;
  std::vector<Module> imports;
};

template <typename Body>
PackedFunc Exported(const char* name, const char* signature, Body body) {
  if constexpr (std::is_invocable_v<Body&, PackedArgs>) {
    return PackedFunc::FromPacked(std::move(body), signature);
  } else {
    return PackedFunc::FromTyped(std::move(body), name, signature);
  }
}

template <typename Body>
PackedFunc Exported(const char* name, Body body) {
  return Exported(name, "", std::move(body));
}

inline FarcallFunction* AbiOf(const PackedFunc& function) {
  return reinterpret_cast<FarcallFunction*>(function.get());
}

template <const PackedFunc& kFunction>
int CallExported(void*, FarcallValue* args, size_t count, FarcallValue* result) {
  return AbiOf(kFunction)->call(kFunction.get(), args, count, result);
}

}  // namespace internal

inline Module Module::Of(std::map<std::string, PackedFunc> functions, std::vector<Module> imports) {
  return From(internal::FunctionTable{std::move(functions), std::move(imports)});
}

}  // namespace farcall

// FARCALL_EXPORT(name, callable) or FARCALL_EXPORT(name, "signature", callable), at namespace
// scope. The callable has typed parameters, or takes one farcall::PackedArgs.
#define FARCALL_EXPORT(name, ...)                                                        \
  static const ::farcall::PackedFunc farcall_function_##name =                           \
      ::farcall::internal::Exported(#name, __VA_ARGS__);                                 \
  FARCALL_EXPORT_C(name, ::farcall::internal::AbiOf(farcall_function_##name)->signature, \
                   ::farcall::internal::CallExported<farcall_function_##name>)

#endif  // FARCALL_MODULE_H_
