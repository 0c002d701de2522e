#include "common/types/parser.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "common/types/expr_parser.h"
#include "common/types/scanner.h"
#include "farcall/tensor.h"

namespace farcall::types {
namespace {

// What people write out of C habit, and what they mean on the 64-bit machines that a server runs
// on.
constexpr std::pair<std::string_view, std::string_view> kHabits[] = {
    {"float", "f32"},  {"double", "f64"},  {"int", "i32"},      {"long", "i64"},
    {"size_t", "u64"}, {"int32_t", "i32"}, {"int64_t", "i64"},  {"unsigned", "u32"},
    {"uint8_t", "u8"}, {"string", "str"},  {"uint32_t", "u32"}, {"uint64_t", "u64"},
};
constexpr std::string_view kKeywords[] = {"enum", "inout", "out", "void", "where"};

// The enumerator of E that stands at the place of `text` in `spellings`.
template <typename E, size_t kCount>
std::optional<E> Lookup(const std::string_view (&spellings)[kCount], std::string_view text) {
  const auto* found = std::ranges::find(spellings, text);
  if (found == spellings + kCount) return std::nullopt;
  return static_cast<E>(found - spellings);
}

// Empty if no built-in type is written as this one word.
Type BuiltIn(std::string_view word) {
  if (word == "any") return IncompleteType{};
  if (word == "ptr") return PointerType{};
  if (word == "tensor") return TensorType{IncompleteType{}, std::nullopt};
  if (const auto name = Lookup<NamedType::Name>(NamedType::kNames, word)) return NamedType{*name};
  if (const auto dtype = ParseDataType(word)) return PrimitiveType{*dtype};
  return {};
}

bool IsElement(const Type& type) {
  return type.As<PrimitiveType>() || type.As<TypeVariable>() || type.As<IncompleteType>();
}

bool IsInputTensor(const Type& type) {
  if (const auto* reference = type.As<ReferenceType>()) {
    return reference->mode == ReferenceType::Mode::kInOut && reference->target.As<TensorType>();
  }
  const auto* applied = type.As<AppliedType>();
  return applied != nullptr ? IsInputTensor(applied->argument) : type.As<TensorType>() != nullptr;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : scanner_(text) {}

  absl::StatusOr<Type> Signature() {
    // The function's name, as `farcall functions` prints it.
    const std::string_view second = scanner_.PeekSecond().text;
    if (scanner_.Peek().kind == Token::Kind::kName && scanner_.Peek().text != "enum" &&
        (second == "(" || second == "<" || second == "enum")) {
      scanner_.Take();
    }
    while (scanner_.TakeIf("enum")) FARCALL_RETURN_IF_ERROR(DeclareEnum());
    if (scanner_.TakeIf("<")) {
      FARCALL_RETURN_IF_ERROR(Items(">", [this] { return DeclareVariable(); }));
    }
    FARCALL_RETURN_IF_ERROR(scanner_.Expect("("));
    FARCALL_RETURN_IF_ERROR(Items(")", [this] { return AddParameter(); }));
    FARCALL_ASSIGN_OR_RETURN(function_.result, Result(0));
    if (scanner_.TakeIf("where")) {
      do {
        FARCALL_RETURN_IF_ERROR(AddRelation());
      } while (scanner_.TakeIf(","));
    }
    if (scanner_.Peek().kind != Token::Kind::kEnd) return scanner_.Expected("the end");
    return Type(std::move(function_));
  }

 private:
  // Reads items up to `closer`. Commas part them, and one may follow the last.
  absl::Status Items(std::string_view closer, absl::FunctionRef<absl::Status()> item) {
    while (!scanner_.TakeIf(closer)) {
      FARCALL_RETURN_IF_ERROR(item());
      if (!scanner_.TakeIf(",") && scanner_.Peek().text != closer) {
        return scanner_.Expected(Cat("',' or '", closer, "'"));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> NewTypeName() {
    if (scanner_.Peek().kind != Token::Kind::kName) return scanner_.Expected("a name");
    const Token name = scanner_.Take();
    if (BuiltIn(name.text) || Lookup<int>(AppliedType::kNames, name.text) ||
        Lookup<int>(kKeywords, name.text) || declared_.contains(name.text)) {
      return scanner_.Error(name.span, "the name ", name.text, " is taken");
    }
    return std::string(name.text);
  }

  absl::Status DeclareEnum() {
    const Span span = scanner_.Peek().span;
    EnumType type;
    FARCALL_ASSIGN_OR_RETURN(type.name, NewTypeName());
    FARCALL_RETURN_IF_ERROR(scanner_.Expect("{"));
    FARCALL_RETURN_IF_ERROR(Items("}", [&] { return AddCase(type); }));
    if (type.cases.empty()) return scanner_.Error(span, type.name, " has no cases");
    scanner_.TakeIf(";");
    declared_.emplace(type.name, type);
    return absl::OkStatus();
  }

  absl::Status AddCase(EnumType& type) {
    if (scanner_.Peek().kind != Token::Kind::kName) return scanner_.Expected("a name");
    const Token name = scanner_.Take();
    if (type.Find(&EnumType::Case::name, name.text) != nullptr) {
      return scanner_.Error(name.span, type.name, " has ", name.text, " already");
    }
    int64_t value = type.cases.empty() ? 0 : int64_t{type.cases.back().value} + 1;
    if (scanner_.TakeIf("=")) {
      FARCALL_ASSIGN_OR_RETURN(value, ExprParser(scanner_).Integer());
    }
    if (!std::in_range<int32_t>(value)) return scanner_.Error(name.span, value, " is not a C int");
    type.cases.push_back({std::string(name.text), static_cast<int32_t>(value)});
    return absl::OkStatus();
  }

  absl::Status DeclareVariable() {
    TypeVariable variable;
    FARCALL_ASSIGN_OR_RETURN(variable.name, NewTypeName());
    for (bool more = scanner_.TakeIf(":"); more; more = scanner_.TakeIf("|")) {
      const std::optional<DLDataType> dtype = ParseDataType(scanner_.Peek().text);
      if (!dtype) return scanner_.Expected("a dtype such as f32");
      scanner_.Take();
      variable.constraint.push_back(*dtype);
    }
    declared_.emplace(variable.name, function_.variables.emplace_back(variable));
    return absl::OkStatus();
  }

  absl::Status AddParameter() {
    const Token first = scanner_.Peek();
    const bool is_reference =
        scanner_.PeekSecond().text != ":" && (scanner_.TakeIf("out") || scanner_.TakeIf("inout"));
    Parameter parameter;
    // It is no keyword, so a type or a parameter may have that name.
    parameter.is_local = !is_reference && scanner_.PeekSecond().kind == Token::Kind::kName &&
                         scanner_.TakeIf("local");
    if (scanner_.Peek().kind == Token::Kind::kName && scanner_.PeekSecond().text == ":") {
      const Token name = scanner_.Take();
      scanner_.Take();
      if (std::ranges::count(function_.parameters, name.text, &Parameter::name) != 0) {
        return scanner_.Error(name.span, "two parameters are named ", name.text);
      }
      parameter.name = name.text;
    }
    FARCALL_ASSIGN_OR_RETURN(parameter.type, AnyType(0));
    if (is_reference) {
      FARCALL_ASSIGN_OR_RETURN(parameter.type, Reference(first, parameter.type));
    }
    if (parameter.is_local) {
      const auto* tensor = parameter.type.As<TensorType>();
      if (tensor == nullptr || !tensor->is_complete()) {
        return scanner_.Error(first.span, "local needs a dtype and every size: local t: f32[64]");
      }
    } else if (const Token word = scanner_.Peek(); scanner_.TakeIf("in")) {
      if (!IsInputTensor(parameter.type)) {
        return scanner_.Error(word.span, "only a tensor that the caller passes can have a range");
      }
      FARCALL_ASSIGN_OR_RETURN(parameter.range, InputRange());
    } else if (scanner_.TakeIf("=")) {
      FARCALL_ASSIGN_OR_RETURN(parameter.fill, FillOf(WithoutReference(parameter.type)));
    }
    parameter.span = scanner_.Since(first);
    function_.parameters.push_back(std::move(parameter));
    return absl::OkStatus();
  }

  absl::StatusOr<Type> Reference(const Token& mode, const Type& type) {
    const auto* tensor = type.As<TensorType>();
    const auto* fields = type.As<TupleType>();
    if (tensor == nullptr && !type.As<PrimitiveType>() && !type.As<EnumType>() &&
        !type.As<PointerType>() && (fields == nullptr || fields->names.empty()) &&
        (mode.text == "out" || !type.As<AppliedType>())) {
      return scanner_.Error(mode.span, mode.text,
                            " needs a tensor, a number, a struct or a pointer");
    }
    if (mode.text == "inout") return Type(ReferenceType{ReferenceType::Mode::kInOut, type});
    if (tensor != nullptr ? !tensor->is_complete()
                          : type.As<PointerType>() && type.As<PointerType>()->target) {
      return scanner_.Error(mode.span, "out needs a dtype and every size, to allocate the tensor");
    }
    return Type(ReferenceType{ReferenceType::Mode::kOut, type});
  }

  absl::StatusOr<Fill> FillOf(const Type& type) {
    const Token first = scanner_.Peek();
    if (const auto* enumeration = type.As<EnumType>()) {
      const EnumType::Case* found = enumeration->Find(&EnumType::Case::name, first.text);
      if (found == nullptr) return scanner_.Expected(Cat("a case of ", enumeration->name));
      return Fill(Constant(found->value, scanner_.Take().span));
    }
    if (scanner_.TakeIf("null")) return Fill(std::in_place_type<std::nullptr_t>);
    if (scanner_.TakeIf("true")) return Fill(Constant(1, first.span));
    if (scanner_.TakeIf("false")) return Fill(Constant(0, first.span));
    if (AtFloat()) {
      FARCALL_ASSIGN_OR_RETURN(const double number, Float());
      return Fill(number);
    }
    ExprParser parser(scanner_);
    FARCALL_ASSIGN_OR_RETURN(Expr expr, parser.Sum());
    if (parser.divided() && !IsInteger(type)) {
      return scanner_.Error(first.span, "division rounds down, so only an integer may use it");
    }
    return Fill(std::move(expr));
  }

  bool AtFloat() const {
    const Token& first = scanner_.Peek();
    return (first.text == "-" ? scanner_.PeekSecond() : first).kind == Token::Kind::kFloat;
  }

  absl::StatusOr<double> Float() {
    const double sign = scanner_.TakeIf("-") ? -1 : 1;
    double number = 0;
    if (!absl::SimpleAtod(Cat(scanner_.Peek().text), &number) || !std::isfinite(number)) {
      return scanner_.Expected("a finite number");
    }
    scanner_.Take();
    return sign * number;
  }

  absl::StatusOr<Range> InputRange() {
    Range range;
    range.low.is_open = scanner_.TakeIf("(");
    if (!range.low.is_open && !scanner_.TakeIf("["))
      return scanner_.Expected("a range like [0, 1)");
    FARCALL_RETURN_IF_ERROR(ReadEnd(range.low));
    FARCALL_RETURN_IF_ERROR(scanner_.Expect(","));
    FARCALL_RETURN_IF_ERROR(ReadEnd(range.high));
    range.high.is_open = scanner_.TakeIf(")");
    if (!range.high.is_open && !scanner_.TakeIf("]")) return scanner_.Expected("']' or ')'");
    return range;
  }

  absl::Status ReadEnd(Range::End& end) {
    if (AtFloat()) {
      FARCALL_ASSIGN_OR_RETURN(end.value, Float());
      return absl::OkStatus();
    }
    const Span span = scanner_.Peek().span;
    ExprParser parser(scanner_);
    FARCALL_ASSIGN_OR_RETURN(const Expr expr, parser.Sum());
    if (parser.divided() && expr->kind == ExprKind::kConstant) {
      return scanner_.Error(span, "division rounds down; write a fraction like 0.5");
    }
    end.value = expr;
    return absl::OkStatus();
  }

  absl::Status AddRelation() {
    FARCALL_ASSIGN_OR_RETURN(Expr a, ExprParser(scanner_).Sum());
    const auto comparison =
        Lookup<RelationType::Comparison>(RelationType::kSymbols, scanner_.Peek().text);
    if (!comparison) return scanner_.Expected("==, !=, <, <=, > or >=");
    scanner_.Take();
    FARCALL_ASSIGN_OR_RETURN(Expr b, ExprParser(scanner_).Sum());
    function_.relations.emplace_back(RelationType{*comparison, std::move(a), std::move(b)});
    return absl::OkStatus();
  }

  absl::StatusOr<Type> Result(int depth) {
    if (!scanner_.TakeIf("->") || scanner_.TakeIf("void")) return Type();
    return AnyType(depth);
  }

  absl::Status CheckDepth(int depth) const {
    if (depth < kMaxTypeDepth) return absl::OkStatus();
    return scanner_.Error(scanner_.Peek().span, "a type may nest at most ", kMaxTypeDepth, " deep");
  }

  absl::StatusOr<Type> AnyType(int depth) {
    // A star puts all that came before it one level deeper.
    const int deepest_before = std::exchange(deepest_, depth);
    FARCALL_ASSIGN_OR_RETURN(Type type, TypeWithoutStars(depth));
    while (scanner_.TakeIf("*")) {
      FARCALL_RETURN_IF_ERROR(CheckDepth(++deepest_));
      type = PointerType{type};
    }
    deepest_ = std::max(deepest_, deepest_before);
    return type;
  }

  absl::StatusOr<Type> Struct(const Token& brace, int depth) {
    TupleType type;
    FARCALL_RETURN_IF_ERROR(Items("}", [&]() -> absl::Status {
      if (scanner_.Peek().kind != Token::Kind::kName) return scanner_.Expected("a field's name");
      const Token name = scanner_.Take();
      if (std::ranges::count(type.names, name.text) != 0) {
        return scanner_.Error(name.span, "two fields are named ", name.text);
      }
      type.names.emplace_back(name.text);
      FARCALL_RETURN_IF_ERROR(scanner_.Expect(":"));
      FARCALL_ASSIGN_OR_RETURN(type.fields.emplace_back(), AnyType(depth));
      return absl::OkStatus();
    }));
    if (type.fields.empty()) return scanner_.Error(brace.span, "a struct needs a field");
    return Type(std::move(type));
  }

  absl::StatusOr<Type> TypeWithoutStars(int depth) {
    const Token first = scanner_.Peek();
    FARCALL_RETURN_IF_ERROR(CheckDepth(depth));
    if (scanner_.TakeIf("{")) return Struct(first, depth + 1);
    if (scanner_.TakeIf("(")) {
      FARCALL_ASSIGN_OR_RETURN(std::vector<Type> fields, Fields(depth + 1));
      return Type(TupleType{std::move(fields)});
    }
    if (first.kind != Token::Kind::kName) return scanner_.Expected("a type");
    scanner_.Take();
    if (first.text == "fn" && scanner_.TakeIf("(")) return InnerFunction(depth + 1);
    if (const auto name = Lookup<AppliedType::Name>(AppliedType::kNames, first.text)) {
      FARCALL_RETURN_IF_ERROR(scanner_.Expect("["));
      FARCALL_ASSIGN_OR_RETURN(Type argument, AnyType(depth + 1));
      FARCALL_RETURN_IF_ERROR(scanner_.Expect("]"));
      return Type(AppliedType{*name, std::move(argument)});
    }
    FARCALL_ASSIGN_OR_RETURN(Type type, Resolve(first));
    if (IsElement(type) && scanner_.TakeIf("[")) return TensorOf(std::move(type));
    return type;
  }

  absl::StatusOr<Type> Resolve(const Token& name) const {
    if (const auto found = declared_.find(name.text); found != declared_.end())
      return found->second;
    if (Type type = BuiltIn(name.text)) return type;
    std::string advice = "a parameter is written like x: f32[n], or n: i64";
    for (const auto& [habit, meant] : kHabits) {
      if (habit == name.text) advice = Cat("write ", meant);
    }
    return scanner_.Error(name.span, "unknown type '", name.text, "'; ", advice);
  }

  absl::StatusOr<std::vector<Type>> Fields(int depth) {
    std::vector<Type> fields;
    FARCALL_RETURN_IF_ERROR(Items(")", [&]() -> absl::Status {
      FARCALL_ASSIGN_OR_RETURN(fields.emplace_back(), AnyType(depth));
      return absl::OkStatus();
    }));
    return fields;
  }

  absl::StatusOr<Type> InnerFunction(int depth) {
    FunctionType function;
    FARCALL_ASSIGN_OR_RETURN(const std::vector<Type> fields, Fields(depth));
    for (const Type& field : fields) function.parameters.push_back({.type = field});
    FARCALL_ASSIGN_OR_RETURN(function.result, Result(depth));
    return Type(std::move(function));
  }

  absl::StatusOr<Type> TensorOf(Type element) {
    std::vector<Expr> shape;
    FARCALL_RETURN_IF_ERROR(Items("]", [&]() -> absl::Status {
      const Span span = scanner_.Peek().span;
      if (shape.size() == internal::kMaxRank) {
        return scanner_.Error(span, "a tensor may have at most ", shape.size(), " dimensions");
      }
      Expr& size = shape.emplace_back();
      if (scanner_.TakeIf("?")) return absl::OkStatus();
      FARCALL_ASSIGN_OR_RETURN(size, ExprParser(scanner_).Sum());
      if (size->value >= 0) return absl::OkStatus();
      return scanner_.Error(span, "the size ", size->value, " is negative; write ? for any size");
    }));
    return Type(TensorType{std::move(element), std::move(shape)});
  }

  Scanner scanner_;
  FunctionType function_;
  int deepest_ = 0;  // The greatest depth within the type that is being read.
  std::map<std::string, Type, std::less<>> declared_;
};

absl::Status CheckLength(std::string_view text) {
  if (text.size() <= kMaxSignatureBytes) return absl::OkStatus();
  return BadArgument("the text has ", text.size(), " bytes, and the limit is ", kMaxSignatureBytes);
}

}  // namespace

absl::StatusOr<Type> ParseFunctionType(std::string_view text) {
  FARCALL_RETURN_IF_ERROR(CheckLength(text));
  return Parser(text).Signature();
}

absl::StatusOr<Expr> ParseExpr(std::string_view text) {
  FARCALL_RETURN_IF_ERROR(CheckLength(text));
  Scanner scanner(text);
  FARCALL_ASSIGN_OR_RETURN(Expr expr, ExprParser(scanner).Sum());
  if (scanner.Peek().kind != Token::Kind::kEnd) return scanner.Expected("an operator or the end");
  return expr;
}

}  // namespace farcall::types
