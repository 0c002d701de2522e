// The plug-in of the TVM loader.
#include "server/loaders/tvm/plugin.h"

#include <algorithm>

#include "server/loaders/tvm/plugin/tensors.h"
#include "server/loaders/tvm/plugin/values.h"
#include "server/plugin/plugin.h"

namespace farcall::server::tvm {
namespace {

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

class FfiPlugin final : public Plugin {
 public:
  absl::Status Start(bool needs_libtvm_runtime) override {
    return Catch([&] {
      const Runtime& runtime = Ffi();
      InstallTensorAllocator();
      if (needs_libtvm_runtime && !runtime.why_no_libtvm_runtime.empty()) {
        throw Error(ErrorKind::kUnsupported, runtime.why_no_libtvm_runtime);
      }
    });
  }

  absl::Status StartCuda(const PackedFunc& compile) override {
    return Catch([&] {
      if (!Ffi().why_no_cuda.empty()) throw Error(ErrorKind::kUnsupported, Ffi().why_no_cuda);
      constexpr std::string_view kName = "tvm_callback_cuda_compile";
      const TVMFFIByteArray name = {kName.data(), kName.size()};
      Check(Ffi().FunctionSetGlobal(&name, ToTvm(compile).raw().v_obj, /*allow_override=*/1));
    });
  }

  absl::StatusOr<Module> Load(const std::string& path, std::vector<std::string> likely_names,
                              bool keep) override {
    return Catch([&] {
      // Not ffi.ModuleLoadFromFile, which goes by an extension that a cached file lacks.
      Any module = Call(Global("ffi.Module.load_from_file.so"),
                        {Any::String(path).raw(), Any::String("so").raw()});
      if (keep) Call(Global("ffi.ModuleGlobalsAdd"), {module.raw()});
      return ModuleFromTvm(std::move(module), std::move(likely_names));
    });
  }

  Module Globals() override { return Module::From(GlobalFunctions()); }
};

}  // namespace

FARCALL_PLUGIN(Plugin, FfiPlugin);

}  // namespace farcall::server::tvm
