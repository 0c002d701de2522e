#include "common/types/generate.h"

#include <algorithm>
#include <set>

#include "common/types/check.h"
#include "common/types/print.h"
#include "common/types/type_functor.h"

namespace farcall::types {
namespace {

using Recipe = decltype(Input::recipe);

// Its extra argument is the parameter's name.
class Generator : public TypeFunctor<absl::StatusOr<Recipe>(const Type&, const std::string&)> {
 public:
  explicit Generator(const Bindings& bindings) : bindings_(bindings) {}

 private:
  absl::StatusOr<Recipe> VisitPrimitive(const PrimitiveType& type,
                                        const std::string& name) override {
    if (bindings_.dimensions.contains(name)) return Recipe(bindings_.dimensions.at(name));
    // An integer is likely to be a count, and a guess would decide how much work is timed.
    if (IsInteger(type.dtype) || !IsScalar(type.dtype)) return Recipe();
    return type.dtype.code == internal::kBool ? Default(false) : Default(1.0);
  }

  absl::StatusOr<Recipe> VisitTensor(const TensorType& type, const std::string&) override {
    if (!type.is_complete()) return Recipe();
    FARCALL_ASSIGN_OR_RETURN(TensorLayout layout, LayoutOf(type, bindings_));
    return Recipe(std::move(layout));
  }

  absl::StatusOr<Recipe> VisitReference(const ReferenceType& type,
                                        const std::string& name) override {
    return Visit(type.target, name);
  }

  absl::StatusOr<Recipe> VisitVariable(const TypeVariable& type, const std::string& name) override {
    if (!bindings_.dtypes.contains(type.name)) return Recipe();
    return VisitPrimitive({bindings_.dtypes.at(type.name)}, name);
  }

  absl::StatusOr<Recipe> VisitApplied(const AppliedType& type, const std::string& name) override {
    if (type.name != AppliedType::Name::kOptional) return Recipe();
    FARCALL_ASSIGN_OR_RETURN(Recipe recipe, Visit(type.argument, name));
    return std::holds_alternative<Input::Open>(recipe) ? Default(nullptr) : recipe;
  }

  absl::StatusOr<Recipe> VisitEnum(const EnumType& type, const std::string&) override {
    return Default(type.cases[0].name);
  }

  absl::StatusOr<Recipe> VisitDefault(std::string_view, const std::string&) override {
    return Recipe();
  }

  static Recipe Default(RetValue value) { return Input::Default{std::move(value)}; }

  const Bindings& bindings_;
};

Output OutputOf(std::string name, const Type& type, const Bindings& bindings) {
  const auto* tensor = type.As<TensorType>();
  if (tensor == nullptr) return {std::move(name)};
  const absl::StatusOr<TensorLayout> layout = LayoutOf(*tensor, bindings);
  return {std::move(name), true, layout.ok() ? std::optional(*layout) : std::nullopt};
}

}  // namespace

absl::StatusOr<Bindings> CompleteBindings(const Signature& signature, Bindings given) {
  for (const Type& type : signature.function().variables) {
    const TypeVariable& variable = *type.As<TypeVariable>();
    const DLDataType first =
        variable.constraint.empty() ? DataTypeOf<float>() : variable.constraint[0];
    const DLDataType dtype = given.dtypes.try_emplace(variable.name, first).first->second;
    if (!variable.Allows(dtype)) {
      return BadArgument("the signature requires ", PrintDeclaration(variable), ", but ",
                         variable.name, " is ", internal::ShortName(dtype));
    }
  }
  return CheckDimensions(signature, std::move(given));
}

absl::StatusOr<std::vector<Input>> DescribeInputs(const Signature& signature,
                                                  const Bindings& bindings) {
  std::vector<Input> inputs;
  for (const Plan::Argument& argument : signature.plan().arguments) {
    const Parameter& parameter = signature.function().parameters[argument.parameter];
    absl::StatusOr<Recipe> recipe = Generator(bindings).Visit(parameter.type, parameter.name);
    if (!recipe.ok()) return WithContext(recipe.status(), signature.Describe(argument.parameter));
    Input& input = inputs.emplace_back(Input{parameter.name, *std::move(recipe)});
    const auto* layout = std::get_if<TensorLayout>(&input.recipe);
    if (!parameter.range || layout == nullptr || std::ranges::count(layout->shape, 0) != 0)
      continue;
    const auto bounds = BoundsOf(*parameter.range, layout->dtype, bindings.dimensions);
    if (!bounds.ok()) return WithContext(bounds.status(), signature.Describe(argument.parameter));
    input.bounds = *bounds;
  }
  return inputs;
}

std::vector<Output> DescribeOutputs(const Signature& signature, const Bindings& bindings) {
  const FunctionType& function = signature.function();
  std::vector<Output> outputs;
  const auto* tuple = function.result.As<TupleType>();
  if (tuple != nullptr && signature.plan().returned.empty()) {
    for (const Type& field : tuple->fields) outputs.push_back(OutputOf("", field, bindings));
  } else if (function.result) {
    outputs.push_back(OutputOf("", function.result, bindings));
  }
  for (const size_t index : signature.plan().returned) {
    const Parameter& parameter = function.parameters[index];
    outputs.push_back(OutputOf(parameter.name, WithoutReference(parameter.type), bindings));
  }
  return outputs;
}

std::vector<std::string> DimensionNames(const Signature& signature) {
  std::set<std::string> names;
  Mentions mentions;
  for (size_t i = 0; i < signature.plan().arguments.size(); ++i) {
    const Parameter& parameter = signature.argument(i);
    mentions.Add(parameter.type);
    const bool is_number = parameter.type.As<PrimitiveType>() || parameter.type.As<TypeVariable>();
    if (is_number && !parameter.name.empty()) names.insert(parameter.name);
  }
  for (const Expr& size : mentions.sizes) {
    for (const ExprNode* variable : Unknowns(size)) names.insert(variable->name);
  }
  return {names.begin(), names.end()};
}

}  // namespace farcall::types
