#include "server/loaders/python/callable.h"

#include <optional>

#include "common/python/bridge.h"
#include "common/types/untyped_call.h"
#include "server/call/frame.h"
#include "server/devices/registry.h"

namespace farcall::server::python {
namespace {

// A function with its arguments as Python's objects, which share the tensors' memory. A run then
// costs only what Python's own call does. Failure is thrown.
class BoundCall {
 public:
  BoundCall(const Function& function, std::vector<RetValue> arguments) : function_(function) {
    std::vector<Tensor> tensors;
    const std::string encoded = bridge::Encode(List::Tuple(std::move(arguments)), &tensors);
    arguments_ = Interpreter::Get().bridge.CallMethod(
        "share_arguments", {function.object, Object::OfBytes(encoded), Object::OfExports(tensors)});
  }

  void Run(uint64_t times) {
    returned_ = Object();
    returned_ = function_.object.Repeat(arguments_, times);
  }

  bool has_returned() const { return !returned_.empty(); }
  // A copy of what the last run returned.
  RetValue TakeReturned() {
    return Interpreter::Get().bridge.CallMethod("encode", {std::move(returned_)}).Decoded();
  }

 private:
  const Function& function_;
  Object arguments_;
  Object returned_;
};

RuntimeInUse PythonRuntime() { return {.name = Interpreter::Get().name, .is_slow_to_start = true}; }

class BareInvocation final : public Invocation {
 public:
  BareInvocation(const Function& function, std::vector<RetValue> arguments)
      : name_(function.name), arguments_(std::move(arguments)), call_(function, arguments_) {}

  absl::Status Run(uint64_t times) override {
    return WithContext(Catch([&] { call_.Run(times); }), name_);
  }

  absl::StatusOr<RetValue> TakeResult() override {
    absl::StatusOr<RetValue> result = Catch([&] { return call_.TakeReturned(); });
    FARCALL_RETURN_IF_ERROR(WithContext(result.status(), name_));
    return result;
  }

  std::vector<Operand> Operands() const override {
    return OperandsOf(
        nullptr, {reinterpret_cast<const FarcallValue*>(arguments_.data()), arguments_.size()});
  }
  RuntimeInUse Runtime() const override { return PythonRuntime(); }

 private:
  const std::string& name_;
  const std::vector<RetValue> arguments_;
  BoundCall call_;
};

class FramedInvocation final : public Frame {
 public:
  FramedInvocation(const Function& function, const types::Signature& signature,
                   std::span<const size_t> chosen)
      : Frame(function.name, signature), function_(function), chosen_(chosen) {}

  // Call it once, after Bind.
  void ShareArguments() {
    std::vector<RetValue> passed;
    passed.reserve(chosen_.size());
    for (const size_t index : chosen_) passed.emplace_back(ArgValue(values()[index]));
    call_.emplace(function_, std::move(passed));
  }

  absl::Status Run(uint64_t times) override {
    return WithContext(Catch([&] { call_->Run(times); }), name());
  }

  absl::Status Deliver() override {
    return call_->has_returned() ? WithContext(StoreReturned(), name()) : absl::OkStatus();
  }

  absl::StatusOr<RetValue> TakeResult() override {
    FARCALL_RETURN_IF_ERROR(Deliver());
    return Frame::TakeResult();
  }

  RuntimeInUse Runtime() const override { return PythonRuntime(); }

 private:
  absl::Status StoreReturned() {
    FARCALL_ASSIGN_OR_RETURN(const RetValue returned, Catch([&] { return call_->TakeReturned(); }));
    FARCALL_ASSIGN_OR_RETURN(const types::UntypedResults results,
                             types::UntypedResults::Of(signature(), chosen_, returned));
    for (const auto& [index, output] : results.outputs) {
      const absl::Status stored = Store(output, ArgValue(values()[index]).As<Tensor>());
      if (!stored.ok())
        return Failure(KindOf(stored), signature().Describe(index), " ", stored.message());
    }
    FARCALL_ASSIGN_OR_RETURN(RetValue own, types::AsDeclared(signature(), bindings(), results.own));
    FarcallRelease(&result_);
    own.MoveToCHost(&result_);
    return absl::OkStatus();
  }

  static absl::Status Store(ArgValue value, const Tensor& to) {
    if (IsOnHost(to)) return types::StoreByValue(value, to);
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(to.device()));
    FARCALL_ASSIGN_OR_RETURN(const Tensor host,
                             Catch([&] { return Tensor::Empty(to.shape(), to.dtype()); }));
    FARCALL_RETURN_IF_ERROR(types::StoreByValue(value, host));
    return device->Copy(host, to);
  }

  const Function& function_;
  const std::span<const size_t> chosen_;
  std::optional<BoundCall> call_;
};

class PythonCallable final : public Callable {
 public:
  PythonCallable(Function function, std::optional<types::Signature> signature,
                 std::vector<size_t> chosen)
      : function_(std::move(function)),
        signature_(std::move(signature)),
        chosen_(std::move(chosen)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    if (signature_) {
      auto call = std::make_unique<FramedInvocation>(function_, *signature_, chosen_);
      FARCALL_RETURN_IF_ERROR(call->Bind(args, DeviceOf(args)));
      FARCALL_RETURN_IF_ERROR(WithContext(Catch([&] { call->ShareArguments(); }), function_.name));
      return call;
    }
    std::vector<RetValue> arguments;
    for (size_t i = 0; i < args.size(); ++i) arguments.push_back(args.Take(i));
    std::unique_ptr<Invocation> call;
    const absl::Status bound =
        Catch([&] { call = std::make_unique<BareInvocation>(function_, std::move(arguments)); });
    FARCALL_RETURN_IF_ERROR(WithContext(bound, function_.name));
    return call;
  }

  std::string signature() const override { return signature_ ? signature_->text() : ""; }

 private:
  const Function function_;
  const std::optional<types::Signature> signature_;
  const std::vector<size_t> chosen_;
};

absl::Status CheckOutputs(const types::Signature& signature) {
  for (const size_t index : signature.plan().returned) {
    const types::Type& type = signature.function().parameters[index].type;
    if (types::WithoutReference(type).As<types::TensorType>()) continue;
    return BadArgument(signature.Describe(index), " is out or inout, so for a Python function it ",
                       "needs a tensor; one number is written f32[]");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> MakePythonCallable(Function function,
                                                                   const std::string& signature) {
  std::optional<types::Signature> parsed;
  std::vector<size_t> chosen;
  if (!signature.empty()) {
    FARCALL_ASSIGN_OR_RETURN(parsed, types::Signature::Parse(signature));
    FARCALL_RETURN_IF_ERROR(CheckOutputs(*parsed));
    FARCALL_ASSIGN_OR_RETURN(chosen, types::ChooseParameters(*parsed, function.required));
  }
  return std::make_shared<PythonCallable>(std::move(function), std::move(parsed),
                                          std::move(chosen));
}

}  // namespace farcall::server::python
