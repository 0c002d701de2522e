#include "common/types/signature.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "common/types/check.h"
#include "common/types/parser.h"
#include "common/types/print.h"
#include "common/types/scanner.h"
#include "common/types/structural.h"
#include "common/types/type_functor.h"

namespace farcall::types {
namespace {

// A tuner's candidates share a handful of signatures. The bound is for a client that never repeats.
constexpr size_t kMaxSharedPlans = 256;

class MentionFinder : public TypeFunctor<void(const Type&, Mentions&)> {
  void VisitTensor(const TensorType& type, Mentions& found) override {
    Visit(type.element, found);
    if (!type.shape) return;
    for (const Expr& size : *type.shape) {
      if (size) found.sizes.push_back(size);
    }
  }
  void VisitTuple(const TupleType& type, Mentions& found) override {
    for (const Type& field : type.fields) Visit(field, found);
  }
  void VisitReference(const ReferenceType& type, Mentions& found) override {
    Visit(type.target, found);
  }
  void VisitVariable(const TypeVariable& type, Mentions& found) override {
    found.type_variables.push_back(type.name);
  }
  void VisitRelation(const RelationType& type, Mentions& found) override {
    found.sizes.insert(found.sizes.end(), {type.a, type.b});
  }
  void VisitApplied(const AppliedType& type, Mentions& found) override {
    Visit(type.argument, found);
  }
  void VisitDefault(std::string_view, Mentions&) override {}
};

bool IsOut(const Type& type) {
  const auto* reference = type.As<ReferenceType>();
  return reference != nullptr && reference->mode == ReferenceType::Mode::kOut;
}

// Works out where each parameter comes from, and refuses a signature that no call could satisfy.
class Planner {
 public:
  Planner(const FunctionType& function, std::string_view text) : function_(function), text_(text) {}

  absl::StatusOr<Plan> Run() {
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.is_local) continue;
      (IsOut(parameter.type) ? needed_ : given_).Add(parameter.type);
      if (const auto* expr = std::get_if<Expr>(&parameter.fill)) needed_.sizes.push_back(*expr);
      if (!parameter.range) continue;
      for (const Range::End& end : {parameter.range->low, parameter.range->high}) {
        if (const auto* expr = std::get_if<Expr>(&end.value)) needed_.sizes.push_back(*expr);
      }
    }
    for (const Type& relation : function_.relations) needed_.Add(relation);
    if (function_.result) result_.Add(function_.result);
    // The size of local memory may name a macro that the tuner fills in, so a call checks it.
    const Mentions required = needed_;
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.is_local) needed_.Add(parameter.type);
    }

    Learn(given_);
    for (const Parameter& parameter : function_.parameters) {
      plan_.sources.push_back(SourceOf(parameter));
    }
    for (size_t i = 0; i < function_.parameters.size(); ++i) FARCALL_RETURN_IF_ERROR(Place(i));
    Learn(given_);
    FARCALL_RETURN_IF_ERROR(RequireKnown(given_));
    FARCALL_RETURN_IF_ERROR(RequireKnown(required));
    Learn(result_);
    FARCALL_RETURN_IF_ERROR(RequireKnown(result_));

    plan_.result = Shortcut::For(function_.result ? function_.result : IncompleteType{});
    plan_.is_direct = plan_.arguments.size() == plan_.sources.size() && plan_.returned.empty() &&
                      function_.variables.empty() && given_.sizes.empty() &&
                      needed_.sizes.empty() && result_.sizes.empty();
    return std::move(plan_);
  }

 private:
  // Adds the names that follow from these sizes, and from the parameters with `= EXPR`.
  void Learn(const Mentions& mentions) {
    for (size_t before = -1; std::exchange(before, known_.size()) != known_.size();) {
      for (const Expr& size : mentions.sizes) {
        if (IsSolvable(size, known_)) known_.emplace(Unknowns(size, known_)[0]->name, 0);
      }
      for (const Parameter& parameter : function_.parameters) {
        if (Defines(parameter) && Unknowns(std::get<Expr>(parameter.fill), known_).empty()) {
          known_.emplace(parameter.name, 0);
        }
      }
    }
  }

  static bool Defines(const Parameter& parameter) {
    return !parameter.name.empty() && IsInteger(WithoutReference(parameter.type)) &&
           std::holds_alternative<Expr>(parameter.fill);
  }

  Plan::Source SourceOf(const Parameter& parameter) const {
    if (parameter.is_local) return Plan::Source::kLocal;
    if (IsOut(parameter.type) && !parameter.has_fill()) return Plan::Source::kOut;
    if (parameter.has_fill()) return Plan::Source::kFill;
    const bool is_size =
        WithoutReference(parameter.type).As<PrimitiveType>() && known_.contains(parameter.name);
    return is_size ? Plan::Source::kDimension : Plan::Source::kCaller;
  }

  absl::Status Place(size_t index) {
    const Parameter& parameter = function_.parameters[index];
    if (plan_.sources[index] == Plan::Source::kCaller) {
      plan_.arguments.push_back({index, Shortcut::For(parameter.type)});
      if (!parameter.name.empty() && IsInteger(parameter.type)) known_.emplace(parameter.name, 0);
    }
    if (parameter.type.As<ReferenceType>()) plan_.returned.push_back(index);
    if (Defines(parameter) && IsUsed(parameter.name)) plan_.definitions.push_back(index);
    if (parameter.has_fill()) return CheckFill(parameter);
    const auto* tensor = WithoutReference(parameter.type).As<TensorType>();
    if (!IsOut(parameter.type) || tensor == nullptr) return absl::OkStatus();
    const auto* variable = tensor->element.As<TypeVariable>();
    if (variable && std::ranges::count(given_.type_variables, variable->name) == 0) {
      return ErrorAt(text_, parameter.span, Cat("no argument says what ", variable->name, " is"));
    }
    return absl::OkStatus();
  }

  // An expression with variables counts as 0 here, and is checked for range in each call.
  absl::Status CheckFill(const Parameter& parameter) const {
    FarcallValue value = FarcallNull();
    if (const auto* expr = std::get_if<Expr>(&parameter.fill)) value = FarcallInt((*expr)->value);
    if (const auto* number = std::get_if<double>(&parameter.fill)) value = FarcallFloat(*number);
    const absl::Status fits = CheckValue(parameter.type, ArgValue(value), {});
    if (fits.ok()) return absl::OkStatus();
    return ErrorAt(text_, parameter.span, Cat("the value after '=' ", fits.message()));
  }

  bool IsUsed(const std::string& name) {
    if (used_.empty()) {
      for (const Mentions* mentions : {&given_, &needed_, &result_}) {
        for (const Expr& size : mentions->sizes) {
          for (const ExprNode* variable : Unknowns(size)) used_.emplace(variable->name, 0);
        }
      }
    }
    return used_.contains(name);
  }

  absl::Status RequireKnown(const Mentions& mentions) const {
    for (const Expr& size : mentions.sizes) {
      const std::vector<const ExprNode*> unknowns = Unknowns(size, known_);
      if (unknowns.empty()) continue;
      const std::string& name = unknowns[0]->name;
      return ErrorAt(text_, unknowns[0]->span,
                     Cat("no argument gives ", name, " a value; use it as the size of an input, ",
                         "or add the parameter ", name, ": i64"));
    }
    return absl::OkStatus();
  }

  const FunctionType& function_;
  std::string_view text_;
  Mentions given_;   // By the caller's arguments.
  Mentions needed_;  // Before the call: for outputs, fills, ranges and relations.
  Mentions result_;
  Dimensions known_;  // Only the names of these two matter.
  Dimensions used_;
  Plan plan_;
};

absl::StatusOr<std::shared_ptr<const Plan>> SharedPlan(const Type& type, std::string_view text) {
  using Plans =
      std::unordered_map<Type, std::shared_ptr<const Plan>, StructuralHash, StructuralEqual>;
  // Never destroyed, since another thread may parse while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& plans = *new Plans;
  const std::lock_guard lock(mutex);
  if (const auto found = plans.find(type); found != plans.end()) return found->second;
  FARCALL_ASSIGN_OR_RETURN(Plan plan, Planner(*type.As<FunctionType>(), text).Run());
  if (plans.size() == kMaxSharedPlans) plans.clear();
  return plans[type] = std::make_shared<const Plan>(std::move(plan));
}

}  // namespace

class Shortcut::Maker : public TypeFunctor<Shortcut(const Type&)> {
  static Shortcut Of(std::initializer_list<FarcallTypeCode> codes) {
    Shortcut made;
    for (const FarcallTypeCode code : codes) made.codes_ |= Bit(code);
    return made;
  }

  Shortcut VisitPrimitive(const PrimitiveType& type) override {
    if (!IsScalar(type.dtype)) return {};
    if (type.dtype.code == internal::kBool) return Of({kFarcallBool});
    if (type.dtype.code == kDLComplex) return Of({kFarcallComplex});
    if (!IsInteger(type.dtype)) return Of({kFarcallFloat});
    Shortcut made;
    std::tie(made.min_, made.max_) = RangeOf(type.dtype);
    return made;
  }

  Shortcut VisitTensor(const TensorType& type) override {
    return type.shape ? Shortcut() : Of({kFarcallTensor, kFarcallNull});
  }

  Shortcut VisitPointer(const PointerType&) override { return Of({kFarcallPointer, kFarcallNull}); }

  Shortcut VisitIncomplete(const IncompleteType&) override {
    Shortcut made = VisitPrimitive({DataTypeOf<int64_t>()});
    made.codes_ = ~0U;
    return made;
  }

  Shortcut VisitNamed(const NamedType& type) override {
    // In the order of NamedType::Name.
    constexpr FarcallTypeCode kCodes[] = {kFarcallString, kFarcallBytes,    kFarcallDataType,
                                          kFarcallDevice, kFarcallFunction, kFarcallModule,
                                          kFarcallObject};
    return Of({kCodes[static_cast<int>(type.name)]});
  }

  Shortcut VisitDefault(std::string_view) override { return {}; }
};

Shortcut Shortcut::For(const Type& type) { return Maker().Visit(type); }

void Mentions::Add(const Type& type) { MentionFinder().Visit(type, *this); }

absl::StatusOr<Signature> Signature::Parse(std::string_view text) {
  absl::StatusOr<Type> type = ParseFunctionType(text);
  auto plan = type.ok() ? SharedPlan(*type, text) : type.status();
  if (!plan.ok()) return WithContext(plan.status(), "bad signature");
  return Signature(*std::move(type), *std::move(plan));
}

std::string Signature::text() const { return PrintSignature(function()); }

std::string Signature::TextWithoutLocals() const {
  FunctionType rest = function();
  std::erase_if(rest.parameters, [](const Parameter& parameter) { return parameter.is_local; });
  return PrintSignature(rest);
}

std::string Signature::Describe(size_t parameter) const {
  const std::string& name = function().parameters[parameter].name;
  const auto passed = std::ranges::find(plan_->arguments, parameter, &Plan::Argument::parameter);
  if (passed == plan_->arguments.end()) return name.empty() ? Cat("parameter ", parameter) : name;
  return Cat("argument ", passed - plan_->arguments.begin(), name.empty() ? "" : " (" + name + ")");
}

}  // namespace farcall::types
