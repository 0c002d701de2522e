#include "client/prototypes/fit.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/types/c_type.h"
#include "common/types/print.h"
#include "common/value/elements.h"

namespace farcall::prototypes {
namespace {

using types::Parameter;
using types::ReferenceType;
using types::Type;
using v1::CType;

// A signature has a limit on its length, so a larger struct is not spelled out.
constexpr size_t kLongestStructText = 1000;

bool IsIdentifier(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

Type ValueTypeFor(const CType& type) {
  if (type.kind() == CType::NUMBER) {
    // These take strings too.
    if (type.is_character() || type.enumerators_size() != 0) return types::IncompleteType{};
    return types::PrimitiveType{types::DataTypeOfNumber(type)};
  }
  types::TupleType fields;
  for (const CType::Member& member : type.members()) {
    if (!IsIdentifier(member.name()) || std::ranges::count(fields.names, member.name()) != 0)
      continue;
    fields.names.push_back(member.name());
    // An array takes a list, a tensor or a string, as a pointer does.
    const bool is_array = member.type().kind() == CType::ARRAY;
    fields.fields.push_back(
        is_array ? types::PointerType{ValueTypeFor(types::InnermostElement(member.type()))}
                 : ValueTypeFor(member.type()));
  }
  if (fields.names.empty() || types::Print(fields).size() > kLongestStructText)
    return types::IncompleteType{};
  return fields;
}

Type ParameterTypeFor(const CType& type) {
  Type made = ValueTypeFor(type);
  if (type.kind() == CType::POINTER)
    made = types::PointerType{ValueTypeFor(types::InnermostElement(type.target()))};
  if (!types::LeadsToWritable(type) || made.As<types::IncompleteType>()) return made;
  return ReferenceType{ReferenceType::Mode::kInOut, made};
}

Type ResultTypeFor(const CType& type) {
  if (type.kind() == CType::VOID) return {};
  if (type.kind() == CType::NUMBER) return types::PrimitiveType{types::DataTypeOfNumber(type)};
  if (type.kind() != CType::POINTER) return ValueTypeFor(type);
  if (type.is_reference() && type.target().kind() == CType::NUMBER)
    return ResultTypeFor(type.target());
  if (!type.target().is_character()) return types::PointerType{};
  return types::AppliedType{types::AppliedType::Name::kOptional,
                            types::NamedType{types::NamedType::Name::kString}};
}

types::FunctionType FunctionTypeFor(const v1::Prototype& prototype) {
  types::FunctionType function = {.result = ResultTypeFor(prototype.result())};
  for (const v1::Prototype::Parameter& parameter : prototype.parameters()) {
    const bool can_name =
        IsIdentifier(parameter.name()) &&
        std::ranges::count(function.parameters, parameter.name(), &Parameter::name) == 0;
    function.parameters.push_back(
        {can_name ? parameter.name() : "", ParameterTypeFor(parameter.type())});
  }
  return function;
}

// Signedness may differ, since each call checks that the number is in the range of both.
bool NumberFits(DLDataType declared, const CType& type) {
  if (type.kind() != CType::NUMBER || !types::IsScalar(declared)) return false;
  const DLDataType wanted = types::DataTypeOfNumber(type);
  if (!types::IsInteger(declared) || IsFloat(wanted)) return internal::Same(declared, wanted);
  return declared.bits == wanted.bits;
}

bool EnumerationFits(const types::EnumType& declared, const CType& type) {
  return NumberFits(DataTypeOf<int32_t>(), type) &&
         std::ranges::all_of(type.enumerators(), [&](const CType::Enumerator& known) {
           const auto* same = declared.Find(&types::EnumType::Case::name, known.name());
           return same == nullptr || same->value == static_cast<int32_t>(known.value());
         });
}

// `target` is what the pointer or the array holds.
bool TensorFits(const types::TensorType& declared, const CType& target) {
  size_t stars = 0;
  const CType* element = &target;
  for (; element->kind() == CType::POINTER; element = &element->target()) ++stars;
  if (stars != 0 && declared.shape && declared.shape->size() <= stars) return false;
  const auto* dtype = declared.element.As<types::PrimitiveType>();
  return dtype == nullptr ? declared.element.As<types::IncompleteType>() != nullptr
                          : types::HoldsElements(*element, dtype->dtype);
}

bool Fits(const Type& declared, const CType& type);

bool StructFits(const types::TupleType& declared, const CType& type) {
  if (type.kind() == CType::POINTER)
    return type.target().kind() == CType::STRUCT && StructFits(declared, type.target());
  for (size_t i = 0; i < declared.names.size(); ++i) {
    const auto member = std::ranges::find(type.members(), declared.names[i], &CType::Member::name);
    if (member == type.members().end() || !Fits(declared.fields[i], member->type())) return false;
  }
  return !declared.names.empty();
}

bool ReferenceFits(const Type& declared, const CType& type) {
  const auto& [mode, target] = *declared.As<ReferenceType>();
  if (type.kind() != CType::POINTER)
    return mode == ReferenceType::Mode::kInOut && type.kind() == CType::STRUCT &&
           Fits(target, type);
  const CType* data = &types::InnermostElement(type.target());
  while (target.As<types::TensorType>() && data->kind() == CType::POINTER) data = &data->target();
  if (mode == ReferenceType::Mode::kOut && data->is_const()) return false;
  return Fits(target, types::IsValueByPointer(declared) ? type.target() : type);
}

bool Fits(const Type& declared, const CType& type) {
  if (declared.As<types::IncompleteType>()) return true;
  if (declared.As<ReferenceType>()) return ReferenceFits(declared, type);
  const CType& value = type.is_reference() ? type.target() : type;
  if (const auto* number = declared.As<types::PrimitiveType>())
    return NumberFits(number->dtype, value);
  if (const auto* enumeration = declared.As<types::EnumType>())
    return EnumerationFits(*enumeration, value);
  if (const auto* fields = declared.As<types::TupleType>()) return StructFits(*fields, type);
  if (type.kind() != CType::POINTER && type.kind() != CType::ARRAY) return false;

  const CType& target = type.target();
  const bool is_unknown = target.kind() == CType::VOID || target.kind() == CType::OPAQUE;
  if (const auto* tensor = declared.As<types::TensorType>()) return TensorFits(*tensor, target);
  if (const auto* pointer = declared.As<types::PointerType>()) {
    return !pointer->target || is_unknown || Fits(pointer->target, types::InnermostElement(target));
  }
  if (const auto* applied = declared.As<types::AppliedType>()) {
    if (applied->name == types::AppliedType::Name::kOptional) return Fits(applied->argument, type);
    return applied->name == types::AppliedType::Name::kList && !is_unknown &&
           Fits(applied->argument, target);
  }
  if (types::IsString(declared))
    return is_unknown || (target.kind() == CType::NUMBER && target.size() == 1);
  const auto* named = declared.As<types::NamedType>();
  return named != nullptr && named->name == types::NamedType::Name::kBytes &&
         target.kind() != CType::POINTER;
}

// A signature may leave the result out.
bool ResultFits(const Type& declared, const CType& type) {
  if (!declared) return true;
  if (type.kind() == CType::VOID) return false;
  if (type.kind() != CType::POINTER) return Fits(declared, type);
  if (declared.As<types::PrimitiveType>() || declared.As<types::EnumType>())
    return Fits(declared, type);
  return (declared.As<types::PointerType>() || types::IsString(declared)) && Fits(declared, type);
}

// Gives C the signature's type where its own cannot be described, but fits one register.
void TakeUnknownFrom(const Type& declared, CType& type) {
  const bool is_unknown = type.kind() == CType::OPAQUE && type.size() <= sizeof(uint64_t);
  const std::optional<CType> own = is_unknown ? types::CTypeOf(declared) : std::nullopt;
  if (own && own->size() == type.size()) type = *own;
  // `out n: i32` on a void* needs a type for its one value.
  const bool has_no_target = type.kind() == CType::POINTER && type.target().kind() == CType::VOID;
  if (!has_no_target || type.target().is_const() || !types::IsValueByPointer(declared)) return;
  type = types::CTypeOf(declared).value_or(type);
}

std::string ParameterText(const v1::Prototype::Parameter& parameter) {
  std::string text = parameter.type().spelling();
  if (parameter.name().empty()) return text;
  const size_t star = std::min(text.find("(*)"), text.find("(&)"));
  return star == std::string::npos ? Cat(text, " ", parameter.name())
                                   : text.insert(star + 2, parameter.name());
}

std::string ParameterText(const Parameter& parameter) {
  const std::string text = types::Print(types::FunctionType{.parameters = {parameter}});
  return text.substr(3, text.size() - 4);  // Between "fn(" and ")".
}

// Whether two of the signature's parameters have each other's names.
bool IsSwapped(const types::FunctionType& function, const v1::Prototype& prototype, int index) {
  const std::vector<Parameter>& declared = function.parameters;
  for (int other = 0; other < prototype.parameters_size(); ++other) {
    if (other != index && !declared[index].name.empty() && !declared[other].name.empty() &&
        declared[index].name == prototype.parameters(other).name() &&
        declared[other].name == prototype.parameters(index).name()) {
      return true;
    }
  }
  return false;
}

// Empty if nothing differs.
std::string FirstDifference(const types::FunctionType& function, const v1::Prototype& prototype) {
  const int count = prototype.parameters_size();
  if (std::cmp_not_equal(function.parameters.size(), count)) {
    return Cat("the signature has ", function.parameters.size(),
               function.parameters.size() == 1 ? " parameter" : " parameters",
               ", but the function has ", count);
  }
  for (int i = 0; i < count; ++i) {
    if (Fits(function.parameters[i].type, prototype.parameters(i).type()) &&
        !IsSwapped(function, prototype, i))
      continue;
    return Cat("the signature has '", ParameterText(function.parameters[i]),
               "' where the function has '", ParameterText(prototype.parameters(i)), "'");
  }
  if (ResultFits(function.result, prototype.result())) return "";
  return Cat("the signature returns ", types::Print(function.result), ", but the function returns ",
             prototype.result().spelling());
}

// The user's parameter with the least change that makes it fit. Its shape and its `=` are kept.
Parameter FittingParameter(Parameter parameter, const CType& type, const Parameter& derived) {
  if (Fits(parameter.type, type)) return parameter;
  const CType& element = types::InnermostElement(type.target());
  const auto* reference = parameter.type.As<ReferenceType>();
  const Type& given = types::WithoutReference(parameter.type);
  Type mended;
  if (const auto* tensor = given.As<types::TensorType>();
      tensor != nullptr && type.kind() == CType::POINTER) {
    mended = element.kind() == CType::NUMBER && tensor->shape
                 ? types::TensorType{ResultTypeFor(element), tensor->shape}
                 : given;
  } else if (given.As<types::PrimitiveType>() || given.As<types::EnumType>()) {
    const CType& number = reference != nullptr ? element : type;
    if (number.kind() == CType::NUMBER) mended = ResultTypeFor(number);
  }
  if (!mended) return derived;
  parameter.type =
      reference != nullptr && !element.is_const() ? ReferenceType{reference->mode, mended} : mended;
  return Fits(parameter.type, type) ? parameter : derived;
}

std::string FittingSignature(const types::FunctionType& given, const v1::Prototype& prototype) {
  types::FunctionType mended = FunctionTypeFor(prototype);
  const std::string derived = types::PrintSignature(mended);
  const bool by_place = given.parameters.size() == mended.parameters.size();
  for (int i = 0; i < prototype.parameters_size(); ++i) {
    Parameter& parameter = mended.parameters[i];
    auto own = std::ranges::find(given.parameters, parameter.name, &Parameter::name);
    if (parameter.name.empty() || own == given.parameters.end())
      own = by_place ? given.parameters.begin() + i : given.parameters.end();
    if (own != given.parameters.end())
      parameter = FittingParameter(*own, prototype.parameters(i).type(), parameter);
  }
  if (ResultFits(given.result, prototype.result())) mended.result = given.result;
  mended.relations = given.relations;
  const std::string text = types::PrintSignature(mended);
  const absl::StatusOr<types::Signature> parsed = types::Signature::Parse(text);
  return parsed.ok() && FirstDifference(parsed->function(), prototype).empty() ? text : derived;
}

}  // namespace

std::string PrototypeText(const std::string& name, const v1::Prototype& prototype) {
  std::vector<std::string> parameters;
  for (const v1::Prototype::Parameter& parameter : prototype.parameters())
    parameters.push_back(ParameterText(parameter));
  if (prototype.has_fixed_parameters()) {
    parameters.resize(prototype.fixed_parameters());
    parameters.emplace_back("...");
  }
  return Cat(prototype.result().spelling(), " ", name, "(", absl::StrJoin(parameters, ", "), ")");
}

std::string SignatureFor(const v1::Prototype& prototype) {
  return types::PrintSignature(FunctionTypeFor(prototype));
}

absl::StatusOr<v1::Prototype> Fit(const std::string& name, const types::Signature& signature,
                                  v1::Prototype prototype) {
  const types::FunctionType& function = signature.function();
  const std::string declared = PrototypeText(name, prototype);
  for (int i = 0; std::cmp_less(i, function.parameters.size()); ++i) {
    const Type& type = function.parameters[i].type;
    if (i < prototype.parameters_size()) {
      TakeUnknownFrom(type, *prototype.mutable_parameters(i)->mutable_type());
      continue;
    }
    std::optional<CType> extra =
        prototype.has_fixed_parameters() ? types::CTypeOf(type) : std::nullopt;
    if (!extra) break;
    // C widens what it passes for `...`.
    if (extra->kind() == CType::NUMBER && extra->size() < sizeof(double) &&
        IsFloat(types::DataTypeOfNumber(*extra)))
      extra = types::NumberType(DataTypeOf<double>());
    if (extra->kind() == CType::NUMBER && extra->size() < sizeof(int32_t))
      extra = types::NumberType(DataTypeOf<int32_t>());
    *prototype.add_parameters()->mutable_type() = *extra;
  }
  if (function.result) TakeUnknownFrom(function.result, *prototype.mutable_result());
  const std::string difference = FirstDifference(function, prototype);
  if (difference.empty()) return prototype;
  return BadArgument(name, ": ", difference, "\n  it is declared as: ", declared,
                     "\n  this signature fits: ", FittingSignature(function, prototype));
}

}  // namespace farcall::prototypes
