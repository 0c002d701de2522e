// Binding and running packed and plain C functions, in this process.
#include "server/call/callable.h"

#include <gmock/gmock.h>

#include "server/call/plain_callable.h"

namespace farcall::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using Shared = std::shared_ptr<const Callable>;

constexpr char kConv[] = "(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64) where n >= k";

template <typename... Args>
RetValue Call(const Shared& callable, Args&&... args) {
  const auto call = [&](PackedArgs packed) {
    const std::unique_ptr<Invocation> invocation = ValueOrThrow(callable->Bind(packed));
    ThrowIfError(invocation->Run(1));
    return ValueOrThrow(invocation->TakeResult());
  };
  return internal::WithPacked(call, std::forward<Args>(args)...);
}

template <typename... Args>
std::string ErrorOf(const Shared& callable, Args&&... args) {
  return Cat(Catch([&] { Call(callable, std::forward<Args>(args)...); }).message());
}

template <typename Body>
Shared Typed(Body body, const std::string& signature = "") {
  return ValueOrThrow(MakeCallable("f", PackedFunc::FromTyped(body, "f"), signature));
}

// A function that returns the list of what it was given.
Shared Recorder(const std::string& signature) {
  const auto record = [](PackedArgs args) {
    std::vector<RetValue> seen;
    for (size_t i = 0; i < args.size(); ++i) seen.emplace_back(args[i]);
    return List::Of(std::move(seen));
  };
  return ValueOrThrow(MakeCallable("f", PackedFunc::FromPacked(record), signature));
}

absl::StatusOr<Shared> PlainAt(void* address, const std::string& signature) {
  PlainFunction function = {address};
  function.declaration.set_signature(signature);
  return MakePlainCallable("f", {function}, {});
}

template <typename Function>
Shared Plain(Function function, const std::string& signature) {
  return ValueOrThrow(PlainAt(reinterpret_cast<void*>(+function), signature));
}

Tensor F32(const Shape& shape) { return Tensor::Empty(shape, DataTypeOf<float>()); }
Tensor F64(const Shape& shape) { return Tensor::Empty(shape, DataTypeOf<double>()); }

std::vector<float> Floats(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

void Conv(const float* x, const float* w, float* y, int64_t n, int64_t k) {
  for (int64_t i = 0; i + k <= n; ++i) {
    y[i] = 0;
    for (int64_t j = 0; j < k; ++j) y[i] += x[i + j] * w[j];
  }
}

TEST(PlainC, GetsPointersSizesAndAnAllocatedOutput) {
  const Tensor y = Call(Plain(Conv, kConv), Tensor::Of<float>({4}, {1, 2, 3, 4}),
                        Tensor::Of<float>({2}, {1, 10}));
  EXPECT_THAT(Floats(y), ElementsAre(21, 32, 43));
}

TEST(PlainC, PassesEveryWidthInRegistersAndOnTheStack) {
  const auto sum = [](int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g,
                      uint64_t h, bool i, float j, double k,
                      int8_t l) { return 0.0 + a + b + c + d + e + f + g + h + i + j + k + l; };
  const Shared f = Plain(sum, "(i8, u8, i16, u16, i32, u32, i64, u64, bool, f32, f64, i8) -> f64");
  EXPECT_EQ(Call(f, -1, 255, -2, 65535, -3, 4294967295, -4, 5, 7, 0.5, 2, -128).As<double>(),
            4295032955.5);
}

// Appends its arguments to `*log`.
template <typename... Numbers>
void Log(std::vector<double>* log, Numbers... numbers) {
  (log->push_back(numbers), ...);
}

template <typename... Numbers>
void ExpectEveryRunToSee(Numbers... numbers) {
  const Shared f = Plain(Log<Numbers...>, internal::DeriveSignature<void, void*, Numbers...>());
  std::vector<double> seen;
  std::vector<double> expected;
  const auto run = [&](PackedArgs args) { return ValueOrThrow(f->Bind(args))->Run(3); };
  EXPECT_TRUE(internal::WithPacked(run, static_cast<void*>(&seen), numbers...).ok());
  for (int i = 0; i < 3; ++i) Log(&expected, numbers...);
  EXPECT_EQ(seen, expected) << f->signature();
}

TEST(PlainC, GivesEveryRunOfALoopTheSameArguments) {
  ExpectEveryRunToSee(1.5F, int8_t{-2}, 3.5, 4, 5L, 6U, true, 8.5F, int16_t{-9}, 10, 11, -12, 13.5);
  ExpectEveryRunToSee(1.F, 2., 3.F, 4., 5.F, 6., 7.F, 8., 9.F, 10);
  ExpectEveryRunToSee(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  ExpectEveryRunToSee(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
}

TEST(PlainC, ReturnsEachKindOfResult) {
  EXPECT_EQ(Call(Plain([] { return int8_t{-3}; }, "() -> i8")).TryAsInt(), -3);
  EXPECT_EQ(Call(Plain([] { return ~0U; }, "() -> u32")).TryAsInt(), 4294967295);
  EXPECT_EQ(Call(Plain([] { return true; }, "() -> bool")).TryAsBool(), true);
  EXPECT_EQ(Call(Plain([] { return 1.5F; }, "() -> f32")).TryAsFloat(), 1.5);
  EXPECT_TRUE(Call(Plain([] { return 1; }, "()")).is_null());
  const Shared tail = Plain([](const char* text) { return text + 1; }, "(str) -> str");
  EXPECT_EQ(Call(tail, "abc").As<std::string>(), "bc");
  EXPECT_EQ(Call(Plain([] { return ~0UL; }, "() -> u64")).As<uint64_t>(), UINT64_MAX);
  EXPECT_EQ(Call(Plain([] { return ~0UL; }, "() -> i64")).TryAsInt(), -1);
}

TEST(PlainC, TakesAndReturnsEnumeratorsByName) {
  const Shared next = Plain([](int e) { return e + 1; }, "enum E {A = 101, B}; (e: E) -> E");
  EXPECT_EQ(Call(next, "A").As<std::string>(), "B");
  EXPECT_EQ(Call(next, 101).As<std::string>(), "B");
  EXPECT_EQ(ErrorOf(next, "C"), "f: argument 0 (e) must be E, but is str: 'C' is not one of A, B");
  EXPECT_THAT(ErrorOf(next, "B"), HasSubstr("the result must be E, but is i64: 103 is not one of"));
}

TEST(PlainC, RefusesWhatCHasNoWayToPass) {
  const auto refusal = [](const std::string& signature) {
    return Cat(PlainAt(nullptr, signature).status().message());
  };
  EXPECT_THAT(refusal("<T>(T[n])"), HasSubstr("no type variables"));
  EXPECT_THAT(refusal("(xs: Map[i64])"), HasSubstr("argument 0 (xs) is Map[i64]"));
  EXPECT_THAT(refusal("(module)"), HasSubstr("argument 0 is module"));
  EXPECT_THAT(refusal("() -> f32[3]"), HasSubstr("cannot return f32[3]"));

  const Tensor whole = F32({8});
  DLTensor view = whole.dl();
  int64_t size = 4;
  int64_t stride = 2;
  view.shape = &size;
  view.strides = &stride;
  EXPECT_THAT(ErrorOf(Plain(Conv, kConv), Tensor::Wrap(view), F32({1})), HasSubstr("contiguous"));
}

TEST(Mismatch, NamesTheArgumentBothTypesAndTheFirstBinding) {
  const Shared conv = Recorder(kConv);
  EXPECT_EQ(ErrorOf(conv, F32({4}), F64({3})), "f: argument 1 (w) must be f32[k], but is f64[3]");
  EXPECT_EQ(ErrorOf(conv, F32({3}), F32({5})),
            "f: the signature requires n >= k, but n is 3 and k is 5");
  EXPECT_EQ(ErrorOf(conv, F32({3}), nullptr), "f: argument 1 (w) must be f32[k], but is null");
  EXPECT_EQ(ErrorOf(conv, F32({3})),
            "f: takes 2 arguments (x: f32[n], w: f32[k]), but was given 1");

  const Shared matmul = Recorder("<T: f32|f64>(a: T[m,k], b: T[k,n])");
  EXPECT_EQ(ErrorOf(matmul, F32({2, 3}), F32({4, 5})),
            "f: argument 1 (b) must be T[k,n], but is f32[4,5]: "
            "k is 3, from axis 1 of argument 0 (a)");
  EXPECT_EQ(ErrorOf(matmul, F32({2, 3}), F64({3, 5})),
            "f: argument 1 (b) must be T[k,n], but is f64[3,5]: T is f32, from argument 0 (a)");
  EXPECT_THAT(ErrorOf(matmul, Tensor::Of<int>({1, 1}, {1}), 0), HasSubstr("T is f32 or f64"));
  EXPECT_EQ(ErrorOf(Recorder("(xs: List[f32[n]])"), std::vector{F32({1}), F32({2})}),
            "f: argument 0 (xs) must be List[f32[n]], but holds f32[2]: "
            "n is 1, from axis 0 of argument 0 (xs)");
}

TEST(Mismatch, CoversSizesThatCannotBe) {
  EXPECT_EQ(ErrorOf(Recorder("(f32[n], out y: f32[n-5])"), F32({3})),
            "f: y: the size n - 5 is -2, since n is 3");
  EXPECT_THAT(ErrorOf(Recorder("(n: i64, out f32[n*n])"), 1L << 32), HasSubstr("overflows"));
  EXPECT_THAT(ErrorOf(Recorder("(n: i64, out f32[n,n])"), 1L << 32), HasSubstr("too large"));
  EXPECT_THAT(ErrorOf(Recorder("(f32[n], out f32[8/n])"), F32({0})), HasSubstr("division by zero"));
  EXPECT_THAT(ErrorOf(Recorder("(f32[n], n: i8)"), F32({200})), HasSubstr("200 is out of range"));
  EXPECT_THAT(ErrorOf(Recorder("(f32[2*n])"), F32({7})),
              HasSubstr("no size n makes 2 * n equal 7"));
  EXPECT_THAT(ErrorOf(Recorder("(f32[n], n: i64 = 4)"), F32({7})), HasSubstr("sets n to 4"));
}

TEST(Binding, SolvesSizesInAnyOrderAndFillsScalars) {
  const List seen = Call(Recorder("(f32[m+k], f32[2*k+1], m: i32, ld: i32 = max(m, 9), f32 = 1, "
                                  "f64 = -0.5, bool = true, ptr = null)"),
                         F32({10}), F32({7}));
  EXPECT_EQ(seen[2].TryAsInt(), 7);
  EXPECT_EQ(seen[3].TryAsInt(), 9);
  EXPECT_EQ(seen[4].TryAsFloat(), 1.0);
  EXPECT_EQ(seen[5].TryAsFloat(), -0.5);
  EXPECT_EQ(seen[6].TryAsBool(), true);
  EXPECT_TRUE(seen[7].is_null());
}

TEST(Binding, TakesASizeFromTheCallerWhenNoTensorHasIt) {
  const Tensor made = Call(Typed([](const Tensor&, int64_t) {}, "(out f32[n,2], n: i64)"), 3);
  EXPECT_THAT(made.shape(), ElementsAre(3, 2));
}

TEST(Binding, GivesAFunctionTheKindsThatItsSignatureNames) {
  const List seen = Call(Recorder("<T>(f64, i64, bool, dtype, str, Optional[f32], T, T[])"), 1,
                         true, 2, "int8x4", DataTypeOf<float>(), 3, 4, F32({}));
  std::vector<std::string> kinds;
  for (const RetValue& value : seen) kinds.push_back(value.TypeName());
  EXPECT_THAT(kinds, ElementsAre("f64", "i64", "bool", "dtype", "str", "f64", "f64", "f32[]"));
}

template <typename T>
void ExpectSameVerdicts() {
  int target = 0;
  const RetValue values[] = {nullptr,
                             true,
                             7,
                             -1,
                             300,
                             1L << 40,
                             2.5,
                             "text",
                             "f32",
                             Bytes{"b"},
                             DataTypeOf<float>(),
                             kCpu,
                             static_cast<void*>(&target),
                             F32({2}),
                             std::vector{1, 2},
                             std::vector<std::string>{"a"},
                             Map::Of({{"a", 1}}),
                             Map::Of({{"a", "b"}}),
                             Module::Of({}),
                             PackedFunc::FromTyped([] {})};
  const Shared checked = Recorder(internal::DeriveSignature<void, T>());
  for (const RetValue& value : values) {
    EXPECT_EQ(ErrorOf(checked, value).empty(), internal::Convert<T>::Read(value).has_value())
        << checked->signature() << " given " << value.TypeName();
  }
}

TEST(DerivedSignature, AcceptsExactlyWhatTheValueCanBeReadAs) {
  []<typename... T>(std::tuple<T...>*) {
    (ExpectSameVerdicts<T>(), ...);
  }(static_cast<std::tuple<bool, int8_t, uint8_t, int, int64_t, uint64_t, float, double,
                           std::string, Bytes, DLDataType, DLDevice, void*, DLTensor*, Tensor,
                           PackedFunc, Module, ObjectRef, RetValue, List, Map, std::vector<int>,
                           std::optional<double>, std::map<std::string, int>>*>(nullptr));
}

TEST(Result, ComesBeforeTheTensorsThatAreReturned) {
  const Tensor state = F32({1});
  const List all = Call(
      Typed([](const Tensor&, const Tensor&) { return 5; }, "(inout f32[n], out f64[n+1]) -> i32"),
      state);
  ASSERT_TRUE(all.is_tuple());
  EXPECT_EQ(all[0].TryAsInt(), 5);
  EXPECT_TRUE(all[1].As<Tensor>().same_as(state));
  EXPECT_EQ(all[2].TypeName(), "f64[2]");
}

TEST(Result, IsCheckedAgainstItsType) {
  const auto three = [](const Tensor&) { return F32({3}); };
  EXPECT_EQ(ErrorOf(Typed(three, "(f32[n]) -> f32[n]"), F32({4})),
            "f: the result must be f32[n], but is f32[3]: n is 4");
  EXPECT_EQ(Call(Typed(three, "(f32[n]) -> f32[m]"), F32({4})).TypeName(), "f32[3]");
  EXPECT_THAT(ErrorOf(Typed([] { return "x"; }, "() -> i64")),
              HasSubstr("must be i64, but is str"));
}

TEST(Failure, KeepsItsKindAndNamesTheFunctionOnce) {
  const absl::Status status =
      Catch([] { Call(Typed([] { throw Error(ErrorKind::kNotFound, "no luck"); })); });
  EXPECT_EQ(KindOf(status), ErrorKind::kNotFound);
  EXPECT_EQ(status.message(), "f: no luck");
  EXPECT_EQ(ErrorOf(Typed([](int) {}, "(any)"), "x"), "f: argument 0 must be i32, but is str");
}

TEST(Move, LeavesTheCalleeWithTheOnlyReference) {
  const auto is_unique = [](const Tensor& tensor) { return tensor.unique(); };
  for (const char* signature : {"", "(f32[n]) -> bool"}) {
    Tensor tensor = F32({2});
    EXPECT_FALSE(Call(Typed(is_unique, signature), tensor).As<bool>());
    EXPECT_TRUE(Call(Typed(is_unique, signature), std::move(tensor)).As<bool>());
  }
  EXPECT_TRUE(
      Call(Typed(is_unique, "(inout f32[n])"), F32({2})).As<List>()[1].As<Tensor>().defined());
}

TEST(Invocation, RepeatsAndDescribesItself) {
  int runs = 0;
  const Shared f = Typed([&](ArgValue, ArgValue, ArgValue, ArgValue, int) { ++runs; },
                         "(x: f32[n], tensor, inout s: f32[?], out y: f32[n], count: i32)");
  const Tensor x = F32({2});
  const RetValue values[] = {x, x, x, 9};
  FarcallValue raw[] = {values[0].raw(), values[1].raw(), values[2].raw(), values[3].raw()};
  const std::unique_ptr<Invocation> invocation = ValueOrThrow(f->Bind({raw, std::size(raw)}));
  EXPECT_EQ(runs, 0);
  EXPECT_TRUE(invocation->Run(5).ok());
  EXPECT_EQ(runs, 5);
  EXPECT_THAT(invocation->Dimensions(), ElementsAre(Pair("count", 9), Pair("n", 2)));
  std::vector<std::pair<std::string, Operand::Role>> roles;
  for (const Operand& operand : invocation->Operands())
    roles.emplace_back(operand.name, operand.role);
  using enum Operand::Role;
  EXPECT_THAT(roles, ElementsAre(Pair("x", kIn), Pair("argument 1", kUnknown), Pair("s", kInOut),
                                 Pair("y", kOut)));
}

}  // namespace
}  // namespace farcall::server
