#include "server/call/frame.h"

#include <algorithm>
#include <utility>

#include "common/types/check.h"
#include "common/types/substitute.h"
#include "server/call/placed_outputs.h"

namespace farcall::server {
namespace {

using types::Plan;
using types::ReferenceType;

Operand::Role RoleOf(const types::Type& type) {
  if (const auto* reference = type.As<ReferenceType>()) {
    return reference->mode == ReferenceType::Mode::kOut ? Operand::Role::kOut
                                                        : Operand::Role::kInOut;
  }
  if (const auto* applied = type.As<types::AppliedType>()) return RoleOf(applied->argument);
  const auto* tensor = type.As<types::TensorType>();
  return tensor != nullptr && tensor->shape ? Operand::Role::kIn : Operand::Role::kUnknown;
}

void AddOperands(const std::string& name, Operand::Role role, ArgValue value,
                 std::vector<Operand>& operands) {
  if (value.IsObjectRef<Tensor>()) {
    operands.push_back({name, role, value.As<Tensor>()});
  } else if (value.IsObjectRef<List>()) {
    const List list = value.As<List>();
    for (size_t i = 0; i < list.size(); ++i) {
      AddOperands(Cat(name, "[", i, "]"), role, list[i], operands);
    }
  } else if (value.IsObjectRef<Map>()) {
    const Map map = value.As<Map>();
    for (size_t i = 0; i < map.size(); ++i) {
      AddOperands(Cat(name, "[", map.key(i), "]"), role, map.value(i), operands);
    }
  }
}

}  // namespace

Frame::~Frame() {
  FarcallRelease(&result_);
  for (FarcallValue& value : values_) {
    if ((value.flags & kFarcallMoved) != 0) FarcallRelease(&value);
  }
}

absl::Status Frame::Bind(PackedArgs args, DLDevice device) {
  return WithContext(Complete(args, device), name_);
}

absl::Status Frame::Complete(PackedArgs args, DLDevice device) {
  FARCALL_ASSIGN_OR_RETURN(bindings_, types::CheckArguments(signature_, args));
  const std::vector<Plan::Source>& sources = signature_.plan().sources;
  values_.reserve(sources.size());
  FarcallValue* next = args.data();
  for (size_t i = 0; i < sources.size(); ++i) {
    const types::Type& type = signature_.function().parameters[i].type;
    if (sources[i] == Plan::Source::kCaller) {
      values_.push_back(Pass(type, *next++));
      continue;
    }
    if (sources[i] == Plan::Source::kLocal) {
      if (!TakesLocalMemory()) {
        return BadArgument(signature_.Describe(i), " is local, but only a kernel has such memory");
      }
      values_.push_back(FarcallNull());
      continue;
    }
    absl::StatusOr<RetValue> made = Make(i, device);
    if (!made.ok()) return WithContext(made.status(), signature_.Describe(i));
    FarcallValue value = Keep(*std::move(made));
    values_.push_back(Pass(type, value));
  }
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Frame::Make(size_t index, DLDevice device) const {
  const types::Parameter& parameter = signature_.function().parameters[index];
  const types::Type& type = types::WithoutReference(parameter.type);
  if (signature_.plan().sources[index] == Plan::Source::kOut) {
    // A plain function's other outputs get their place when its arguments become C's.
    const auto* out = type.As<types::TensorType>();
    if (out == nullptr) return RetValue();
    FARCALL_ASSIGN_OR_RETURN(const types::TensorLayout layout, types::LayoutOf(*out, bindings_));
    return Catch([&] {
      return RetValue(
          PlacedOutputs::FindOrMake(parameter.name, layout.shape, layout.dtype, device));
    });
  }
  FARCALL_ASSIGN_OR_RETURN(RetValue value, types::FilledValue(parameter, bindings_));
  if (!types::Shortcut::For(parameter.type).Admits(value.raw())) {
    FARCALL_RETURN_IF_ERROR(types::CheckValue(parameter.type, value, bindings_));
  }
  return value;
}

FarcallValue Frame::Pass(const types::Type& type, FarcallValue& argument) {
  if (std::optional<RetValue> coerced = types::Coerce(type, ArgValue(argument), bindings_)) {
    return Keep(*std::move(coerced));
  }
  if ((argument.flags & kFarcallMoved) == 0) return argument;
  const FarcallValue taken = std::exchange(argument, FarcallNull());
  // An `inout` tensor is returned, so the function may only borrow it.
  return type.As<ReferenceType>() ? Keep(RetValue::MoveFromCHost(taken)) : taken;
}

FarcallValue Frame::Keep(RetValue value) {
  const FarcallValue borrowed = value.raw();
  if (value.type_code() >= kFarcallString) kept_.push_back(std::move(value));
  return borrowed;
}

absl::StatusOr<RetValue> Frame::TakeResult() {
  RetValue own = RetValue::MoveFromCHost(std::exchange(result_, FarcallNull()));
  absl::StatusOr<RetValue> checked = CheckResult(name_, signature_, bindings_, std::move(own));
  if (!checked.ok() || signature_.plan().returned.empty()) return checked;
  std::vector<RetValue> results;
  if (signature_.function().result || !checked->is_null()) results.push_back(*std::move(checked));
  for (const size_t index : signature_.plan().returned) {
    if (std::ranges::count(bindings_.not_returned, index) == 0) results.push_back(Returned(index));
  }
  if (results.empty()) return RetValue();
  if (results.size() == 1) return std::move(results[0]);
  return RetValue(List::Tuple(std::move(results)));
}

std::vector<Operand> Frame::Operands() const { return OperandsOf(&signature_, values_); }

DLDevice DeviceOf(PackedArgs args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].IsObjectRef<Tensor>()) return args[i].ptr<FarcallTensor>()->tensor.device;
  }
  return kCpu;
}

absl::StatusOr<RetValue> CheckResult(const std::string& name, const types::Signature& signature,
                                     const types::Bindings& bindings, RetValue result) {
  if (!signature.plan().result.Admits(result.raw())) {
    const types::Type& type = signature.function().result;
    if (const absl::Status fits = types::CheckValue(type, result, bindings); !fits.ok()) {
      return Failure(ErrorKind::kWrongResult, name, ": the result ", fits.message());
    }
    const auto* enumeration = type.As<types::EnumType>();
    if (enumeration != nullptr && result.type_code() == kFarcallInt) {
      result = enumeration->Find(&types::EnumType::Case::value, result.value().v_int64)->name;
    }
  }
  return result;
}

std::vector<Operand> OperandsOf(const types::Signature* signature,
                                std::span<const FarcallValue> values) {
  std::vector<Operand> operands;
  for (size_t i = 0; i < values.size(); ++i) {
    if (signature == nullptr) {
      AddOperands(Cat("argument ", i), Operand::Role::kUnknown, ArgValue(values[i]), operands);
    } else {
      const types::Parameter& parameter = signature->function().parameters[i];
      AddOperands(parameter.name.empty() ? signature->Describe(i) : parameter.name,
                  RoleOf(parameter.type), ArgValue(values[i]), operands);
    }
  }
  return operands;
}

}  // namespace farcall::server
