#include "common/types/check.h"

#include <limits>

#include "common/types/matcher.h"
#include "common/types/print.h"
#include "common/value/placeholder.h"
#include "common/value/pointer.h"

namespace farcall::types {
namespace {

bool Holds(RelationType::Comparison comparison, int64_t a, int64_t b) {
  // In the order of RelationType::Comparison.
  const bool outcomes[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
  return outcomes[static_cast<int>(comparison)];
}

absl::StatusOr<Bindings> FinishWithRelations(const Signature& signature, Matcher& matcher) {
  FARCALL_ASSIGN_OR_RETURN(Bindings bindings, matcher.Finish());
  const Dimensions& values = bindings.dimensions;
  for (const Type& type : signature.function().relations) {
    const RelationType& relation = *type.As<RelationType>();
    if (!Unknowns(relation.a, values).empty() || !Unknowns(relation.b, values).empty()) continue;
    FARCALL_ASSIGN_OR_RETURN(const int64_t a, Evaluate(relation.a, values));
    FARCALL_ASSIGN_OR_RETURN(const int64_t b, Evaluate(relation.b, values));
    if (Holds(relation.comparison, a, b)) continue;
    const std::string actual = PrintValues({relation.a, relation.b}, values);
    return BadArgument("the signature requires ", Print(type), ", but ",
                       actual.empty() ? "that never holds" : actual);
  }
  return bindings;
}

absl::Status WrongCount(const Signature& signature, size_t given) {
  const size_t wanted = signature.plan().arguments.size();
  FunctionType passed;
  for (size_t i = 0; i < wanted; ++i) passed.parameters.push_back(signature.argument(i));
  const bool fills = wanted < signature.function().parameters.size();
  return BadArgument("takes ", wanted, wanted == 1 ? " argument " : " arguments ",
                     Print(passed).substr(std::string_view("fn").size()), ", but was given ", given,
                     fills && given > wanted ? "; its other parameters are filled in" : "");
}

class Coercer : public TypeFunctor<std::optional<RetValue>(const Type&, ArgValue)> {
 public:
  explicit Coercer(const Bindings& bindings) : bindings_(bindings) {}

 private:
  template <typename T>
  static std::optional<RetValue> To(FarcallTypeCode code, ArgValue value) {
    if (value.type_code() == code) return std::nullopt;
    return std::optional<RetValue>(std::in_place, value.As<T>());
  }

  std::optional<RetValue> VisitPrimitive(const PrimitiveType& type, ArgValue value) override {
    if (!IsScalar(type.dtype)) return std::nullopt;
    if (type.dtype.code == internal::kBool) return To<bool>(kFarcallBool, value);
    if (type.dtype.code == kDLComplex) return To<Complex>(kFarcallComplex, value);
    if (IsInteger(type.dtype) && value.type_code() == kFarcallLargeInt) return std::nullopt;
    if (IsInteger(type.dtype)) return To<int64_t>(kFarcallInt, value);
    return To<double>(kFarcallFloat, value);
  }

  std::optional<RetValue> VisitVariable(const TypeVariable& type, ArgValue value) override {
    const auto bound = bindings_.dtypes.find(type.name);
    return bound == bindings_.dtypes.end() ? std::nullopt : VisitPrimitive({bound->second}, value);
  }

  // Strings and bytes are laid out alike, so neither is copied to become the other.
  std::optional<RetValue> VisitNamed(const NamedType& type, ArgValue value) override {
    if (type.name == NamedType::Name::kDataType) return To<DLDataType>(kFarcallDataType, value);
    if (value.type_code() != kFarcallDataType) return std::nullopt;
    return To<std::string>(kFarcallString, value);
  }

  std::optional<RetValue> VisitApplied(const AppliedType& type, ArgValue value) override {
    if (type.name != AppliedType::Name::kOptional || value.is_null()) return std::nullopt;
    return Visit(type.argument, value);
  }

  std::optional<RetValue> VisitReference(const ReferenceType& type, ArgValue value) override {
    return value.is_null() ? std::nullopt : Visit(type.target, value);
  }

  std::optional<RetValue> VisitEnum(const EnumType& type, ArgValue value) override {
    const std::optional<std::string_view> name = internal::ReadBytes(value);
    if (!name) return std::nullopt;
    return std::optional<RetValue>(std::in_place, type.Find(&EnumType::Case::name, *name)->value);
  }

  std::optional<RetValue> VisitDefault(std::string_view, ArgValue) override { return std::nullopt; }

  const Bindings& bindings_;
};

}  // namespace

bool IsNotReturned(const Type& type, ArgValue value) {
  const auto* reference = type.As<ReferenceType>();
  const auto* pointer = reference == nullptr ? nullptr : reference->target.As<PointerType>();
  return pointer != nullptr && pointer->target &&
         (value.is_null() || value.type_code() == kFarcallPointer || IsRemotePointer(value) ||
          PlaceholderName(value));
}

absl::StatusOr<Bindings> CheckArguments(const Signature& signature, PackedArgs args) {
  if (args.size() != signature.plan().arguments.size()) return WrongCount(signature, args.size());
  Matcher matcher(&signature, {});
  std::vector<size_t> not_returned;
  for (size_t i = 0; i < args.size(); ++i) {
    const size_t index = signature.plan().arguments[i].parameter;
    const Parameter& parameter = signature.argument(i);
    FARCALL_RETURN_IF_ERROR(matcher.Match(index, parameter.type, args[i]));
    if (IsNotReturned(parameter.type, args[i])) not_returned.push_back(index);
    if (parameter.name.empty() || !IsInteger(parameter.type)) continue;
    if (args[i].type_code() == kFarcallLargeInt) continue;  // No size is so large.
    FARCALL_RETURN_IF_ERROR(matcher.BindDimension(parameter.name, args[i].value().v_int64,
                                                  {index, &parameter.type, args[i]}));
  }
  FARCALL_ASSIGN_OR_RETURN(Bindings bindings, FinishWithRelations(signature, matcher));
  bindings.not_returned = std::move(not_returned);
  return bindings;
}

absl::StatusOr<Bindings> CheckDimensions(const Signature& signature, Bindings bindings) {
  Matcher matcher(&signature, std::move(bindings));
  return FinishWithRelations(signature, matcher);
}

absl::Status CheckValue(const Type& type, ArgValue value, const Bindings& bindings) {
  Matcher matcher(nullptr, bindings);
  FARCALL_RETURN_IF_ERROR(matcher.Match(0, type, value));
  return matcher.Finish().status();
}

std::optional<RetValue> Coerce(const Type& type, ArgValue value, const Bindings& bindings) {
  return Coercer(bindings).Visit(type, value);
}

bool IsRemotePointer(ArgValue value) {
  return value.type_code() == kFarcallObject &&
         std::string_view(value.value().v_object->type_key) == kPointerTypeKey;
}

std::pair<int64_t, int64_t> RangeOf(DLDataType integer) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  if (integer.code == kDLUInt) return {0, integer.bits == 64 ? kMax : kMax >> (63 - integer.bits)};
  const int64_t max = kMax >> (64 - integer.bits);
  return {-max - 1, max};
}

}  // namespace farcall::types
