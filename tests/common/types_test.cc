// The parser, the passes over types, and tensor specs.
#include <random>

#include <gmock/gmock.h>

#include "common/types/generate.h"
#include "common/types/parser.h"
#include "common/types/print.h"
#include "common/types/structural.h"
#include "common/types/tensor_spec.h"
#include "common/types/type_functor.h"
#include "common/types/wire.h"
#include "farcall/v1/type.pb.h"

namespace farcall::types {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int kTrials = 1000;

Signature Parsed(std::string_view text) { return ValueOrThrow(Signature::Parse(text)); }

template <typename T>
std::string MessageOf(const absl::StatusOr<T>& result) {
  return Cat(result.status().message());
}

std::string Repeat(const std::string& text, int times) {
  return times == 0 ? "" : text + Repeat(text, times - 1);
}

// Makes trees directly, so that the parser has no say in them. With one seed and two prefixes, it
// makes trees that differ in their names alone.
class Maker {
 public:
  explicit Maker(uint64_t seed, std::string prefix = "")
      : random_(seed), prefix_(std::move(prefix)) {}

  int Below(int limit) { return static_cast<int>(random_() % limit); }

  int64_t Number() {
    constexpr int64_t kEdges[] = {INT64_MIN, INT64_MAX, int64_t{1} << 32};
    return Below(12) == 0 ? kEdges[Below(3)] : Below(9) - 3;
  }

  Expr Dimension(int index) const { return Variable(Cat(prefix_, "d", index)); }
  ExprKind Operator() { return static_cast<ExprKind>(static_cast<int>(ExprKind::kAdd) + Below(7)); }

  // Left unfolded.
  Expr RawExpr(int depth) {
    if (depth == 0 || Below(4) == 0)
      return Below(2) == 0 ? Dimension(Below(3)) : Constant(Number());
    return std::make_shared<ExprNode>(
        ExprNode{.kind = Operator(), .a = RawExpr(depth - 1), .b = RawExpr(depth - 1)});
  }

  Expr FoldedExpr() { return Substitute(RawExpr(3), {}).value_or(Dimension(0)); }

  // The first parameter binds every variable, so that the others may use them freely.
  Type Function() {
    FunctionType function{.variables = {TypeVar()}};
    function.parameters.push_back(
        {.type = TensorType{TypeVar(), std::vector{Dimension(0), Dimension(1), Dimension(2)}}});
    for (int i = Below(5); i > 0; --i) function.parameters.push_back(AnyParameter(i));
    if (Below(2) == 0) function.result = AnyType(2);
    for (int i = Below(3); i > 0; --i) {
      function.relations.emplace_back(RelationType{static_cast<RelationType::Comparison>(Below(6)),
                                                   FoldedExpr(), FoldedExpr()});
    }
    return function;
  }

 private:
  Type TypeVar() const {
    return TypeVariable{prefix_ + "T", {DataTypeOf<float>(), DLDataType{kDLInt, 8, 4}}};
  }
  static Type Enum() { return EnumType{"E", {{"A", -1}, {"B", 0}, {"C", 7}}}; }

  Type Primitive() {
    const DLDataType dtypes[] = {DataTypeOf<bool>(), DataTypeOf<uint16_t>(), DataTypeOf<double>()};
    return PrimitiveType{dtypes[Below(3)]};
  }

  Type AnyTensor(bool complete) {
    if (!complete && Below(6) == 0) return TensorType{IncompleteType{}, std::nullopt};
    std::vector<Expr> shape(Below(4));
    for (Expr& size : shape) {
      if (!complete && Below(4) == 0) continue;
      size = FoldedExpr();
      if (size->value < 0) size = Constant(0);
    }
    const Type elements[] = {Primitive(), TypeVar(), IncompleteType{}};
    return TensorType{elements[Below(complete ? 2 : 3)], shape};
  }

  Type AnyType(int depth) {
    const Type leaves[] = {Primitive(),
                           AnyTensor(false),
                           PointerType{},
                           IncompleteType{},
                           TypeVar(),
                           Enum(),
                           NamedType{static_cast<NamedType::Name>(Below(7))}};
    if (depth == 0 || Below(2) == 0) return leaves[Below(std::size(leaves))];
    std::vector<Type> parts(Below(3));
    for (Type& part : parts) part = AnyType(depth - 1);
    FunctionType function{.result = Below(2) == 0 ? AnyType(depth - 1) : Type()};
    for (const Type& part : parts) function.parameters.push_back({.type = part});
    const Type nodes[] = {
        TupleType{parts}, function,
        AppliedType{static_cast<AppliedType::Name>(Below(3)), AnyType(depth - 1)}};
    return nodes[Below(std::size(nodes))];
  }

  Parameter AnyParameter(int index) {
    const std::string name = Below(2) == 0 ? Cat(prefix_, "p", index) : "";
    const Parameter choices[] = {
        {name, AnyType(3)},
        {name, AnyType(3)},
        {name, ReferenceType{ReferenceType::Mode::kOut, AnyTensor(true)}},
        {name, ReferenceType{ReferenceType::Mode::kInOut, AnyTensor(false)}},
        {name, PrimitiveType{DataTypeOf<int64_t>()}, FoldedExpr()},
        {name, PrimitiveType{DataTypeOf<double>()}, static_cast<double>(Number()) / 3},
        {name, Enum(), Constant(7)},
        {name, PointerType{}, Fill(std::in_place_type<std::nullptr_t>)}};
    return choices[Below(std::size(choices))];
  }

  std::mt19937_64 random_;
  std::string prefix_;
};

std::string TextOf(const Type& type) { return PrintSignature(*type.As<FunctionType>()); }

TEST(Property, ParseOfPrintIsEqual) {
  for (int seed = 0; seed < kTrials; ++seed) {
    const Type type = Maker(seed).Function();
    ASSERT_TRUE(StructuralEqual()(type, Parsed(TextOf(type)).type())) << TextOf(type);
  }
}

TEST(Property, DecodeOfEncodeIsEqual) {
  for (int seed = 0; seed < kTrials; ++seed) {
    const Signature signature = Parsed(TextOf(Maker(seed).Function()));
    v1::Signature sent;
    v1::Signature received;
    Encode(signature, &sent);
    ASSERT_TRUE(received.ParseFromString(sent.SerializeAsString()));
    const Signature decoded = ValueOrThrow(Decode(received));
    ASSERT_TRUE(StructuralEqual()(signature.type(), decoded.type())) << signature.text();
    ASSERT_EQ(decoded.text(), signature.text());
  }
}

TEST(Property, RenamingKeepsEqualityAndHashAndNothingElseDoes) {
  std::map<uint64_t, Type> by_hash;
  for (int seed = 0; seed < kTrials; ++seed) {
    const Type type = Maker(seed).Function();
    const Type renamed = Maker(seed, "other_").Function();
    ASSERT_TRUE(StructuralEqual()(type, renamed)) << TextOf(type);
    ASSERT_EQ(StructuralHash()(type), StructuralHash()(renamed));
    const Type& first = by_hash.emplace(StructuralHash()(type), type).first->second;
    ASSERT_TRUE(StructuralEqual()(type, first)) << TextOf(type) << " and " << TextOf(first);
  }
  EXPECT_GT(by_hash.size(), kTrials * 3 / 4);
}

// The same arithmetic by other means, in 128 bits.
std::optional<int64_t> Model(const Expr& expr, const Dimensions& values) {
  if (!expr->a) return expr->name.empty() ? expr->value : values.at(expr->name);
  const std::optional<__int128> a = Model(expr->a, values);
  const std::optional<__int128> b = Model(expr->b, values);
  const bool divides = expr->kind == ExprKind::kFloorDiv || expr->kind == ExprKind::kFloorMod;
  if (!a || !b || (divides && *b == 0)) return std::nullopt;
  const __int128 mod = divides ? (*a % *b + *b) % *b : 0;
  const __int128 results[] = {
      *a + *b, *a - *b,          *a * *b,         divides ? (*a - mod) / *b : 0,
      mod,     std::min(*a, *b), std::max(*a, *b)};
  const __int128 result = results[static_cast<int>(expr->kind) - static_cast<int>(ExprKind::kAdd)];
  if (result < INT64_MIN || result > INT64_MAX) return std::nullopt;
  return result;
}

TEST(Property, FoldingKeepsTheValue) {
  int valued = 0;
  for (int seed = 0; seed < 20 * kTrials; ++seed) {
    Maker maker(seed);
    const Expr raw = maker.RawExpr(4);
    const Dimensions values = {{"d0", maker.Number()}, {"d1", maker.Number()}, {"d2", 5}};
    const auto value_of = [&](const absl::StatusOr<Expr>& expr) -> std::optional<int64_t> {
      const absl::StatusOr<int64_t> value = expr.ok() ? Evaluate(*expr, values) : expr.status();
      return value.ok() ? std::optional(*value) : std::nullopt;
    };
    const std::optional<int64_t> expected = Model(raw, values);
    valued += expected.has_value();
    ASSERT_EQ(value_of(raw), expected) << Print(raw);
    ASSERT_EQ(value_of(Substitute(raw, {{"d2", 5}})), expected) << Print(raw);
    ASSERT_EQ(value_of(ParseExpr(Print(raw, /*spaced=*/false))), expected) << Print(raw);
  }
  EXPECT_GT(valued, 10 * kTrials);
}

TEST(Property, DamagedTextGivesAnAsciiErrorOrASignatureThatPrintsBack) {
  for (int seed = 0; seed < 2 * kTrials; ++seed) {
    Maker maker(seed);
    std::string text = TextOf(maker.Function());
    text.replace(maker.Below(text.size()), maker.Below(3), maker.Below(2), maker.Below(256));
    if (const absl::StatusOr<Signature> parsed = Signature::Parse(text); parsed.ok()) {
      ASSERT_TRUE(StructuralEqual()(parsed->type(), Parsed(parsed->text()).type())) << text;
    } else {
      ASSERT_THAT(MessageOf(parsed), testing::MatchesRegex("bad signature: .*column [ -~\n]*\\^"));
    }
  }
}

TEST(Structure, TellsApartInconsistentRenamingAndSharesPlansOtherwise) {
  const Signature base = Parsed("(x: f32[n,k], n: i64)");
  EXPECT_EQ(&base.plan(), &Parsed("( a:float32[ rows, cols ],\r\n rows:int64 )").plan());
  for (const char* other : {"(x: f32[n,n], n: i64)", "(x: f32[n,k], k: i64)", "(f32[n,k], i64)"}) {
    EXPECT_FALSE(StructuralEqual()(base.type(), Parsed(other).type())) << other;
  }
  // FNV-1a of the words 3 (a subtraction), 1, 2 (a name, first used at word 2), 0, 1.
  EXPECT_EQ(StructuralHash()(*ParseExpr("n - 1")), 0x7881403d80fc1884U);
}

TEST(Expr, NodesHaveAKeyOperandsAndASpan) {
  const Expr expr = *ParseExpr(" n - 2*3");
  EXPECT_EQ(expr->type_key(), "farcall.dim.Sub");
  EXPECT_EQ(ToString(expr->dtype()), "int64");
  EXPECT_EQ(expr->a->name, "n");
  EXPECT_EQ(expr->b->value, 6);
  EXPECT_EQ(expr->span.begin, 1);
  EXPECT_EQ(expr->span.end, 8);
}

TEST(Parser, PointsAtTheColumn) {
  EXPECT_EQ(MessageOf(Signature::Parse("(x: f32[n)")),
            "bad signature: column 10: expected ',' or ']', but found ')'\n"
            "  (x: f32[n)\n"
            "           ^");
  const std::pair<std::string, const char*> cases[] = {
      {"(a: i64,\r\n b: float)", "line 2, column 5: unknown type 'float'; write f32"},
      {"(f32[2n])", "column 6: expected a decimal integer, but found '2n'"},
      {"(f32[n/(2-2)])", "column 6: division by zero"},
      {"(f32[1-2])", "column 6: the size -1 is negative"},
      {"(f32[9223372036854775807+1])", "overflows 64 bits"},
      {"(f32[n], out f32[m])", "column 18: no argument gives m a value"},
      {"<T>(out T[3])", "no argument says what T is"},
      {"(out f32[?])", "out needs a dtype and every size"},
      {"(out n: str)", "out needs a tensor, a number, a struct or a pointer"},
      {"(p: {x: f32, x: f32})", "two fields are named x"},
      {"(f32****************)", "a type may nest at most 16 deep"},
      {"(a: i8, a: i8)", "column 9: two parameters are named a"},
      {"(i8 = 300)", "300 is out of range"},
      {"(f32 = 1/2)", "division rounds down"},
      {"enum E {A}; (E = B)", "expected a case of E"},
      {"(f32[n]) where n \xE2\x89\xA5 1",
       "column 18: expected ==, !=, <, <=, > or >=, but found a"},
      {"(" + Repeat("List[", 100), "nest at most 16 deep"},
      {"(f32[" + Repeat("(", 100), "nest at most 32 deep"},
      {"(f32[" + Repeat("n+", 100), "nest at most 32 deep"},
      {"(f32[" + Repeat("1,", 100), "at most 64 dimensions"},
      {std::string(kMaxSignatureBytes + 1, ' '), "the limit is 16384"}};
  for (const auto& [text, wanted] : cases) {
    EXPECT_THAT(MessageOf(Signature::Parse(text)), HasSubstr(wanted));
  }
}

TEST(Wire, CarriesTheDeepestSignatureAndRefusesNonsense) {
  const Signature deepest =
      Parsed("(" + Repeat("(", kMaxTypeDepth - 1) + "f32[n" + Repeat("+1", kMaxExprDepth - 1) +
             "]" + Repeat(")", kMaxTypeDepth));
  v1::Signature message;
  Encode(deepest, &message);
  ASSERT_TRUE(message.ParseFromString(message.SerializeAsString()));
  EXPECT_EQ(ValueOrThrow(Decode(message)).text(), deepest.text());
  message.mutable_parameters(0)->set_name("a: i8, b");
  EXPECT_FALSE(Decode(message).ok());
  message.add_parameters();
  EXPECT_THAT(MessageOf(Decode(message)), HasSubstr("a type is missing"));
}

TEST(TypeFunctor, PassesArgumentsAlongAndNamesAnUnhandledKind) {
  class Bits : public TypeFunctor<absl::StatusOr<int>(const Type&, int)> {
    absl::StatusOr<int> VisitPrimitive(const PrimitiveType& type, int count) override {
      return type.dtype.bits * count;
    }
  };
  EXPECT_EQ(*Bits().Visit(PrimitiveType{DataTypeOf<float>()}, 3), 96);
  EXPECT_THAT(MessageOf(Bits().Visit(TupleType{}, 3)), HasSubstr("no case for the kind tuple"));
}

TEST(Substitute, ReplacesWhatIsBoundAndKeepsTheRest) {
  const Signature signature =
      Parsed("<T>(List[T[n,k]], out T[n-k+1], i64 = 2*k) -> (T,) where n > k");
  const Bindings bindings = {{{"k", 3}}, {{"T", DataTypeOf<double>()}}};
  EXPECT_EQ(TextOf(ValueOrThrow(Substitute(signature.type(), bindings))),
            "(List[f64[n,3]], out f64[n-3+1], i64 = 6) -> (f64,) where n > 3");
}

TEST(Generate, DescribesInputsAndOutputsFromDimensions) {
  const Signature signature = Parsed(
      "<T: f64|f32>(x: T[n,k], scale: T, steps: i32, str, out y: T[n-k]) -> i32 where n >= k");
  const Bindings bindings = *CompleteBindings(signature, {{{"n", 5}, {"k", 2}, {"steps", 9}}});
  const std::vector<Input> inputs = *DescribeInputs(signature, bindings);
  ASSERT_EQ(inputs.size(), 4);
  EXPECT_EQ(ToString(std::get<TensorLayout>(inputs[0].recipe).dtype), "float64");
  EXPECT_THAT(std::get<TensorLayout>(inputs[0].recipe).shape, ElementsAre(5, 2));
  EXPECT_EQ(std::get<Input::Default>(inputs[1].recipe).value.TryAsFloat(), 1.0);
  EXPECT_EQ(std::get<int64_t>(inputs[2].recipe), 9);
  EXPECT_TRUE(std::holds_alternative<Input::Open>(inputs[3].recipe));
  EXPECT_THAT(DescribeOutputs(signature, bindings).at(1).layout.value_or(TensorLayout()).shape,
              ElementsAre(3));
  EXPECT_THAT(MessageOf(CompleteBindings(signature, {{{"n", 1}, {"k", 2}}})), HasSubstr("n >= k"));
  EXPECT_THAT(MessageOf(DescribeInputs(signature, *CompleteBindings(signature, {{{"n", 1}}}))),
              HasSubstr("argument 0 (x): the dimension k has no value"));
}

TEST(TensorSpec, ComparesByNameTypeShapeAndPort) {
  const TensorSpec spec = *TensorSpec::Create<int16_t>("a", {2, 5}, 1);
  EXPECT_EQ(spec, *TensorSpec::Create<int16_t>("a", {2, 5}, 1));
  EXPECT_NE(spec, *TensorSpec::Create<int16_t>("b", {2, 5}, 1));
  EXPECT_NE(spec, *TensorSpec::Create<uint16_t>("a", {2, 5}, 1));
  EXPECT_NE(spec, *TensorSpec::Create<int16_t>("a", {5, 2}, 1));
  EXPECT_NE(spec, *TensorSpec::Create<int16_t>("a", {2, 5}));
}

TEST(TensorSpec, ReadsAndWritesTheNamesThatLlvmHas) {
  for (const char* type : {"float", "double", "int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t",
                           "uint32_t", "int64_t", "uint64_t", "int64"}) {
    const auto specs =
        ParseSpecs(Cat(R"({"name": "a", "port": 2, "shape": [1, 4], "type": ")", type, "\"}"));
    const std::string written = specs->at(0).spec.Fields()["type"];
    EXPECT_EQ(written, type == std::string("int64") ? "int64_t" : type);
  }
}

}  // namespace
}  // namespace farcall::types
