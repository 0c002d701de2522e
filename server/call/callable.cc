// Callables over packed functions.
#include "server/call/callable.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "common/types/check.h"
#include "server/call/frame.h"

namespace farcall::server {
namespace {

// Takes the message from `result`.
absl::Status Raised(const std::string& name, int code, FarcallValue& result) {
  absl::Status failure =
      Catch([&] { internal::Unguard(code, std::exchange(result, FarcallNull())); });
  const bool named = failure.message().rfind(name + ": ", 0) == 0;
  return named ? failure : WithContext(failure, name);
}

// The timed loop. It leaves the last result in `result`.
absl::Status Repeat(const std::string& name, const PackedFunc& function,
                    std::span<FarcallValue> args, uint64_t times, FarcallValue& result) {
  FarcallFunction* const self = internal::AbiOf(function);
  const FarcallCall call = self->call;
  for (; times != 0; --times) {
    FarcallRelease(&result);
    const int code = call(self, args.data(), args.size(), &result);
    if (code != kFarcallOk) [[unlikely]] {
      return Raised(name, code, result);
    }
  }
  return absl::OkStatus();
}

// A packed function reads its tensors' addresses anew in each call, so those are changed between
// runs.
Invocation::Loop PackedLoopOver(Invocation& invocation, const std::vector<TensorCopies>& all) {
  struct Moved {
    DLTensor* tensor;
    void* own_data;
    TensorCopies copies;
  };
  std::vector<Moved> moved;
  for (const Operand& operand : invocation.Operands()) {
    DLTensor& tensor = ArgValue(operand.tensor).ptr<FarcallTensor>()->tensor;
    const auto copies = std::ranges::find(all, operand.tensor.data(), &TensorCopies::original);
    if (copies != all.end()) moved.push_back({&tensor, tensor.data, *copies});
  }
  return [&invocation, moved](uint64_t times) {
    absl::Status status;
    for (uint64_t run = 0; run < times && status.ok(); ++run) {
      for (const auto& [tensor, own_data, copies] : moved) {
        tensor->data = copies.first + run * copies.stride - tensor->byte_offset;
      }
      status = invocation.Run(1);
    }
    for (const Moved& each : moved) each.tensor->data = each.own_data;
    return status;
  };
}

class PackedCallable final : public Callable {
 public:
  PackedCallable(std::string name, PackedFunc function, std::optional<types::Signature> signature)
      : name_(std::move(name)), function_(std::move(function)), signature_(std::move(signature)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    if (!signature_ || FitAsTheyAre(signature_->plan(), args)) {
      return std::make_unique<Direct>(*this, args);
    }
    auto framed = std::make_unique<Framed>(name_, *signature_, function_);
    FARCALL_RETURN_IF_ERROR(framed->Bind(args, DeviceOf(args)));
    return framed;
  }

  std::string signature() const override { return signature_ ? signature_->text() : ""; }

 private:
  // A call on the caller's own array, when there is nothing to add, convert or bind.
  class Direct final : public Invocation {
   public:
    Direct(const PackedCallable& callable, PackedArgs args) : callable_(callable), args_(args) {}
    ~Direct() override { FarcallRelease(&result_); }

    absl::Status Run(uint64_t times) override {
      return Repeat(callable_.name_, callable_.function_, values(), times, result_);
    }

    Loop LoopOver(const std::vector<TensorCopies>& copies) override {
      return PackedLoopOver(*this, copies);
    }

    absl::StatusOr<RetValue> TakeResult() override {
      RetValue result = RetValue::MoveFromCHost(std::exchange(result_, FarcallNull()));
      if (!signature()) return result;
      return CheckResult(callable_.name_, *signature(), {}, std::move(result));
    }

    std::vector<Operand> Operands() const override { return OperandsOf(signature(), values()); }

    // Named integers count as dimensions. Few callers ask, so they are bound only now.
    std::map<std::string, int64_t> Dimensions() const override {
      if (!signature()) return {};
      return types::CheckArguments(*signature(), args_).value_or(types::Bindings()).dimensions;
    }

   private:
    const types::Signature* signature() const {
      return callable_.signature_ ? &*callable_.signature_ : nullptr;
    }
    std::span<FarcallValue> values() const { return {args_.data(), args_.size()}; }

    const PackedCallable& callable_;
    PackedArgs args_;
    FarcallValue result_ = FarcallNull();
  };

  class Framed final : public Frame {
   public:
    Framed(const std::string& name, const types::Signature& signature, const PackedFunc& function)
        : Frame(name, signature), function_(function) {}

    absl::Status Run(uint64_t times) override {
      return Repeat(name(), function_, values(), times, result_);
    }

    Loop LoopOver(const std::vector<TensorCopies>& copies) override {
      return PackedLoopOver(*this, copies);
    }

   private:
    const PackedFunc& function_;
  };

  static bool FitAsTheyAre(const types::Plan& plan, PackedArgs args) {
    if (!plan.is_direct || args.size() != plan.arguments.size()) return false;
    for (size_t i = 0; i < args.size(); ++i) {
      if (!plan.arguments[i].shortcut.Admits(args.data()[i])) return false;
    }
    return true;
  }

  std::string name_;
  PackedFunc function_;
  std::optional<types::Signature> signature_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> MakeCallable(std::string name, PackedFunc function,
                                                             const std::string& signature) {
  if (!function.defined()) return BadArgument(name, ": the function is null");
  const char* own = internal::AbiOf(function)->signature;
  std::string_view text = signature;
  if (text.empty() && own != nullptr) text = own;
  std::optional<types::Signature> compiled;
  if (!text.empty()) {
    auto parsed = types::Signature::Parse(text);
    if (!parsed.ok()) {
      return Failure(signature.empty() ? ErrorKind::kBadModule : ErrorKind::kBadArgument, name,
                     ": ", parsed.status().message());
    }
    for (const size_t index : parsed->plan().returned) {
      const types::Type& type = parsed->function().parameters[index].type;
      if (types::WithoutReference(type).As<types::TensorType>()) continue;
      return BadArgument(name, ": ", parsed->Describe(index), " is out or inout, so for a packed ",
                         "function it needs a tensor; one number is written f32[]");
    }
    compiled = *std::move(parsed);
  }
  return std::make_shared<PackedCallable>(std::move(name), std::move(function),
                                          std::move(compiled));
}

PackedFunc AsPackedFunc(std::shared_ptr<const Callable> callable) {
  // It declares no signature, which would be applied a second time.
  return PackedFunc::FromPacked([callable = std::move(callable)](PackedArgs args) {
    return ValueOrThrow(CallOnce(*callable, args));
  });
}

absl::StatusOr<RetValue> CallOnce(const Callable& callable, PackedArgs args) {
  FARCALL_ASSIGN_OR_RETURN(const std::unique_ptr<Invocation> invocation, callable.Bind(args));
  FARCALL_RETURN_IF_ERROR(invocation->Run(1));
  return invocation->TakeResult();
}

}  // namespace farcall::server
