// The ranges of inputs: their spelling, their trip over the wire, and the numbers drawn from them.
#include "common/types/range.h"

#include <set>

#include <gmock/gmock.h>

#include "common/types/generate.h"
#include "common/types/precision.h"
#include "common/types/structural.h"
#include "common/types/wire.h"
#include "common/value/elements.h"
#include "farcall/containers.h"
#include "farcall/v1/type.pb.h"

namespace farcall::types {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Signature Read(std::string_view text) { return ValueOrThrow(Signature::Parse(text)); }

// The different numbers in the first input that `text` describes, with n = 3.
absl::StatusOr<std::set<double>> Drawn(std::string_view text) {
  FARCALL_ASSIGN_OR_RETURN(const Signature signature, Signature::Parse(text));
  FARCALL_ASSIGN_OR_RETURN(const auto inputs, DescribeInputs(signature, {{{"n", 3}}}));
  const auto& layout = std::get<TensorLayout>(inputs[0].recipe);
  const Tensor tensor = Tensor::Empty(layout.shape, layout.dtype);
  FARCALL_RETURN_IF_ERROR(FillUniform(tensor, inputs[0].bounds.value_or(Bounds()), 1));
  std::set<double> numbers;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    numbers.insert(ReadScalar(layout.dtype, tensor.data(), i));
  }
  return numbers;
}

TEST(Range, PrintsAndCrossesTheWire) {
  const char* text = "(x: f32[n] in (0, 0.5], inout at: i32[n] in [-1, n / 2), y: f32[n])";
  const Signature signature = Read(text);
  EXPECT_THAT(signature.text(),
              testing::StartsWith("(x: f32[n] in (0, 0.5], inout at: i32[n] in [-1, n"));
  EXPECT_TRUE(StructuralEqual()(Read(signature.text()).type(), signature.type()));
  v1::Signature message;
  Encode(signature, &message);
  EXPECT_EQ(ValueOrThrow(Decode(message)).text(), signature.text());
  EXPECT_FALSE(
      StructuralEqual()(Read("(f32[2] in [0, 1])").type(), Read("(f32[2] in [0, 1))").type()));
}

TEST(Range, AnOpenEndIsNeverDrawn) {
  EXPECT_THAT(*Drawn("(i32[n,99] in [0, n))"), ElementsAre(0, 1, 2));
  EXPECT_THAT(*Drawn("(i8[n,99] in (-2, 1])"), ElementsAre(-1, 0, 1));
  // So coarse a type would often round onto the ends.
  EXPECT_THAT(*Drawn("(float8_e5m2[n,99] in (1, 2))"), ElementsAre(1.25, 1.5, 1.75));
  const std::set<double> fine = *Drawn("(f32[n,999] in [10, 20])");
  EXPECT_NEAR(*fine.begin(), 10.05, 0.05);
  EXPECT_NEAR(*fine.rbegin(), 19.95, 0.05);
}

TEST(Range, NonsenseIsRefused) {
  for (const auto& [text, fault] : {std::pair("(x: f32 in [0, 1])", "only a tensor"),
                                    {"(out y: f32[2] in [0, 1])", "only a tensor"},
                                    {"(x: f32[2] in 0, 1)", "a range like"},
                                    {"(x: f32[2] in [0, 1/2])", "write a fraction"},
                                    {"(x: f32[2] in [0, m])", "no argument gives m"},
                                    {"(x: f32[2] in [1, 0])", "holds no value of f32"},
                                    {"(x: i32[2] in (0, 1))", "holds no value of i32"},
                                    {"(x: u8[2] in [0, 256])", "too wide"},
                                    {"(x: f16[2] in [0, 1e9])", "too wide"}}) {
    EXPECT_THAT(std::string(Drawn(text).status().message()), HasSubstr(fault)) << text;
  }
  EXPECT_FALSE(CheckBounds({0, NAN}, DataTypeOf<int32_t>()).ok());
  EXPECT_FALSE(CheckBounds({1e300, 0}, DataTypeOf<int32_t>()).ok());
}

TEST(Precision, FollowsTheDeclaredResult) {
  const auto narrowed = [](const char* text, const RetValue& returned) {
    return WithDeclaredPrecision(Read(text), {{}, {{"T", DataTypeOf<float>()}}}, returned);
  };
  EXPECT_EQ(narrowed("() -> f32", 1.0).TypeName(), "f32[]");
  EXPECT_EQ(narrowed("<T>(T[2]) -> T", 1.0).TypeName(), "f32[]");
  EXPECT_EQ(narrowed("() -> f64", 1.0).TypeName(), "f64");
  EXPECT_EQ(narrowed("() -> (f64, f16)", List::Of({1.0, 1.0})).As<List>()[1].TypeName(), "f16[]");
  EXPECT_EQ(narrowed("(out y: f32[2]) -> f32", List::Of({1.0, 2})).As<List>()[0].TypeName(),
            "f32[]");
}

}  // namespace
}  // namespace farcall::types
