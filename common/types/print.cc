#include "common/types/print.h"

#include <charconv>
#include <iterator>
#include <set>

#include "common/types/type_functor.h"

namespace farcall::types {
namespace {

template <typename Items, typename PrintItem>
std::string Join(const Items& items, const char* separator, PrintItem print) {
  std::string text;
  for (const auto& item : items) text += Cat(&item == items.data() ? "" : separator, print(item));
  return text;
}

// The fewest digits that read back as the same number, and never as an integer.
std::string PrintFloat(double number) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), number).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string PrintFill(const Parameter& parameter) {
  if (const auto* number = std::get_if<double>(&parameter.fill)) return PrintFloat(*number);
  const auto* expr = std::get_if<Expr>(&parameter.fill);
  if (expr == nullptr) return "null";
  if (const auto* enumeration = parameter.type.As<EnumType>()) {
    const auto* found = enumeration->Find(&EnumType::Case::value, (*expr)->value);
    if (found != nullptr) return found->name;
  }
  return Print(*expr);
}

std::string PrintRange(const Range& range) {
  const auto print = [](const Range::End& end) {
    const auto* expr = std::get_if<Expr>(&end.value);
    return expr != nullptr ? Print(*expr) : PrintFloat(std::get<double>(end.value));
  };
  return Cat(range.low.is_open ? "(" : "[", print(range.low), ", ", print(range.high),
             range.high.is_open ? ")" : "]");
}

class Printer : public TypeFunctor<std::string(const Type&)> {
 public:
  std::string Whole(const FunctionType& function) {
    std::string text = Arrow(function);
    if (!function.variables.empty()) {
      const auto print = [](const Type& type) {
        return PrintDeclaration(*type.As<TypeVariable>());
      };
      text = Cat("<", Join(function.variables, ", ", print), ">", text);
    }
    if (!function.relations.empty()) text += Cat(" where ", List(function.relations));
    return declarations_ + text;
  }

 private:
  std::string VisitPrimitive(const PrimitiveType& type) override {
    return internal::ShortName(type.dtype);
  }

  std::string VisitTensor(const TensorType& type) override {
    if (!type.shape) return "tensor";
    const auto print = [](const Expr& size) { return size ? Print(size, /*spaced=*/false) : "?"; };
    return Cat(Visit(type.element), "[", Join(*type.shape, ",", print), "]");
  }

  std::string VisitTuple(const TupleType& type) override {
    if (type.names.empty())
      return Cat("(", List(type.fields), type.fields.size() == 1 ? ",)" : ")");
    const auto print = [&](const Type& field) {
      return Cat(type.names[&field - type.fields.data()], ": ", Visit(field));
    };
    return Cat("{", Join(type.fields, ", ", print), "}");
  }

  std::string VisitFunction(const FunctionType& type) override { return "fn" + Arrow(type); }
  std::string VisitPointer(const PointerType& type) override {
    return type.target ? Visit(type.target) + "*" : "ptr";
  }
  // The mode is written before the parameter's name.
  std::string VisitReference(const ReferenceType& type) override { return Visit(type.target); }
  std::string VisitVariable(const TypeVariable& type) override { return type.name; }

  std::string VisitRelation(const RelationType& type) override {
    return Cat(Print(type.a), " ", RelationType::kSymbols[static_cast<int>(type.comparison)], " ",
               Print(type.b));
  }

  std::string VisitIncomplete(const IncompleteType&) override { return "any"; }

  std::string VisitNamed(const NamedType& type) override {
    return std::string(NamedType::kNames[static_cast<int>(type.name)]);
  }

  std::string VisitApplied(const AppliedType& type) override {
    return Cat(AppliedType::kNames[static_cast<int>(type.name)], "[", Visit(type.argument), "]");
  }

  std::string VisitEnum(const EnumType& type) override {
    if (declared_.insert(type.name).second) {
      int64_t implied = 0;
      const auto print = [&implied](const EnumType::Case& known) {
        const bool follows = std::exchange(implied, int64_t{known.value} + 1) == known.value;
        return follows ? known.name : Cat(known.name, " = ", known.value);
      };
      declarations_ += Cat("enum ", type.name, " {", Join(type.cases, ", ", print), "}; ");
    }
    return type.name;
  }

  std::string List(const std::vector<Type>& types) {
    return Join(types, ", ", [this](const Type& type) { return Visit(type); });
  }

  std::string Arrow(const FunctionType& function) {
    const auto print = [this](const Parameter& parameter) {
      std::string text = parameter.is_local ? "local " : "";
      if (const auto* reference = parameter.type.As<ReferenceType>()) {
        text = reference->mode == ReferenceType::Mode::kOut ? "out " : "inout ";
      }
      if (!parameter.name.empty()) text += parameter.name + ": ";
      text += Visit(parameter.type);
      if (parameter.range) text += Cat(" in ", PrintRange(*parameter.range));
      return parameter.has_fill() ? Cat(text, " = ", PrintFill(parameter)) : text;
    };
    const std::string text = Cat("(", Join(function.parameters, ", ", print), ")");
    return function.result ? Cat(text, " -> ", Visit(function.result)) : text;
  }

  std::set<std::string> declared_;
  std::string declarations_;
};

}  // namespace

std::string Print(const Type& type) { return Printer().Visit(type); }

std::string PrintDeclaration(const TypeVariable& variable) {
  if (variable.constraint.empty()) return variable.name;
  return Cat(variable.name, ": ", Join(variable.constraint, "|", internal::ShortName));
}

std::string PrintSignature(const FunctionType& function) { return Printer().Whole(function); }

}  // namespace farcall::types
