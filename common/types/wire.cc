// Each enumeration of type.proto lists its cases in the order of ours, after one for "unspecified".
#include "common/types/wire.h"

#include <set>

#include "common/types/print.h"
#include "common/types/structural.h"
#include "common/types/type_functor.h"
#include "farcall/v1/type.pb.h"

namespace farcall::types {
namespace {

template <typename To, typename From>
To Shifted(From from, int by) {
  return static_cast<To>(static_cast<int>(from) + by);
}

void EncodeDataType(DLDataType dtype, v1::DataType* message) {
  message->set_code(dtype.code);
  message->set_bits(dtype.bits);
  message->set_lanes(dtype.lanes);
}

void EncodeExpr(const Expr& expr, v1::Expr* message) {
  if (!expr) return;
  message->set_kind(Shifted<v1::Expr::Kind>(expr->kind, 1));
  message->set_value(expr->value);
  message->set_name(expr->name);
  if (!expr->a) return;
  EncodeExpr(expr->a, message->mutable_a());
  EncodeExpr(expr->b, message->mutable_b());
}

void EncodeEnd(const Range::End& end, v1::Signature::Range::End* message) {
  message->set_is_open(end.is_open);
  if (const auto* expr = std::get_if<Expr>(&end.value)) {
    EncodeExpr(*expr, message->mutable_integer());
  } else {
    message->set_real(std::get<double>(end.value));
  }
}

class Encoder : public TypeFunctor<void(const Type&, v1::Type*)> {
 public:
  explicit Encoder(v1::Signature& whole) : whole_(whole) {}

  void AddParameter(const Parameter& parameter, bool passed) {
    v1::Signature::Parameter* message = whole_.add_parameters();
    message->set_name(parameter.name);
    message->set_passed(passed);
    message->set_local(parameter.is_local);
    Visit(parameter.type, message->mutable_type());
    if (parameter.range) {
      EncodeEnd(parameter.range->low, message->mutable_range()->mutable_low());
      EncodeEnd(parameter.range->high, message->mutable_range()->mutable_high());
    }
    if (const auto* expr = std::get_if<Expr>(&parameter.fill)) {
      EncodeExpr(*expr, message->mutable_integer());
    } else if (const auto* number = std::get_if<double>(&parameter.fill)) {
      message->set_real(*number);
    } else if (parameter.has_fill()) {
      message->set_is_null(true);
    }
  }

 private:
  void VisitPrimitive(const PrimitiveType& type, v1::Type* message) override {
    EncodeDataType(type.dtype, message->mutable_primitive());
  }

  void VisitTensor(const TensorType& type, v1::Type* message) override {
    EncodeTensor(type, message->mutable_tensor());
  }

  void VisitTuple(const TupleType& type, v1::Type* message) override {
    v1::Type::Tuple* tuple = message->mutable_tuple();
    for (const Type& field : type.fields) Visit(field, tuple->add_fields());
    tuple->mutable_names()->Add(type.names.begin(), type.names.end());
  }

  void VisitFunction(const FunctionType& type, v1::Type* message) override {
    v1::Type::Function* function = message->mutable_function();
    for (const Parameter& each : type.parameters) Visit(each.type, function->add_parameters());
    if (type.result) Visit(type.result, function->mutable_result());
  }

  void VisitPointer(const PointerType& type, v1::Type* message) override {
    if (type.target) return Visit(type.target, message->mutable_pointer_to());
    message->set_named(v1::Type::PTR);
  }

  void VisitReference(const ReferenceType& type, v1::Type* message) override {
    const bool is_out = type.mode == ReferenceType::Mode::kOut;
    if (!type.target.As<TensorType>()) {
      return Visit(type.target,
                   is_out ? message->mutable_out_value() : message->mutable_inout_value());
    }
    EncodeTensor(*type.target.As<TensorType>(),
                 is_out ? message->mutable_out() : message->mutable_inout());
  }

  void VisitVariable(const TypeVariable& type, v1::Type* message) override {
    message->set_variable(type.name);
  }

  void VisitRelation(const RelationType& type, v1::Type*) override {
    v1::Signature::Relation* relation = whole_.add_relations();
    relation->set_comparison(Shifted<v1::Signature::Relation::Comparison>(type.comparison, 1));
    EncodeExpr(type.a, relation->mutable_a());
    EncodeExpr(type.b, relation->mutable_b());
  }

  void VisitIncomplete(const IncompleteType&, v1::Type* message) override {
    message->set_named(v1::Type::ANY);
  }

  void VisitNamed(const NamedType& type, v1::Type* message) override {
    message->set_named(Shifted<v1::Type::Name>(type.name, 1));
  }

  void VisitApplied(const AppliedType& type, v1::Type* message) override {
    Visit(type.argument, type.name == AppliedType::Name::kList  ? message->mutable_list_of()
                         : type.name == AppliedType::Name::kMap ? message->mutable_map_of()
                                                                : message->mutable_optional_of());
  }

  void VisitEnum(const EnumType& type, v1::Type* message) override {
    message->set_enumeration(type.name);
    if (!declared_.insert(type.name).second) return;
    v1::Signature::Enumeration* declaration = whole_.add_enumerations();
    declaration->set_name(type.name);
    for (const EnumType::Case& known : type.cases) {
      v1::Signature::Enumeration::Case* added = declaration->add_cases();
      added->set_name(known.name);
      added->set_value(known.value);
    }
  }

  void EncodeTensor(const TensorType& type, v1::Type::Tensor* message) {
    Visit(type.element, message->mutable_element());
    if (!type.shape) return message->set_any_shape(true);
    for (const Expr& size : *type.shape) EncodeExpr(size, message->add_shape());
  }

  v1::Signature& whole_;
  std::set<std::string> declared_;
};

[[noreturn]] void Refuse(std::string_view why) {
  throw Error(ErrorKind::kBadArgument, Cat("bad signature: ", why));
}

DLDataType DecodeDataType(const v1::DataType& message) {
  if (message.code() > UINT8_MAX || message.bits() > UINT8_MAX || message.lanes() > UINT16_MAX) {
    Refuse("a dtype is unknown");
  }
  return {static_cast<uint8_t>(message.code()), static_cast<uint8_t>(message.bits()),
          static_cast<uint16_t>(std::max(message.lanes(), 1U))};
}

Expr DecodeExpr(const v1::Expr& message) {
  if (message.kind() == v1::Expr::CONSTANT) return Constant(message.value());
  if (message.kind() == v1::Expr::VARIABLE) return Variable(message.name());
  if (message.kind() < v1::Expr::ADD || message.kind() > v1::Expr::MAX) {
    Refuse("an expression is missing, or of an unknown kind");
  }
  return ValueOrThrow(Binary(Shifted<ExprKind>(message.kind(), -1), DecodeExpr(message.a()),
                             DecodeExpr(message.b())));
}

Range::End DecodeEnd(const v1::Signature::Range::End& message) {
  if (message.has_real()) return {message.real(), message.is_open()};
  return {DecodeExpr(message.integer()), message.is_open()};
}

// Failure is thrown, which keeps the recursion plain.
class Decoder {
 public:
  FunctionType Whole(const v1::Signature& message) {
    FunctionType function;
    for (const auto& declaration : message.enumerations()) {
      EnumType type{declaration.name(), {}};
      for (const auto& known : declaration.cases())
        type.cases.push_back({known.name(), known.value()});
      declared_[type.name] = type;
    }
    for (const auto& declaration : message.variables()) {
      TypeVariable type{declaration.name(), {}};
      for (const auto& dtype : declaration.constraint()) {
        type.constraint.push_back(DecodeDataType(dtype));
      }
      declared_[type.name] = function.variables.emplace_back(type);
    }
    for (const auto& parameter : message.parameters()) {
      function.parameters.push_back({parameter.name(), One(parameter.type()), FillOf(parameter)});
      function.parameters.back().is_local = parameter.local();
      if (!parameter.has_range()) continue;
      function.parameters.back().range =
          Range{DecodeEnd(parameter.range().low()), DecodeEnd(parameter.range().high())};
    }
    if (message.has_result()) function.result = One(message.result());
    for (const auto& relation : message.relations()) {
      if (relation.comparison() < relation.EQUAL ||
          relation.comparison() > relation.GREATER_EQUAL) {
        Refuse("a comparison is unknown");
      }
      function.relations.emplace_back(
          RelationType{Shifted<RelationType::Comparison>(relation.comparison(), -1),
                       DecodeExpr(relation.a()), DecodeExpr(relation.b())});
    }
    return function;
  }

 private:
  static Fill FillOf(const v1::Signature::Parameter& parameter) {
    if (parameter.has_integer()) return DecodeExpr(parameter.integer());
    if (parameter.has_real()) return parameter.real();
    return parameter.is_null() ? Fill(std::in_place_type<std::nullptr_t>) : Fill();
  }

  Type One(const v1::Type& message) {
    switch (message.kind_case()) {
      case v1::Type::kPrimitive:
        return PrimitiveType{DecodeDataType(message.primitive())};
      case v1::Type::kNamed:
        return Named(message.named());
      case v1::Type::kTensor:
        return Tensor(message.tensor());
      case v1::Type::kTuple:
        return Tuple(message.tuple());
      case v1::Type::kFunction:
        return Function(message.function());
      case v1::Type::kOut:
        return ReferenceType{ReferenceType::Mode::kOut, Tensor(message.out())};
      case v1::Type::kInout:
        return ReferenceType{ReferenceType::Mode::kInOut, Tensor(message.inout())};
      case v1::Type::kOutValue:
        return ReferenceType{ReferenceType::Mode::kOut, One(message.out_value())};
      case v1::Type::kInoutValue:
        return ReferenceType{ReferenceType::Mode::kInOut, One(message.inout_value())};
      case v1::Type::kPointerTo:
        return PointerType{One(message.pointer_to())};
      case v1::Type::kVariable:
        return Declared(message.variable());
      case v1::Type::kEnumeration:
        return Declared(message.enumeration());
      case v1::Type::kListOf:
        return AppliedType{AppliedType::Name::kList, One(message.list_of())};
      case v1::Type::kMapOf:
        return AppliedType{AppliedType::Name::kMap, One(message.map_of())};
      case v1::Type::kOptionalOf:
        return AppliedType{AppliedType::Name::kOptional, One(message.optional_of())};
      default:
        Refuse("a type is missing, or of an unknown kind");
    }
  }

  static Type Named(v1::Type::Name name) {
    if (name == v1::Type::PTR) return PointerType{};
    if (name == v1::Type::ANY) return IncompleteType{};
    if (name < v1::Type::STR || name > v1::Type::OBJECT) Refuse("a named type is unknown");
    return NamedType{Shifted<NamedType::Name>(name, -1)};
  }

  Type Tensor(const v1::Type::Tensor& message) {
    TensorType type{One(message.element()), std::nullopt};
    if (message.any_shape()) return type;
    std::vector<Expr>& shape = type.shape.emplace();
    for (const v1::Expr& size : message.shape()) {
      shape.push_back(size.kind() == v1::Expr::KIND_UNSPECIFIED ? nullptr : DecodeExpr(size));
    }
    return type;
  }

  Type Tuple(const v1::Type::Tuple& message) {
    TupleType type;
    for (const v1::Type& field : message.fields()) type.fields.push_back(One(field));
    type.names = {message.names().begin(), message.names().end()};
    if (!type.names.empty() && type.names.size() != type.fields.size()) {
      Refuse("a struct needs one name for each field");
    }
    return type;
  }

  Type Function(const v1::Type::Function& message) {
    FunctionType type;
    for (const v1::Type& each : message.parameters())
      type.parameters.push_back({.type = One(each)});
    if (message.has_result()) type.result = One(message.result());
    return type;
  }

  Type Declared(const std::string& name) const {
    if (!declared_.contains(name)) Refuse("a type is used but not declared");
    return declared_.at(name);
  }

  std::map<std::string, Type> declared_;
};

}  // namespace

void Encode(const Signature& signature, v1::Signature* message) {
  const FunctionType& function = signature.function();
  for (const Type& type : function.variables) {
    v1::Signature::Variable* variable = message->add_variables();
    variable->set_name(type.As<TypeVariable>()->name);
    for (const DLDataType dtype : type.As<TypeVariable>()->constraint) {
      EncodeDataType(dtype, variable->add_constraint());
    }
  }
  Encoder encoder(*message);
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    encoder.AddParameter(function.parameters[i],
                         signature.plan().sources[i] == Plan::Source::kCaller);
  }
  if (function.result) encoder.Visit(function.result, message->mutable_result());
  for (const Type& relation : function.relations) encoder.Visit(relation, nullptr);
}

// The parser knows every rule about names and about what may stand where, so the tree is put to it.
absl::StatusOr<Signature> Decode(const v1::Signature& message) {
  FARCALL_ASSIGN_OR_RETURN(const Type tree, Catch([&] { return Type(Decoder().Whole(message)); }));
  FARCALL_ASSIGN_OR_RETURN(Signature signature,
                           Signature::Parse(PrintSignature(*tree.As<FunctionType>())));
  if (StructuralEqual()(tree, signature.type())) return signature;
  return BadArgument("bad signature: no text has this tree");
}

}  // namespace farcall::types
