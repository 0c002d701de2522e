#include "common/value/elements.h"

#include <cmath>

#include <gtest/gtest.h>

#include "common/value/small_float.h"

namespace farcall {
namespace {

const SmallFloat& Format(const char* name) { return SmallFloat::Of(*ParseDataType(name)); }

// The limits are those of IEEE 754, the OCP's 8-bit formats, and ml_dtypes.
TEST(SmallFloats, HaveTheirPublishedLargestAndSmallestNumbers) {
  const std::tuple<const char*, double, int> formats[] = {
      {"float16", 65504, -24},         {"bfloat16", 0x1.fep127, -133},
      {"float8_e3m4", 15.5, -6},       {"float8_e4m3", 240, -9},
      {"float8_e4m3fn", 448, -9},      {"float8_e4m3fnuz", 240, -10},
      {"float8_e4m3b11fnuz", 30, -13}, {"float8_e5m2", 57344, -16},
      {"float8_e5m2fnuz", 57344, -17}, {"float8_e8m0fnu", 0x1p127, -127}};
  for (const auto& [name, largest, smallest_exponent] : formats) {
    double high = 0;
    double low = HUGE_VAL;
    for (uint32_t bits = 0; bits < 1U << ParseDataType(name)->bits; ++bits) {
      const double number = Format(name).Decode(bits);
      if (std::isnan(number)) continue;
      ASSERT_EQ(Format(name).Encode(number), bits) << name;
      if (std::isfinite(number)) high = std::max(high, number);
      if (number > 0) low = std::min(low, number);
    }
    EXPECT_EQ(high, largest) << name;
    EXPECT_EQ(low, std::ldexp(1, smallest_exponent)) << name;
    EXPECT_TRUE(std::isnan(Format(name).Decode(Format(name).Encode(NAN)))) << name;
  }
}

TEST(SmallFloats, RoundToNearestEvenAndOverflowAsTheirFormatDoes) {
  const auto rounded = [](const char* name, double number) {
    return Format(name).Decode(Format(name).Encode(number));
  };
  EXPECT_EQ(rounded("float16", 2049), 2048);
  EXPECT_EQ(rounded("float16", 2051), 2052);
  EXPECT_EQ(rounded("float16", 65519), 65504);
  EXPECT_EQ(rounded("float16", -65520), -HUGE_VAL);
  EXPECT_EQ(rounded("float16", 0x1p-25), 0);
  EXPECT_TRUE(std::isnan(rounded("float8_e4m3fn", 480)));
  EXPECT_EQ(Format("float8_e4m3fnuz").Encode(-0.0), 0);
}

TEST(FillRandom, StaysInRangeAndDependsOnTheSeed) {
  for (const char* name : {"float32", "float16", "float8_e5m2", "complex128", "int8", "bool"}) {
    const Tensor tensor = Tensor::Empty({2000}, *ParseDataType(name));
    const DLDataType scalar = ScalarType(tensor.dtype());
    FillRandom(tensor, 1);
    const std::string first(BytesOf(tensor).begin(), BytesOf(tensor).end());
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (int64_t i = 0; i < tensor.size(); ++i) {
      low = std::min(low, ReadScalar(scalar, tensor.data(), i));
      high = std::max(high, ReadScalar(scalar, tensor.data(), i));
    }
    EXPECT_NEAR(low, IsFloat(scalar) ? -0.95 : 0, 0.0501) << name;
    EXPECT_GT(high, 0.8) << name;
    EXPECT_LT(high, IsFloat(scalar) ? 1 : 100) << name;
    FillRandom(tensor, 2);
    EXPECT_NE(std::string(BytesOf(tensor).begin(), BytesOf(tensor).end()), first) << name;
  }
}

}  // namespace
}  // namespace farcall
