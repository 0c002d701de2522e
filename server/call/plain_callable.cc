#include "server/call/plain_callable.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/types/c_type.h"
#include "common/types/check.h"
#include "server/call/c_numbers.h"
#include "server/call/direct_call.h"
#include "server/call/frame.h"
#include "server/call/overloads.h"

namespace farcall::server {
namespace {

// One function, with all that its calls share.
struct BoundPrototype {
  std::string name;
  void* address;
  types::Signature signature;
  v1::Prototype prototype;
  std::unique_ptr<const CInterface> interface;
  std::shared_ptr<void> library;
};

char* AddressIn(uint64_t word) { return std::bit_cast<char*>(static_cast<uintptr_t>(word)); }

bool IsI64(const types::Type& type) {
  const auto* primitive = types::WithoutReference(type).As<types::PrimitiveType>();
  return primitive != nullptr && internal::Same(primitive->dtype, DataTypeOf<int64_t>());
}

// An i64 may stand for the bits of a uint64_t.
RetValue AsCSeesIt(const types::Type& declared, const v1::CType& type, ArgValue value) {
  const bool is_u64 = type.dtype().code() == kDLUInt && type.dtype().bits() == 64;
  if (is_u64 && IsI64(declared)) return static_cast<uint64_t>(value.value().v_int64);
  return RetValue(value);
}

RetValue AsDeclared(const types::Type& declared, RetValue value) {
  if (value.type_code() == kFarcallLargeInt && IsI64(declared)) return value.value().v_int64;
  if (!types::WithoutReference(declared).As<types::PrimitiveType>()) return value;
  return types::Coerce(declared, value, {}).value_or(value);
}

class PlainInvocation final : public Frame {
 public:
  explicit PlainInvocation(const BoundPrototype& function)
      : Frame(function.name, function.signature),
        function_(function),
        interface_(*function.interface),
        words_(interface_.argument_words()),
        returned_(interface_.result_words()) {}

  // Turns the bound values into C's.
  absl::Status Lower() {
    for (size_t i = 0; i < values().size(); ++i) {
      const absl::Status status = Catch([&] { Lower(i); });
      if (status.ok()) continue;
      return Failure(KindOf(status), name(), ": ", signature().Describe(i), " ", status.message());
    }
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t times) override {
    return Catching([&] { RunOrThrow(times); });
  }

  Loop LoopOver(const std::vector<TensorCopies>& copies) override {
    Loop loop = DirectLoopOver(copies);
    if (!loop) return nullptr;
    return [this, loop = std::move(loop)](uint64_t times) {
      return Catching([&] { loop(times).IgnoreError(); });
    };
  }

  absl::StatusOr<RetValue> TakeResult() override {
    OwnResult().MoveToCHost(&result_);
    return Frame::TakeResult();
  }

  void* AddressOfStruct(size_t parameter) const override {
    const v1::CType& type = CTypeAt(parameter);
    const bool is_one =
        type.kind() == v1::CType::POINTER && type.target().kind() == v1::CType::STRUCT;
    return is_one ? AddressIn(words_[interface_.FirstWordOf(parameter)]) : nullptr;
  }

  // The cells count too, so that a benchmark guards them.
  std::vector<Operand> Operands() const override {
    std::vector<Operand> operands = Frame::Operands();
    for (const CMemory::Cell& cell : memory_.cells()) {
      const std::string& own = signature().function().parameters[cell.parameter].name;
      operands.push_back({own.empty() ? signature().Describe(cell.parameter) : own,
                          cell.memory.ndim() == 0 ? Operand::Role::kOut : Operand::Role::kIn,
                          cell.memory});
    }
    return operands;
  }

 private:
  const types::Type& Declared(size_t index) const {
    return signature().function().parameters[index].type;
  }
  const v1::CType& CTypeAt(size_t index) const {
    return function_.prototype.parameters(static_cast<int>(index)).type();
  }

  void Lower(size_t index) {
    const v1::CType& type = CTypeAt(index);
    const types::Type& declared = Declared(index);
    const ArgValue value(values()[index]);
    uint64_t& word = words_[interface_.FirstWordOf(index)];
    memory_.BeginParameter(index, declared.As<types::ReferenceType>() != nullptr);
    if (type.kind() == v1::CType::POINTER && types::IsValueByPointer(declared)) {
      const bool is_output = signature().plan().sources[index] == types::Plan::Source::kOut;
      word = reinterpret_cast<uintptr_t>(
          is_output
              ? memory_.NewOutput(type.target())
              : memory_.StoreInCell(type.target(), AsCSeesIt(declared, type.target(), value)));
    } else if (type.kind() == v1::CType::NUMBER) {
      auto* place = reinterpret_cast<char*>(&word);
      StoreNumber(type, AsCSeesIt(declared, type, value), place);
      // A callee may count on a narrow integer's being extended.
      if (type.dtype().code() == kDLInt) word = LoadNumber(type, place).As<int64_t>();
    } else {
      memory_.Store(type, value, reinterpret_cast<char*>(&word));
    }
  }

  RetValue OwnResult() const {
    const types::Type& declared = signature().function().result;
    const v1::CType& type = function_.prototype.result();
    if (!declared) return {};
    if (type.kind() != v1::CType::POINTER) {
      return AsDeclared(declared,
                        memory_.Load(type, reinterpret_cast<const char*>(returned_.data())));
    }
    char* const address = AddressIn(returned_[0]);
    if (types::IsString(declared)) return address;
    if (declared.As<types::PointerType>() || address == nullptr) return static_cast<void*>(address);
    return AsDeclared(declared, memory_.Load(type.target(), address));  // It is a reference.
  }

  RetValue Returned(size_t index) override {
    const ArgValue given(values()[index]);
    if (given.IsObjectRef<Tensor>() && !types::IsValueByPointer(Declared(index)))
      return RetValue(given);
    const auto* place = reinterpret_cast<const char*>(&words_[interface_.FirstWordOf(index)]);
    return AsDeclared(Declared(index), memory_.Load(CTypeAt(index), place));
  }

  // A C++ function may throw.
  template <typename Body>
  absl::Status Catching(Body body) const {
    try {
      body();
      return absl::OkStatus();
    } catch (const std::exception& error) {
      return Failure(ErrorKind::kRaised, name(), ": ", error.what());
    } catch (...) {
      // An exception of another language, such as that which ends a thread, must go on.
      if (std::current_exception() == nullptr) throw;
      return Failure(ErrorKind::kRaised, name(), " threw something that is not a std::exception");
    }
  }

  void RunOrThrow(uint64_t times) {
    if (times > 1 && (RunDirectly<ShortCall>(times - 1) || RunDirectly<LongCall>(times - 1)))
      times = 1;
    for (; times != 0; --times) {
      if (memory_.needs_reset()) memory_.Reset();
      if (!interface_.has_only_words()) spare_words_ = words_;
      interface_.Call(function_.address, interface_.has_only_words() ? words_ : spare_words_,
                      returned_);
    }
  }

  Loop DirectLoopOver(const std::vector<TensorCopies>& copies) const {
    // Only a pointer that is itself an argument can be moved.
    const auto has_pointers = [](const CMemory::Cell& cell) {
      return cell.type->kind() != v1::CType::NUMBER;
    };
    if (std::ranges::any_of(memory_.cells(), has_pointers)) return nullptr;
    const CMemory* reset = memory_.needs_reset() ? &memory_ : nullptr;
    if (ShortCall call; call.Prepare(interface_, words_))
      return call.LoopOver(function_.address, copies, reset);
    if (LongCall call; call.Prepare(interface_, words_))
      return call.LoopOver(function_.address, copies, reset);
    return nullptr;
  }

  // False if the arguments do not fit such a call.
  template <typename Call>
  bool RunDirectly(uint64_t times) const {
    Call call;
    if (!call.Prepare(interface_, words_)) return false;
    for (; memory_.needs_reset() && times != 0; --times) {
      memory_.Reset();
      call.Run(function_.address, 1);
    }
    call.Run(function_.address, times);
    return true;
  }

  const BoundPrototype& function_;
  const CInterface& interface_;
  CMemory memory_;
  std::vector<uint64_t> words_;
  std::vector<uint64_t> spare_words_;  // A copy, for a callee that may change its struct.
  std::vector<uint64_t> returned_;
};

class PlainCallable final : public Callable {
 public:
  explicit PlainCallable(BoundPrototype function) : function_(std::move(function)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    auto call = std::make_unique<PlainInvocation>(function_);
    FARCALL_RETURN_IF_ERROR(call->Bind(args, DeviceOf(args)));
    FARCALL_RETURN_IF_ERROR(call->Lower());
    return call;
  }

  std::string signature() const override { return function_.signature.text(); }

 private:
  const BoundPrototype function_;
};

absl::StatusOr<Overload> MakeOverload(const std::string& name, const PlainFunction& function,
                                      const std::shared_ptr<void>& library) {
  const v1::Declaration& declaration = function.declaration;
  FARCALL_ASSIGN_OR_RETURN(const types::Signature signature,
                           types::Signature::Parse(declaration.signature()));
  FARCALL_ASSIGN_OR_RETURN(v1::Prototype prototype, declaration.has_prototype()
                                                        ? declaration.prototype()
                                                        : types::PrototypeOf(signature));
  if (std::cmp_not_equal(prototype.parameters_size(), signature.function().parameters.size())) {
    return BadArgument("the prototype and the signature have different numbers of parameters");
  }
  FARCALL_ASSIGN_OR_RETURN(auto interface, CInterface::Create(prototype));
  const auto add_type = [](std::string* out, const v1::Prototype::Parameter& parameter) {
    *out += parameter.type().spelling();
  };
  std::string parameters = Cat("(", absl::StrJoin(prototype.parameters(), ", ", add_type), ")");
  return Overload{
      std::move(parameters), signature,
      std::make_shared<PlainCallable>(BoundPrototype{
          name, function.address, signature, std::move(prototype), std::move(interface), library})};
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> MakePlainCallable(
    const std::string& name, const std::vector<PlainFunction>& overloads,
    const std::shared_ptr<void>& library) {
  std::vector<Overload> usable;
  absl::Status refusal;
  for (const PlainFunction& function : overloads) {
    absl::StatusOr<Overload> overload = MakeOverload(name, function, library);
    refusal.Update(overload.status());
    if (overload.ok()) usable.push_back(*std::move(overload));
  }
  if (usable.empty()) return WithContext(refusal, name);
  return usable.size() == 1 ? usable[0].callable : MakeOverloadSet(name, std::move(usable));
}

}  // namespace farcall::server
