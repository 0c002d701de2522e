#include "common/types/matcher.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "common/types/check.h"
#include "common/types/print.h"
#include "farcall/module.h"

namespace farcall::types {
namespace {

// How much of a caller's string an error repeats.
constexpr size_t kMaxQuoted = 64;

template <typename T>
bool Reads(ArgValue value) {
  return internal::Convert<T>::Read(value).has_value();
}

bool Fits(DLDataType dtype, ArgValue value) {
  if (!IsScalar(dtype)) return false;
  if (dtype.code == internal::kBool) return Reads<bool>(value);
  if (dtype.code == kDLComplex) return Reads<Complex>(value);
  if (!IsInteger(dtype)) return Reads<double>(value);
  if (value.type_code() == kFarcallLargeInt) return dtype.code == kDLUInt && dtype.bits == 64;
  const auto [min, max] = RangeOf(dtype);
  return Reads<int64_t>(value) && min <= value.value().v_int64 && value.value().v_int64 <= max;
}

const DLTensor& TensorOf(ArgValue value) { return value.ptr<FarcallTensor>()->tensor; }

std::span<const RetValue> ItemsOf(ArgValue value) {
  return internal::Items(*value.ptr<FarcallList>());
}

std::string Quote(ArgValue value) {
  if (const auto number = value.TryAsInt()) return Cat(*number);
  if (value.type_code() == kFarcallLargeInt) return Cat(value.As<uint64_t>());
  return Cat("'", absl::CHexEscape(Cat(value.As<std::string_view>().substr(0, kMaxQuoted))), "'");
}

std::string Choices(const TypeVariable& variable) {
  std::string text;
  for (const DLDataType dtype : variable.constraint) {
    text += Cat(text.empty() ? "" : " or ", internal::ShortName(dtype));
  }
  return Cat(variable.name, " is ", text.empty() ? "a dtype" : text);
}

}  // namespace

absl::Status Matcher::VisitPrimitive(const PrimitiveType& type, const Site& site) {
  if (!IsScalar(type.dtype)) {
    const DLDataType lane = {type.dtype.code, type.dtype.bits, 1};
    const auto fits = [lane](const RetValue& item) { return Fits(lane, item); };
    if (site.value.IsObjectRef<List>() && ItemsOf(site.value).size() == type.dtype.lanes &&
        std::ranges::all_of(ItemsOf(site.value), fits)) {
      return absl::OkStatus();
    }
    return Mismatch(site, Cat("pass a list of ", type.dtype.lanes, " ", internal::ShortName(lane)));
  }
  if (Fits(type.dtype, site.value)) return absl::OkStatus();
  if (site.value.type_code() != kFarcallInt && site.value.type_code() != kFarcallLargeInt) {
    return Mismatch(site);
  }
  return Mismatch(site, Cat(Quote(site.value), " is out of range"));
}

absl::Status Matcher::VisitTensor(const TensorType& type, const Site& site) {
  if (!type.shape) return Require(Reads<Tensor>(site.value), site);
  if (!site.value.IsObjectRef<Tensor>()) return Mismatch(site);
  const DLTensor& tensor = TensorOf(site.value);
  if (std::cmp_not_equal(tensor.ndim, type.shape->size())) return Mismatch(site);
  if (const auto* primitive = type.element.As<PrimitiveType>()) {
    FARCALL_RETURN_IF_ERROR(Require(internal::Same(primitive->dtype, tensor.dtype), site));
  } else if (const auto* variable = type.element.As<TypeVariable>()) {
    FARCALL_RETURN_IF_ERROR(BindDataType(*variable, tensor.dtype, site));
  }
  Site at = site;
  for (const Expr& size : *type.shape) {
    const int64_t actual = tensor.shape[++at.axis];
    if (!size) continue;
    if (size->kind == ExprKind::kConstant) {
      FARCALL_RETURN_IF_ERROR(Require(size->value == actual, at));
    } else if (size->kind == ExprKind::kVariable) {
      FARCALL_RETURN_IF_ERROR(BindDimension(size->name, actual, at));
    } else {
      sizes_.push_back({&size, at});
    }
  }
  return absl::OkStatus();
}

absl::Status Matcher::VisitTuple(const TupleType& type, const Site& site) {
  if (!type.names.empty()) return VisitStruct(type, site);
  if (!site.value.IsObjectRef<List>()) return Mismatch(site);
  const std::span<const RetValue> items = ItemsOf(site.value);
  if (items.size() != type.fields.size())
    return Mismatch(site, Cat("its length is ", items.size()));
  for (size_t i = 0; i < items.size(); ++i) {
    FARCALL_RETURN_IF_ERROR(VisitPart(type.fields[i], site, items[i]));
  }
  return absl::OkStatus();
}

// As in C, a field may be left out. A prototype may know of fields that the signature does not.
absl::Status Matcher::VisitStruct(const TupleType& type, const Site& site) {
  if (!site.value.IsObjectRef<Map>()) return Mismatch(site);
  const Map map = site.value.As<Map>();
  for (size_t i = 0; i < type.fields.size(); ++i) {
    const RetValue* field = map.find(type.names[i]);
    if (field != nullptr) FARCALL_RETURN_IF_ERROR(VisitPart(type.fields[i], site, *field));
  }
  return absl::OkStatus();
}

// The function checks its own arguments when it is called.
absl::Status Matcher::VisitFunction(const FunctionType&, const Site& site) {
  return Require(Reads<PackedFunc>(site.value), site);
}

// What a T* is given is checked as it is turned into a C pointer.
absl::Status Matcher::VisitPointer(const PointerType& type, const Site& site) {
  return Require(type.target || Reads<void*>(site.value) || site.value.IsObjectRef<Tensor>() ||
                     IsRemotePointer(site.value),
                 site);
}

absl::Status Matcher::VisitReference(const ReferenceType& type, const Site& site) {
  if (site.value.is_null() && type.target.As<TensorType>()) return Mismatch(site);
  return Visit(type.target, site);
}

// A number fits many dtypes, so the tensors get to choose first.
absl::Status Matcher::VisitVariable(const TypeVariable& type, const Site& site) {
  scalars_.push_back({&type, site});
  return absl::OkStatus();
}

absl::Status Matcher::VisitIncomplete(const IncompleteType&, const Site&) {
  return absl::OkStatus();
}

absl::Status Matcher::VisitNamed(const NamedType& type, const Site& site) {
  const ArgValue value = site.value;
  switch (type.name) {
    case NamedType::Name::kString:
      return Require(Reads<Bytes>(value) || value.type_code() == kFarcallDataType, site);
    case NamedType::Name::kBytes:
      return Require(Reads<Bytes>(value), site);
    case NamedType::Name::kDataType:
      if (Reads<DLDataType>(value)) return absl::OkStatus();
      return Mismatch(site,
                      value.type_code() == kFarcallString ? Quote(value) + " names none" : "");
    case NamedType::Name::kDevice:
      return Require(Reads<DLDevice>(value), site);
    case NamedType::Name::kFunction:
      return Require(Reads<PackedFunc>(value), site);
    case NamedType::Name::kModule:
      return Require(Reads<Module>(value), site);
    case NamedType::Name::kObject:
      return Require(Reads<ObjectRef>(value), site);
  }
  return Mismatch(site);
}

absl::Status Matcher::VisitApplied(const AppliedType& type, const Site& site) {
  if (type.name == AppliedType::Name::kOptional) {
    return site.value.is_null() ? absl::OkStatus() : Visit(type.argument, site);
  }
  const bool is_map = type.name == AppliedType::Name::kMap;
  // These are the names of farcall::List and farcall::Map, which may be empty references.
  if (type.argument.As<IncompleteType>()) {
    return Require(is_map ? Reads<Map>(site.value) : Reads<List>(site.value), site);
  }
  if (site.value.type_code() != (is_map ? kFarcallMap : kFarcallList)) return Mismatch(site);
  const std::span<const RetValue> items = ItemsOf(site.value);
  for (size_t i = is_map ? 1 : 0; i < items.size(); i += is_map ? 2 : 1) {
    FARCALL_RETURN_IF_ERROR(VisitPart(type.argument, site, items[i]));
  }
  return absl::OkStatus();
}

absl::Status Matcher::VisitEnum(const EnumType& type, const Site& site) {
  const auto number = site.value.TryAsInt();
  const auto name = internal::ReadBytes(site.value);
  if (number && type.Find(&EnumType::Case::value, *number)) return absl::OkStatus();
  if (name && type.Find(&EnumType::Case::name, *name)) return absl::OkStatus();
  std::string why = number || name ? Quote(site.value) + " is not one of" : "the cases are";
  for (const EnumType::Case& known : type.cases) {
    why += Cat(&known == type.cases.data() ? " " : ", ", known.name);
  }
  return Mismatch(site, why);
}

absl::Status Matcher::VisitPart(const Type& type, Site site, ArgValue part) {
  site.value = part;
  site.is_part = true;
  return Visit(type, site);
}

absl::Status Matcher::BindDimension(const std::string& name, int64_t value, const Site& site) {
  const auto [bound, is_new] = bindings_.dimensions.try_emplace(name, value);
  if (is_new) origins_.push_back({&name, false, site});
  return bound->second == value ? absl::OkStatus() : Mismatch(site, Explain(name, false));
}

absl::Status Matcher::BindDataType(const TypeVariable& variable, DLDataType dtype,
                                   const Site& site) {
  if (const auto bound = bindings_.dtypes.find(variable.name); bound != bindings_.dtypes.end()) {
    if (internal::Same(bound->second, dtype)) return absl::OkStatus();
    return Mismatch(site, Explain(variable.name, true));
  }
  if (!variable.Allows(dtype)) return Mismatch(site, Choices(variable));
  bindings_.dtypes.emplace(variable.name, dtype);
  origins_.push_back({&variable.name, true, site});
  return absl::OkStatus();
}

absl::StatusOr<bool> Matcher::SettleSize(const WaitingSize& waiting) {
  const auto& [size, site] = waiting;
  const int64_t actual = TensorOf(site.value).shape[site.axis];
  const std::vector<const ExprNode*> unknowns = Unknowns(*size, bindings_.dimensions);
  std::string why;
  if (unknowns.empty()) {
    const absl::StatusOr<int64_t> value = Evaluate(*size, bindings_.dimensions);
    if (value.ok() && *value == actual) return true;
    why = value.ok() ? Cat(Print(*size), " is ", *value) : Cat(value.status().message());
  } else if (!IsSolvable(*size, bindings_.dimensions)) {
    return false;
  } else if (const auto value = Solve(*size, actual, bindings_.dimensions)) {
    FARCALL_RETURN_IF_ERROR(BindDimension(unknowns[0]->name, *value, site));
    return true;
  } else {
    why = Cat("no size ", unknowns[0]->name, " makes ", Print(*size), " equal ", actual);
  }
  std::set<std::string> explained;
  for (const ExprNode* variable : Unknowns(*size)) {
    if (bindings_.dimensions.contains(variable->name) && explained.insert(variable->name).second) {
      why += "; " + Explain(variable->name, false);
    }
  }
  return Mismatch(site, why);
}

absl::Status Matcher::SettleDefinition(size_t index) {
  const Parameter& parameter = signature_->function().parameters[index];
  const Expr& expr = std::get<Expr>(parameter.fill);
  if (!Unknowns(expr, bindings_.dimensions).empty()) return absl::OkStatus();
  FARCALL_ASSIGN_OR_RETURN(const int64_t value, Evaluate(expr, bindings_.dimensions));
  const Site site{index, &parameter.type, ArgValue(FarcallInt(value))};
  if (BindDimension(parameter.name, value, site).ok()) return absl::OkStatus();
  return BadArgument("the signature sets ", parameter.name, " to ", value, ", but ",
                     Explain(parameter.name, false));
}

absl::Status Matcher::SettleScalar(const WaitingScalar& waiting) {
  const auto& [variable, site] = waiting;
  if (const auto bound = bindings_.dtypes.find(variable->name); bound != bindings_.dtypes.end()) {
    if (Fits(bound->second, site.value)) return absl::OkStatus();
    return Mismatch(site, Explain(variable->name, true));
  }
  std::vector<DLDataType> choices = variable->constraint;
  if (choices.empty()) choices = {DataTypeOf<int64_t>(), DataTypeOf<double>()};
  // The first choice that suits every number of this type, so that (1, 2.5) is not taken for ints.
  for (const DLDataType dtype : choices) {
    const auto suits = [&](const WaitingScalar& other) {
      return other.variable->name != waiting.variable->name || Fits(dtype, other.site.value);
    };
    if (std::ranges::all_of(scalars_, suits)) return BindDataType(*variable, dtype, site);
  }
  // None does. Blame the first number that does not fit beside this one.
  for (const DLDataType dtype : choices) {
    if (Fits(dtype, site.value)) return BindDataType(*variable, dtype, site);
  }
  return Mismatch(site, Choices(*variable));
}

absl::StatusOr<Bindings> Matcher::Finish() {
  for (const WaitingScalar& waiting : scalars_) FARCALL_RETURN_IF_ERROR(SettleScalar(waiting));
  // Each thing settled may bind a name that another waits for. What is left at the end depends on
  // an argument that was null or empty, so there is nothing to hold it to.
  for (size_t bound = -1; std::exchange(bound, origins_.size()) != origins_.size();) {
    if (signature_ != nullptr) {
      for (const size_t parameter : signature_->plan().definitions) {
        FARCALL_RETURN_IF_ERROR(SettleDefinition(parameter));
      }
    }
    for (const WaitingSize& waiting : std::exchange(sizes_, {})) {
      FARCALL_ASSIGN_OR_RETURN(const bool settled, SettleSize(waiting));
      if (!settled) sizes_.push_back(waiting);
    }
  }
  return std::move(bindings_);
}

absl::Status Matcher::Mismatch(const Site& site, std::string_view why) const {
  return BadArgument(signature_ == nullptr ? "" : signature_->Describe(site.parameter) + " ",
                     "must be ", Print(*site.declared), site.is_part ? ", but holds " : ", but is ",
                     site.value.TypeName(), why.empty() ? "" : ": ", why);
}

std::string Matcher::Explain(const std::string& name, bool is_dtype) const {
  std::string text = Cat(name, " is ",
                         is_dtype ? internal::ShortName(bindings_.dtypes.at(name))
                                  : Cat(bindings_.dimensions.at(name)));
  for (const Origin& origin : origins_) {
    if (signature_ == nullptr || *origin.name != name || origin.is_dtype != is_dtype) continue;
    const int axis = origin.site.axis;
    text += Cat(", from ", axis == Site::kNoAxis ? "" : Cat("axis ", axis, " of "),
                signature_->Describe(origin.site.parameter));
  }
  return text;
}

}  // namespace farcall::types
