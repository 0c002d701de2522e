#include "common/types/c_type.h"

#include <algorithm>

#include "common/types/print.h"
#include "common/value/elements.h"

namespace farcall::types {
namespace {

using v1::CType;

CType VoidType() {
  CType type;
  type.set_kind(CType::VOID);
  type.set_spelling("void");
  return type;
}

uint64_t AlignmentOf(const CType& type) {
  if (type.kind() == CType::NUMBER) return ScalarType(DataTypeOfNumber(type)).bits / 8;
  if (type.kind() == CType::POINTER) return type.size();
  uint64_t alignment = 1;
  for (const CType::Member& member : type.members()) {
    alignment = std::max(alignment, AlignmentOf(member.type()));
  }
  return alignment;
}

uint64_t AlignUp(uint64_t offset, const CType& type) {
  return (offset + AlignmentOf(type) - 1) / AlignmentOf(type) * AlignmentOf(type);
}

std::optional<CType> StructOf(const TupleType& fields) {
  CType type;
  type.set_kind(CType::STRUCT);
  type.set_spelling(Print(fields));
  for (size_t i = 0; i < fields.names.size(); ++i) {
    const std::optional<CType> field = CTypeOf(fields.fields[i]);
    // A list might be an array within the struct, or one that it points to.
    const auto* applied = fields.fields[i].As<AppliedType>();
    if (!field || (applied != nullptr && applied->name == AppliedType::Name::kList)) {
      return std::nullopt;
    }
    CType::Member* member = type.add_members();
    member->set_name(fields.names[i]);
    member->set_offset(AlignUp(type.size(), *field));
    *member->mutable_type() = *field;
    type.set_size(member->offset() + field->size());
  }
  type.set_size(AlignUp(type.size(), type));
  return type;
}

std::optional<CType> PointerToTypeOf(const Type& target) {
  if (!target || target.As<IncompleteType>()) return PointerTo(VoidType());
  const std::optional<CType> type = CTypeOf(target);
  return type ? std::optional(PointerTo(*type)) : std::nullopt;
}

bool LeadsToWritableNumbers(const CType& type) {
  const CType& element = InnermostElement(type.target());
  if (type.kind() == CType::POINTER && element.kind() == CType::NUMBER) {
    return !element.is_const() && !element.is_character();
  }
  if (type.has_target()) return LeadsToWritableNumbers(type.target());
  return std::ranges::any_of(type.members(), LeadsToWritableNumbers, &CType::Member::type);
}

bool IsResult(const Type& type) {
  if (const auto* applied = type.As<AppliedType>()) return IsString(applied->argument);
  return !type.As<TensorType>() && (!type.As<NamedType>() || IsString(type));
}

}  // namespace

DLDataType DataTypeOfNumber(const CType& number) {
  return {static_cast<uint8_t>(number.dtype().code()), static_cast<uint8_t>(number.dtype().bits()),
          1};
}

CType NumberType(DLDataType dtype) {
  CType type;
  type.set_kind(CType::NUMBER);
  type.set_size(dtype.bits / 8);
  type.set_spelling(internal::ShortName(dtype));
  type.mutable_dtype()->set_code(dtype.code);
  type.mutable_dtype()->set_bits(dtype.bits);
  return type;
}

CType PointerTo(CType target, uint64_t size) {
  CType type;
  type.set_kind(CType::POINTER);
  type.set_size(size);
  type.set_spelling(target.spelling() + "*");
  *type.mutable_target() = std::move(target);
  return type;
}

const CType& InnermostElement(const CType& type) {
  return type.kind() == CType::ARRAY ? InnermostElement(type.target()) : type;
}

bool HoldsElements(const CType& target, DLDataType dtype) {
  const CType& element = InnermostElement(target);
  const DLDataType given = ScalarType(dtype);
  const bool is_bytes = IsInteger(given) && given.bits == 8;
  if (element.kind() == CType::STRUCT) {
    const auto holds = [&](const CType::Member& member) {
      return HoldsElements(member.type(), dtype);
    };
    return is_bytes || std::ranges::all_of(element.members(), holds);
  }
  // A type that has a size is known to be something else.
  if (element.kind() == CType::OPAQUE) return is_bytes || element.size() == 0;
  if (element.kind() != CType::NUMBER) return element.kind() == CType::VOID;
  const DLDataType wanted = ScalarType(DataTypeOfNumber(element));
  if (IsFloat(wanted) || wanted.bits != given.bits) return internal::Same(wanted, given);
  return !IsFloat(given) || given.bits < 32;
}

bool LeadsToWritable(const CType& type) {
  return (type.kind() == CType::POINTER && !InnermostElement(type.target()).is_const()) ||
         LeadsToWritableNumbers(type);
}

std::optional<CType> CTypeOf(const Type& type) {
  if (const auto* primitive = type.As<PrimitiveType>()) {
    if (!IsScalar(primitive->dtype)) return std::nullopt;
    if (IsFloat(primitive->dtype) && primitive->dtype.bits < 16) return std::nullopt;
    return NumberType(primitive->dtype);
  }
  if (type.As<EnumType>()) return NumberType(DataTypeOf<int32_t>());
  if (type.As<TensorType>()) return PointerTo(VoidType());
  if (const auto* pointer = type.As<PointerType>()) return PointerToTypeOf(pointer->target);
  if (const auto* reference = type.As<ReferenceType>()) {
    return IsValueByPointer(type) ? PointerToTypeOf(reference->target) : CTypeOf(reference->target);
  }
  if (const auto* tuple = type.As<TupleType>(); tuple != nullptr && !tuple->names.empty()) {
    return StructOf(*tuple);
  }
  if (const auto* named = type.As<NamedType>()) {
    const bool is_data = IsString(type) || named->name == NamedType::Name::kBytes;
    return is_data ? std::optional(PointerTo(VoidType())) : std::nullopt;
  }
  const auto* applied = type.As<AppliedType>();
  if (applied == nullptr || applied->name == AppliedType::Name::kMap) return std::nullopt;
  const std::optional<CType> item = CTypeOf(applied->argument);
  if (item && applied->name == AppliedType::Name::kList) return PointerTo(*item);
  return item && item->kind() == CType::POINTER ? item : std::nullopt;
}

absl::StatusOr<v1::Prototype> PrototypeOf(const Signature& signature) {
  const FunctionType& function = signature.function();
  if (!function.variables.empty()) {
    return BadArgument("a plain C function has no type variables; write the dtype in place of ",
                       Print(function.variables[0]));
  }
  v1::Prototype prototype;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const std::optional<CType> type = CTypeOf(function.parameters[i].type);
    if (!type) {
      return BadArgument(signature.Describe(i), " is ", Print(function.parameters[i].type),
                         ", but a plain C function takes only numbers, enumerations, tensors, str, "
                         "bytes, ptr, and structs and lists of those");
    }
    *prototype.add_parameters()->mutable_type() = *type;
  }
  const std::optional<CType> result = function.result ? CTypeOf(function.result) : VoidType();
  if (!result || !IsResult(function.result)) {
    return BadArgument("a plain C function cannot return ", Print(function.result),
                       "; it returns a number, an enumeration, a struct, str or ptr, and writes "
                       "tensors through out parameters");
  }
  *prototype.mutable_result() = *result;
  return prototype;
}

bool IsValueByPointer(const Type& type) {
  const auto* reference = type.As<ReferenceType>();
  if (reference == nullptr) return false;
  const Type& target = reference->target;
  if (const auto* pointer = target.As<PointerType>()) return !pointer->target;
  return !target.As<TensorType>() && !target.As<AppliedType>();
}

bool IsString(const Type& type) {
  if (const auto* optional = type.As<AppliedType>()) {
    return optional->name == AppliedType::Name::kOptional && IsString(optional->argument);
  }
  const auto* named = type.As<NamedType>();
  return named != nullptr && named->name == NamedType::Name::kString;
}

}  // namespace farcall::types
