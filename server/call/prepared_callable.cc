#include "server/call/prepared_callable.h"

#include <algorithm>
#include <cstdio>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/types/c_type.h"
#include "common/types/results.h"
#include "common/value/elements.h"
#include "common/value/placeholder.h"
#include "server/call/named_inputs.h"
#include "server/call/placed_outputs.h"
#include "server/devices/registry.h"

namespace farcall::server {
namespace {

using BindMethod = decltype(&Callable::Bind);

std::optional<types::Signature> ParsedSignature(const Callable& callable) {
  const absl::StatusOr<types::Signature> parsed = types::Signature::Parse(callable.signature());
  return parsed.ok() ? std::optional(*parsed) : std::nullopt;
}

const Operand* FindOperand(const std::vector<Operand>& operands, const Tensor& tensor) {
  const auto found = std::ranges::find_if(
      operands, [&](const Operand& operand) { return operand.tensor.get() == tensor.get(); });
  return found != operands.end() ? &*found : nullptr;
}

// A Preparation, with its signatures parsed.
struct PreparedFunction : Preparation {
  std::optional<types::Signature> own_signature;
  std::optional<types::Signature> inputs_signature;
};

// A set-up call that has run. It is kept, since a context may point into its arguments.
struct DoneStep {
  std::vector<RetValue> arguments;
  std::unique_ptr<Invocation> call;
  types::Results results;
  bool has_own_result = false;
};

// A struct is a context only where it lies, so later calls get its address and not a copy. A list
// of one pointer is the way to give a `T**` room for a handle.
absl::Status RunStep(const Callable& callable, DoneStep& step) {
  FARCALL_ASSIGN_OR_RETURN(step.call, callable.Bind(Lend(step.arguments)));
  FARCALL_RETURN_IF_ERROR(step.call->Run(1));
  FARCALL_ASSIGN_OR_RETURN(const RetValue returned, step.call->TakeResult());
  const std::optional<types::Signature> signature = ParsedSignature(callable);
  step.results = types::Results::Of(signature ? &*signature : nullptr, step.arguments, returned);
  step.has_own_result = !signature || signature->function().result;
  if (!signature) return absl::OkStatus();
  const std::vector<size_t> indexes = types::ReturnedParameters(*signature, step.arguments);
  for (size_t i = 0; i < std::min(indexes.size(), step.results.parameters.size()); ++i) {
    RetValue& value = step.results.parameters[i].second;
    void* address = value.IsObjectRef<Tensor>() ? nullptr : step.call->AddressOfStruct(indexes[i]);
    if (address != nullptr) value = address;
    if (!value.IsObjectRef<List>() || value.As<List>().size() != 1) continue;
    const RetValue item = value.As<List>()[0];
    if (item.is_null() || item.type_code() == kFarcallPointer) value = item;
  }
  return absl::OkStatus();
}

class PreparedInvocation final : public Invocation {
 public:
  explicit PreparedInvocation(const PreparedFunction& prepared) : prepared_(prepared) {}

  ~PreparedInvocation() override {
    if (const absl::Status status = Finish(); !status.ok()) {
      std::fputs(Cat("farcall: ", status.message(), "\n").c_str(), stderr);
    }
  }

  absl::Status Start(PackedArgs args, BindMethod bind) {
    for (size_t i = 0; i < args.size(); ++i) given_.emplace_back(args[i]);
    const std::optional<types::Signature>& signature =
        prepared_.inputs_signature ? prepared_.inputs_signature : prepared_.own_signature;
    if (signature) {
      FARCALL_ASSIGN_OR_RETURN(inputs_, NamedInputs::Place(name(), *signature, given_));
    }
    FARCALL_ASSIGN_OR_RETURN(const std::vector<RetValue> written, WrittenArguments());
    FARCALL_RETURN_IF_ERROR(SetUp());
    const absl::Status resolved =
        Resolve(written, prepared_.inputs_signature.has_value(), arguments_);
    FARCALL_RETURN_IF_ERROR(WithContext(resolved, name()));
    const PlacedOutputs outputs(inputs_.operands());
    FARCALL_ASSIGN_OR_RETURN(call_, (*prepared_.function.callable.*bind)(Lend(arguments_)));
    return FindOperands();
  }

  absl::Status BeforeBatch(bool checked) override { return call_->BeforeBatch(checked); }
  absl::Status Run(uint64_t times) override { return call_->Run(times); }
  absl::Status Explain(uint64_t budget_ns, v1::Profile& profile) override {
    return call_->Explain(budget_ns, profile);
  }

  // A context may have kept the addresses of the tensors that its set-up was given.
  Loop LoopOver(const std::vector<TensorCopies>& copies) override {
    return seen_by_setup_.empty() ? call_->LoopOver(copies) : nullptr;
  }

  absl::Status Deliver() override { return call_->Deliver(); }

  absl::StatusOr<RetValue> TakeResult() override {
    FARCALL_ASSIGN_OR_RETURN(RetValue returned, call_->TakeResult());
    if (!prepared_.inputs_signature) return returned;
    const std::optional<types::Signature>& own = prepared_.own_signature;
    return AsWorkloadsResults(*prepared_.inputs_signature,
                              types::Results::Of(own ? &*own : nullptr, arguments_, returned));
  }

  // Every step runs, whatever happens to those before it. After a set-up that failed half way,
  // those run that have their arguments.
  absl::Status Finish() override {
    const bool was_bound = std::exchange(call_, nullptr) != nullptr;
    if (std::exchange(is_finished_, true) || (!was_bound && steps_.empty())) {
      return absl::OkStatus();
    }
    absl::Status status;
    for (const Preparation::Step& step : prepared_.teardown) {
      std::vector<RetValue> arguments;
      absl::Status ran = WithContext(Resolve(step.arguments, true, arguments), step.name);
      if (!ran.ok() && !was_bound) continue;
      if (ran.ok()) ran = CallOnce(*step.callable, Lend(arguments)).status();
      status.Update(WithContext(ran, "the tear-down"));
    }
    return status;
  }

  std::vector<Operand> Operands() const override { return operands_; }

  std::map<std::string, int64_t> Dimensions() const override {
    std::map<std::string, int64_t> dimensions;
    if (prepared_.inputs_signature) dimensions = inputs_.dimensions();
    dimensions.merge(call_->Dimensions());
    return dimensions;
  }

  RuntimeInUse Runtime() const override { return call_->Runtime(); }

 private:
  const std::string& name() const { return prepared_.function.name; }

  // The function's arguments, some of which are placeholders.
  absl::StatusOr<std::vector<RetValue>> WrittenArguments() const {
    if (!prepared_.inputs_signature) return given_;
    const std::vector<RetValue>& own = prepared_.function.arguments;
    const std::optional<types::Signature>& signature = prepared_.own_signature;
    if (!signature || own.size() == signature->plan().arguments.size()) return own;
    std::vector<RetValue> written;
    auto next = own.begin();
    for (size_t i = 0; i < signature->plan().arguments.size(); ++i) {
      if (const std::string& parameter = signature->argument(i).name; inputs_.Has(parameter)) {
        written.emplace_back(Map::Of({{kPlaceholderKey, parameter}}));
      } else if (next != own.end()) {
        written.push_back(*next++);
      } else {
        return BadArgument(name(), ": ",
                           signature->Describe(signature->plan().arguments[i].parameter),
                           " is not among the workload's inputs (", inputs_.Offer(),
                           "); give it one of those names, or an argument of its own");
      }
    }
    if (next == own.end()) return written;
    return BadArgument(name(), " takes ", written.size(),
                       " arguments, of which the workload names ",
                       written.size() - (next - own.begin()), ", but was given ", own.size(),
                       " of its own; give the rest, or all");
  }

  // With `copy_constants`, each tensor that is written out is copied, since a call may change it.
  absl::Status Resolve(const std::vector<RetValue>& written, bool copy_constants,
                       std::vector<RetValue>& values) const {
    for (const RetValue& argument : written) {
      if (const std::optional<std::string> placeholder = PlaceholderName(argument)) {
        const bool is_result = !placeholder->empty() && absl::ascii_isdigit(placeholder->front());
        FARCALL_ASSIGN_OR_RETURN(values.emplace_back(),
                                 is_result ? FindResult(*placeholder) : inputs_.Find(*placeholder));
      } else if (copy_constants && argument.IsObjectRef<Tensor>()) {
        const auto constant = argument.As<Tensor>();
        FARCALL_ASSIGN_OR_RETURN(const Tensor copy, Catch([&] {
                                   return Tensor::Empty(constant.shape(), constant.dtype());
                                 }));
        CopyElements(constant, copy);
        values.emplace_back(copy);
      } else {
        values.push_back(argument);
      }
    }
    return absl::OkStatus();
  }

  // `placeholder` is "2", or "2.handle" for one of that step's `out` parameters.
  absl::StatusOr<RetValue> FindResult(const std::string& placeholder) const {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(placeholder, absl::MaxSplits('.', 1));
    size_t number = 0;
    if (!absl::SimpleAtoi(parts.first, &number) || number < 1 || number > steps_.size()) {
      return BadArgument("there is no %", placeholder, ": set-up calls are counted from 1, and ",
                         steps_.size(), steps_.size() == 1 ? " comes" : " come", " before it");
    }
    const auto& [own, parameters] = steps_[number - 1].results;
    const bool has_own_result = steps_[number - 1].has_own_result;
    const std::string& step = prepared_.setup[number - 1].name;
    const RetValue* found = parts.second.empty() ? &own : nullptr;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const bool is_only =
          parts.second.empty() && own.is_null() && !has_own_result && parameters.size() == 1;
      const bool is_named = !parts.second.empty() &&
                            (parameters[i].first == parts.second || Cat(i + 1) == parts.second);
      if (is_only || is_named) found = &parameters[i].second;
    }
    if (found == nullptr)
      return BadArgument("there is no %", placeholder, ": ", step, " has no such out parameter");
    if (!found->is_null()) return *found;
    const std::optional<int64_t> status = own.TryAsInt();
    return Failure(ErrorKind::kRaised, "%", placeholder, " has no value: the set-up call ", step,
                   found != &own    ? " left it null"
                   : has_own_result ? " returned null"
                                    : " returned nothing",
                   status ? Cat(", and returned ", *status) : "");
  }

  absl::Status SetUp() {
    std::vector<std::pair<Tensor, Tensor>> saved;
    for (const Preparation::Step& step : prepared_.setup) {
      DoneStep done;
      std::vector<RetValue>& arguments = done.arguments;
      FARCALL_RETURN_IF_ERROR(
          WithContext(Resolve(step.arguments, true, arguments), Cat("the set-up: ", step.name)));
      for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string placeholder = PlaceholderName(step.arguments[i]).value_or("");
        if (!inputs_.Has(placeholder) || !arguments[i].IsObjectRef<Tensor>()) continue;
        const auto tensor = arguments[i].As<Tensor>();
        if (FindOperand(seen_by_setup_, tensor) != nullptr) continue;
        seen_by_setup_.push_back({placeholder, Operand::Role::kUnknown, tensor});
        FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
        FARCALL_ASSIGN_OR_RETURN(Tensor copy, device->Allocate(tensor.shape(), tensor.dtype()));
        FARCALL_RETURN_IF_ERROR(device->Copy(tensor, copy));
        saved.emplace_back(tensor, std::move(copy));
      }
      FARCALL_RETURN_IF_ERROR(WithContext(RunStep(*step.callable, done), "the set-up"));
      steps_.push_back(std::move(done));
    }
    // FFTW's planner, for one, overwrites its arrays.
    for (const auto& [tensor, copy] : saved) {
      FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
      FARCALL_RETURN_IF_ERROR(device->Copy(copy, tensor));
    }
    return absl::OkStatus();
  }

  // The workload's signature says what a tensor is for, and else the function's does.
  absl::Status FindOperands() {
    const std::vector<Operand> own = call_->Operands();
    for (const Operand& seen : seen_by_setup_) {
      if (FindOperand(own, seen.tensor) != nullptr || prepared_.inputs_signature) continue;
      return BadArgument(name(), ": the set-up cannot be given %", seen.name,
                         ", since its size depends on a result of the set-up");
    }
    for (size_t i = 0; prepared_.inputs_signature && i < inputs_.operands().size(); ++i) {
      Operand operand = inputs_.operands()[i];
      const Operand* passed = FindOperand(own, operand.tensor);
      const bool is_used = passed != nullptr || FindOperand(seen_by_setup_, operand.tensor);
      if (operand.role == Operand::Role::kOut && !is_used) continue;
      if (operand.role == Operand::Role::kUnknown && passed != nullptr) operand.role = passed->role;
      if (is_used) used_.push_back(operand);
      operands_.push_back(std::move(operand));
    }
    const std::vector<Operand> shared = operands_;
    std::ranges::copy_if(own, std::back_inserter(operands_), [&](const Operand& operand) {
      return FindOperand(shared, operand.tensor) == nullptr;
    });
    return absl::OkStatus();
  }

  // Each result of the workload is its own tensor, if that was used; or the function's result of
  // that name; or else the next that is left, as when the function returns a new tensor.
  absl::StatusOr<RetValue> AsWorkloadsResults(const types::Signature& workload,
                                              types::Results own) const {
    const types::FunctionType& declared = workload.function();
    std::erase_if(own.parameters, [this](const auto& result) {
      const RetValue& value = result.second;
      return value.IsObjectRef<Tensor>() && FindOperand(used_, value.As<Tensor>()) != nullptr;
    });
    if (!declared.result && own.own.IsObjectRef<Tensor>()) {
      own.parameters.emplace(own.parameters.begin(), "", own.own);
    }
    const std::vector<size_t> wanted = types::ReturnedParameters(workload, given_);
    std::vector<RetValue> results;
    for (const size_t index : wanted) {
      const std::string& parameter = declared.parameters[index].name;
      RetValue& result = results.emplace_back();
      const auto named =
          std::ranges::find(own.parameters, parameter, &std::pair<std::string, RetValue>::first);
      const auto shared = std::ranges::find(
          used_, parameter.empty() ? workload.Describe(index) : parameter, &Operand::name);
      if (shared != used_.end()) {
        result = shared->tensor;
      } else if (named != own.parameters.end()) {
        result = named->second;
        own.parameters.erase(named);
      }
    }
    auto left = own.parameters.begin();
    if (declared.result && own.own.is_null() &&
        std::ranges::count_if(results, &RetValue::is_null) < std::ssize(own.parameters)) {
      own.own = (left++)->second;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].is_null()) continue;
      if (left == own.parameters.end()) {
        // A status or a length matters only to a check, which can skip it.
        if (types::IsValueByPointer(declared.parameters[wanted[i]].type)) continue;
        return BadArgument(name(), " gives nothing for the workload's output ",
                           workload.Describe(wanted[i]),
                           "; pass it that, or give it an output of that name");
      }
      results[i] = (left++)->second;
    }
    if (declared.result) results.insert(results.begin(), own.own);
    if (results.empty()) return RetValue();
    return results.size() == 1 ? results[0] : RetValue(List::Tuple(std::move(results)));
  }

  const PreparedFunction& prepared_;
  std::vector<RetValue> given_;
  NamedInputs inputs_;
  std::vector<DoneStep> steps_;
  std::vector<Operand> seen_by_setup_;
  bool is_finished_ = false;
  std::vector<RetValue> arguments_;
  std::unique_ptr<Invocation> call_;  // It borrows `arguments_`.
  std::vector<Operand> operands_;
  std::vector<Operand> used_;  // The workload's tensors that the function or its set-up gets.
};

class PreparedCallable final : public Callable {
 public:
  explicit PreparedCallable(PreparedFunction prepared) : prepared_(std::move(prepared)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    return BindWith(&Callable::Bind, args);
  }
  absl::StatusOr<std::unique_ptr<Invocation>> BindForTiming(PackedArgs args) const override {
    return BindWith(&Callable::BindForTiming, args);
  }

  std::string signature() const override {
    return prepared_.inputs_signature ? prepared_.inputs_signature->text()
                                      : prepared_.function.callable->signature();
  }

 private:
  absl::StatusOr<std::unique_ptr<Invocation>> BindWith(BindMethod bind, PackedArgs args) const {
    auto invocation = std::make_unique<PreparedInvocation>(prepared_);
    FARCALL_RETURN_IF_ERROR(invocation->Start(args, bind));
    return invocation;
  }

  const PreparedFunction prepared_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> MakePreparedCallable(Preparation preparation) {
  PreparedFunction prepared = {std::move(preparation)};
  const Preparation::Step& function = prepared.function;
  prepared.own_signature = ParsedSignature(*function.callable);
  if (!prepared.inputs.empty()) {
    const absl::StatusOr<types::Signature> inputs = types::Signature::Parse(prepared.inputs);
    FARCALL_RETURN_IF_ERROR(WithContext(inputs.status(), Cat("the inputs of ", function.name)));
    prepared.inputs_signature = *inputs;
  } else if (!function.arguments.empty()) {
    return BadArgument(function.name, " has arguments of its own, so it needs a signature for the ",
                       "workload's inputs too");
  }
  return std::make_shared<PreparedCallable>(std::move(prepared));
}

}  // namespace farcall::server
