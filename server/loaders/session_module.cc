#include "server/loaders/session_module.h"

#include "absl/strings/str_join.h"
#include "server/linker/library_objects.h"
#include "server/loaders/packed_module.h"

namespace farcall::server {
namespace {

// Its address tells a module that AsValue made.
constexpr char kSessionModuleKey[] = "farcall.Module";

// Whose code a function is.
struct Owner {
  std::shared_ptr<ModuleContext> context;
  std::shared_ptr<SharedLibrary> library;       // Null if it is in none.
  std::shared_ptr<const SessionModule> module;  // Null for a closure.
};

// What a plug-in makes, such as TVM's closures, belongs to the module that was running.
Owner OwnerOf(ArgValue returned) {
  std::shared_ptr<SharedLibrary> library = MakerOf(returned);
  if (library == nullptr) return {ModuleContext::Current()};
  return {library->context().shared_from_this(), library};
}

class ModuleInvocation final : public Invocation {
 public:
  ModuleInvocation(const Owner& owner, std::unique_ptr<Invocation> inner)
      : owner_(owner), inner_(std::move(inner)) {}

  absl::Status BeforeBatch(bool checked) override {
    owner_.context->Prepare();
    return inner_->BeforeBatch(checked);
  }

  absl::Status Run(uint64_t times) override {
    const ModuleContext::Scope scope(*owner_.context);
    return inner_->Run(times);
  }

  Loop LoopOver(const std::vector<TensorCopies>& copies) override {
    Loop loop = inner_->LoopOver(copies);
    if (!loop) return nullptr;
    return [this, loop = std::move(loop)](uint64_t times) {
      const ModuleContext::Scope scope(*owner_.context);
      return loop(times);
    };
  }

  absl::Status Deliver() override { return inner_->Deliver(); }

  absl::StatusOr<RetValue> TakeResult() override {
    FARCALL_ASSIGN_OR_RETURN(RetValue result, inner_->TakeResult());
    return Catch([&] { return AdoptResult(std::move(result), owner_.library.get()); });
  }

  absl::Status Explain(uint64_t budget_ns, v1::Profile& profile) override {
    const ModuleContext::Scope scope(*owner_.context);
    return inner_->Explain(budget_ns, profile);
  }

  void* AddressOfStruct(size_t parameter) const override {
    return inner_->AddressOfStruct(parameter);
  }
  std::vector<Operand> Operands() const override { return inner_->Operands(); }
  std::map<std::string, int64_t> Dimensions() const override { return inner_->Dimensions(); }
  RuntimeInUse Runtime() const override { return inner_->Runtime(); }

 private:
  const Owner& owner_;
  const std::unique_ptr<Invocation> inner_;
};

class ModuleCallable final : public Callable {
 public:
  ModuleCallable(Owner owner, std::shared_ptr<const Callable> inner)
      : owner_(std::move(owner)), inner_(std::move(inner)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    return BindWith(&Callable::Bind, args);
  }
  absl::StatusOr<std::unique_ptr<Invocation>> BindForTiming(PackedArgs args) const override {
    return BindWith(&Callable::BindForTiming, args);
  }
  std::string signature() const override { return inner_->signature(); }

 private:
  absl::StatusOr<std::unique_ptr<Invocation>> BindWith(decltype(&Callable::Bind) bind,
                                                       PackedArgs args) const {
    owner_.context->Prepare();  // Converting an argument is arithmetic too.
    if (owner_.library != nullptr) NoteArguments(*owner_.library, args);
    FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Invocation> inner, (*inner_.*bind)(args));
    return std::make_unique<ModuleInvocation>(owner_, std::move(inner));
  }

  const Owner owner_;
  const std::shared_ptr<const Callable> inner_;
};

// The state behind the value that AsValue makes.
struct ModuleValue {
  PackedFunc Find(const std::string& name) const {
    return AsPackedFunc(ValueOrThrow(module->FindFunction({name})));
  }
  std::vector<std::string> Names() const { return ValueOrThrow(loaded.FunctionNames()); }

  std::shared_ptr<const SessionModule> module;
  const LoadedModule& loaded;
};

// The names that a person may have meant, for the end of an error.
std::string OfferNames(const LoadedModule& module) {
  constexpr size_t kMostOffered = 12;
  const std::vector<std::string> names =
      module.FunctionNames().value_or(std::vector<std::string>());
  if (names.empty()) return "";
  if (names.size() > kMostOffered) return Cat("; `farcall functions` lists its ", names.size());
  return Cat("; it has ", absl::StrJoin(names, ", "));
}

}  // namespace

std::shared_ptr<const SessionModule> SessionModule::Of(const Module& returned) {
  if (returned.get()->type_key == +kSessionModuleKey) {
    return internal::Box<FarcallModule, ModuleValue>::From(returned.get())->state.module;
  }
  Owner owner = OwnerOf(returned);
  return std::make_shared<SessionModule>(MakePackedModule(returned, std::move(owner.library)),
                                         std::move(owner.context));
}

absl::StatusOr<std::vector<SessionModule::Function>> SessionModule::ListFunctions() const {
  const ModuleContext::Scope scope(*context_);
  FARCALL_ASSIGN_OR_RETURN(const std::vector<std::string> names, loaded_->FunctionNames());
  std::vector<Function> functions;
  functions.reserve(names.size());
  for (const std::string& name : names) functions.push_back({name, loaded_->SignatureOf(name)});
  return functions;
}

absl::StatusOr<std::shared_ptr<const Callable>> SessionModule::FindFunction(
    const FunctionRequest& request) const {
  const ModuleContext::Scope scope(*context_);
  if (!request.launch.empty() && !loaded_->TakesLaunchSizes()) {
    return BadArgument(request.name,
                       " is not an OpenCL or CUDA kernel, so it takes no grid or block");
  }
  absl::StatusOr<std::shared_ptr<const Callable>> found = loaded_->FindFunction(request);
  if (absl::IsNotFound(found.status())) {
    return Failure(ErrorKind::kNotFound, found.status().message(), OfferNames(*loaded_));
  }
  FARCALL_RETURN_IF_ERROR(found.status());
  if (request.model != ModelOptions() && !loaded_->TakesModelOptions(request.name)) {
    return BadArgument(request.name,
                       " is not a model's function, so it takes no choice of outputs, "
                       "quantising or threads");
  }
  return std::make_shared<ModuleCallable>(Owner{context_, library(), shared_from_this()},
                                          *std::move(found));
}

Module SessionModule::AsValue() const {
  if (Module own = loaded_->value(); own.defined()) return own;
  Module value = Module::From(ModuleValue{shared_from_this(), *loaded_});
  value.get()->type_key = kSessionModuleKey;
  return value;
}

absl::StatusOr<std::shared_ptr<const Callable>> CallableOf(const PackedFunc& returned) {
  FARCALL_ASSIGN_OR_RETURN(auto callable, MakeCallable("closure", returned, ""));
  return std::make_shared<ModuleCallable>(OwnerOf(returned), std::move(callable));
}

}  // namespace farcall::server
