#include "common/types/substitute.h"

#include "common/types/print.h"
#include "common/types/type_functor.h"

namespace farcall::types {
namespace {

absl::Status NegativeSize(const Expr& size, int64_t value, const Dimensions& values) {
  return BadArgument("the size ", Print(size), " is ", value, ", since ",
                     PrintValues({size}, values));
}

// Each case is given the type that it came from, to return if there is nothing to replace.
class Substituter : public TypeFunctor<absl::StatusOr<Type>(const Type&, const Type&)> {
 public:
  explicit Substituter(const Bindings& bindings) : bindings_(bindings) {}

  absl::Status Replace(Type& type) {
    if (!type) return absl::OkStatus();
    FARCALL_ASSIGN_OR_RETURN(type, Visit(type, type));
    return absl::OkStatus();
  }

 private:
  absl::Status Replace(Expr& expr) {
    FARCALL_ASSIGN_OR_RETURN(expr, Substitute(expr, bindings_.dimensions));
    return absl::OkStatus();
  }

  absl::StatusOr<Type> VisitTensor(const TensorType& type, const Type& same) override {
    if (!type.shape) return same;
    Type element = type.element;
    FARCALL_RETURN_IF_ERROR(Replace(element));
    std::vector<Expr> shape;
    for (const Expr& size : *type.shape) {
      Expr& made = shape.emplace_back(size);
      if (!made) continue;
      FARCALL_RETURN_IF_ERROR(Replace(made));
      if (made->value < 0) return NegativeSize(size, made->value, bindings_.dimensions);
    }
    return Type(TensorType{std::move(element), std::move(shape)});
  }

  absl::StatusOr<Type> VisitTuple(const TupleType& type, const Type&) override {
    TupleType made = type;
    for (Type& field : made.fields) FARCALL_RETURN_IF_ERROR(Replace(field));
    return Type(std::move(made));
  }

  absl::StatusOr<Type> VisitFunction(const FunctionType& type, const Type&) override {
    FunctionType made = type;
    std::erase_if(made.variables, [this](const Type& variable) {
      return bindings_.dtypes.contains(variable.As<TypeVariable>()->name);
    });
    for (Parameter& parameter : made.parameters) {
      FARCALL_RETURN_IF_ERROR(Replace(parameter.type));
      if (auto* expr = std::get_if<Expr>(&parameter.fill)) FARCALL_RETURN_IF_ERROR(Replace(*expr));
      if (!parameter.range) continue;
      for (Range::End* end : {&parameter.range->low, &parameter.range->high}) {
        if (auto* expr = std::get_if<Expr>(&end->value)) FARCALL_RETURN_IF_ERROR(Replace(*expr));
      }
    }
    FARCALL_RETURN_IF_ERROR(Replace(made.result));
    for (Type& relation : made.relations) FARCALL_RETURN_IF_ERROR(Replace(relation));
    return Type(std::move(made));
  }

  absl::StatusOr<Type> VisitReference(const ReferenceType& type, const Type&) override {
    ReferenceType made = type;
    FARCALL_RETURN_IF_ERROR(Replace(made.target));
    return Type(std::move(made));
  }

  absl::StatusOr<Type> VisitVariable(const TypeVariable& type, const Type& same) override {
    const auto found = bindings_.dtypes.find(type.name);
    return found == bindings_.dtypes.end() ? same : PrimitiveType{found->second};
  }

  absl::StatusOr<Type> VisitRelation(const RelationType& type, const Type&) override {
    RelationType made = type;
    FARCALL_RETURN_IF_ERROR(Replace(made.a));
    FARCALL_RETURN_IF_ERROR(Replace(made.b));
    return Type(std::move(made));
  }

  absl::StatusOr<Type> VisitApplied(const AppliedType& type, const Type&) override {
    AppliedType made = type;
    FARCALL_RETURN_IF_ERROR(Replace(made.argument));
    return Type(std::move(made));
  }

  absl::StatusOr<Type> VisitDefault(std::string_view, const Type& same) override { return same; }

  const Bindings& bindings_;
};

}  // namespace

absl::StatusOr<Type> Substitute(const Type& type, const Bindings& bindings) {
  Type made = type;
  FARCALL_RETURN_IF_ERROR(Substituter(bindings).Replace(made));
  return made;
}

// Evaluates the sizes in place of substituting them, since each call with an output comes here.
absl::StatusOr<RetValue> FilledValue(const Parameter& parameter, const Bindings& bindings) {
  if (const auto* number = std::get_if<double>(&parameter.fill)) return RetValue(*number);
  if (std::holds_alternative<std::nullptr_t>(parameter.fill)) return RetValue();
  const Expr expr =
      parameter.has_fill() ? std::get<Expr>(parameter.fill) : Variable(parameter.name);
  FARCALL_ASSIGN_OR_RETURN(const int64_t size, Evaluate(expr, bindings.dimensions));
  return RetValue(size);
}

absl::StatusOr<TensorLayout> LayoutOf(const TensorType& type, const Bindings& bindings) {
  FARCALL_ASSIGN_OR_RETURN(const Type element, Substitute(type.element, bindings));
  if (!type.shape || !element.As<PrimitiveType>()) {
    return BadArgument("the type ", Print(type), " leaves the dtype open");
  }
  TensorLayout layout{element.As<PrimitiveType>()->dtype, {}};
  layout.shape.reserve(type.shape->size());
  for (const Expr& size : *type.shape) {
    if (!size) return BadArgument("the type ", Print(type), " leaves a size open");
    FARCALL_ASSIGN_OR_RETURN(const int64_t value, Evaluate(size, bindings.dimensions));
    if (value < 0) return NegativeSize(size, value, bindings.dimensions);
    layout.shape.push_back(value);
  }
  FARCALL_RETURN_IF_ERROR(Catch([&] { internal::CheckedByteSize(layout.shape, layout.dtype); }));
  return layout;
}

}  // namespace farcall::types
