#include "common/types/structural.h"

#include <bit>

#include "common/types/type_functor.h"

namespace farcall::types {
namespace {

using Words = std::vector<int64_t>;

// Writes a tree in prefix order, with each name replaced by the place of its first use. Equality
// and the hash both read these words, so they cannot disagree.
class Flattener : public TypeFunctor<void(const Type&)> {
 public:
  template <typename Tree>
  static Words Flatten(const Tree& tree) {
    Flattener flattener;
    flattener.Add(tree);
    return std::move(flattener.words_);
  }

 private:
  using Places = std::map<std::string, int64_t>;
  static constexpr int kAbsent = -1;
  static constexpr int kRangeFollows = -2;

  void VisitPrimitive(const PrimitiveType& type) override { Add(type.dtype); }

  void VisitTensor(const TensorType& type) override {
    Add(type.element);
    type.shape ? Add(*type.shape) : Word(kAbsent);
  }

  void VisitTuple(const TupleType& type) override {
    Add(type.fields);
    Word(type.names.size());
    for (const std::string& name : type.names) AddText(name);
  }

  void VisitFunction(const FunctionType& type) override {
    Add(type.variables);
    Add(type.parameters);
    Add(type.result);
    Add(type.relations);
  }

  void VisitPointer(const PointerType& type) override {
    if (type.target) Add(type.target);
    Word(kAbsent);
  }

  void VisitReference(const ReferenceType& type) override {
    Word(type.mode);
    Add(type.target);
  }

  void VisitVariable(const TypeVariable& type) override {
    if (AddName(type.name, type_variables_)) Add(type.constraint);
  }

  void VisitRelation(const RelationType& type) override {
    Word(type.comparison);
    Add(type.a);
    Add(type.b);
  }

  void VisitIncomplete(const IncompleteType&) override {}
  void VisitNamed(const NamedType& type) override { Word(type.name); }

  void VisitApplied(const AppliedType& type) override {
    Word(type.name);
    Add(type.argument);
  }

  void VisitEnum(const EnumType& type) override {
    if (!AddName(type.name, enumerations_)) return;
    AddText(type.name);
    Add(type.cases);
  }

  void Add(const Type& type) {
    if (!type) return Word(kAbsent);
    Word(type.node().kind.index());
    Visit(type);
  }

  void Add(const Expr& expr) {
    if (!expr) return Word(kAbsent);
    Word(expr->kind);
    if (expr->kind == ExprKind::kConstant) {
      Word(expr->value);
    } else if (expr->kind == ExprKind::kVariable) {
      AddName(expr->name, dimensions_);
    } else {
      Add(expr->a);
      Add(expr->b);
    }
  }

  // A parameter's name counts as a dimension's, since that is how the two are tied together.
  void Add(const Parameter& parameter) {
    AddName(parameter.name, dimensions_);
    Add(parameter.type);
    Word(parameter.is_local ? 1 : 0);
    Word(parameter.fill.index());
    if (const auto* expr = std::get_if<Expr>(&parameter.fill)) Add(*expr);
    if (const auto* real = std::get_if<double>(&parameter.fill))
      Word(std::bit_cast<int64_t>(*real));
    if (!parameter.range) return;
    Word(kRangeFollows);
    Add(parameter.range->low);
    Add(parameter.range->high);
  }

  void Add(const Range::End& end) {
    Word(end.is_open);
    Word(end.value.index());
    const auto* expr = std::get_if<Expr>(&end.value);
    expr != nullptr ? Add(*expr) : Word(std::bit_cast<int64_t>(std::get<double>(end.value)));
  }

  void Add(const EnumType::Case& known) {
    AddText(known.name);
    Word(known.value);
  }

  void Add(DLDataType dtype) { words_.insert(words_.end(), {dtype.code, dtype.bits, dtype.lanes}); }

  template <typename T>
  void Add(const std::vector<T>& items) {
    Word(items.size());
    for (const T& item : items) Add(item);
  }

  // No name is the same as a name that is used once. True at the first use, which is the only
  // one to spell out a declaration.
  bool AddName(const std::string& name, Places& places) {
    const auto here = static_cast<int64_t>(words_.size());
    Word(name.empty() ? here : places.try_emplace(name, here).first->second);
    return words_.back() == here;
  }

  void AddText(const std::string& text) {
    Word(text.size());
    for (const unsigned char letter : text) Word(letter);
  }

  template <typename T>
  void Word(T word) {
    words_.push_back(static_cast<int64_t>(word));
  }

  Words words_;
  Places dimensions_;
  Places type_variables_;
  Places enumerations_;
};

// FNV-1a, over the words' bytes from the least to the most significant.
uint64_t Hash(const Words& words) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint64_t word : words) {
    for (int shift = 0; shift < 64; shift += 8)
      hash = (hash ^ (word >> shift & 0xff)) * 0x100000001b3;
  }
  return hash;
}

}  // namespace

bool StructuralEqual::operator()(const Expr& a, const Expr& b) const {
  return Flattener::Flatten(a) == Flattener::Flatten(b);
}

bool StructuralEqual::operator()(const Type& a, const Type& b) const {
  return Flattener::Flatten(a) == Flattener::Flatten(b);
}

uint64_t StructuralHash::operator()(const Expr& expr) const {
  return Hash(Flattener::Flatten(expr));
}

uint64_t StructuralHash::operator()(const Type& type) const {
  return Hash(Flattener::Flatten(type));
}

}  // namespace farcall::types
