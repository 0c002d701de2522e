// The rules by which a result matches the expected one.
#include "common/stats/match.h"

#include <cmath>
#include <complex>

#include "common/value/elements.h"
#include "gmock/gmock.h"

namespace farcall::stats {
namespace {

using ::testing::HasSubstr;

RetValue F32(const std::vector<float>& values) {
  return Tensor::Of<float>({static_cast<int64_t>(values.size())}, values);
}

// Empty if they match.
std::string Complaint(const RetValue& actual, const RetValue& expected,
                      const Tolerance& tolerance = {}) {
  return std::string(Match("y", actual, expected, tolerance).message());
}

TEST(Match, GivesTheCountTheWorstElementAndItsIndex) {
  const absl::Status status = Match("y", Tensor::Of<int32_t>({2, 3}, {1, 3, 3, 4, 5, 60}),
                                    Tensor::Of<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(KindOf(status), ErrorKind::kWrongResult);
  EXPECT_EQ(status.message(),
            "y: 2 of 6 elements differ; the worst is at [1,2]: got 60, expected 6");
}

TEST(Match, ToleranceFollowsTheScaleOfTheData) {
  EXPECT_EQ(Complaint(F32({1e6F, 2e6F, 1}), F32({1e6F, 2e6F, 0})), "");
  EXPECT_THAT(Complaint(F32({0, 0}), F32({1e-9F, 2e-9F})), HasSubstr("2 of 2"));
  EXPECT_THAT(Complaint(F32({1e9F, 0, 0}), F32({1e9F, 1, 2})), HasSubstr("2 of 3"));
}

TEST(Match, ToleranceFollowsTheDtype) {
  const auto off_by = [](const char* dtype, double error) {
    const Tensor a = Tensor::Empty({1}, RetValue(dtype).As<DLDataType>());
    const Tensor b = Tensor::Empty({1}, a.dtype());
    WriteScalar(a.dtype(), a.data(), 0, 1 + error);
    WriteScalar(b.dtype(), b.data(), 0, 1);
    return Match("y", a, b).ok();
  };
  EXPECT_TRUE(off_by("f64", 1e-10) && off_by("f32", 1e-5) && off_by("f16", 2e-3));
  EXPECT_FALSE(off_by("f64", 1e-7) || off_by("f32", 1e-3) || off_by("f16", 0.1));
}

TEST(Match, GivenTolerancesReplaceTheDefaults) {
  EXPECT_EQ(Complaint(F32({1.05F}), F32({1}), {.rtol = 0.1}), "");
  EXPECT_NE(Complaint(F32({1.000001F}), F32({1}), {.rtol = 0}), "");
  EXPECT_EQ(Complaint(101, 100, {.atol = 1}), "");
  EXPECT_THAT(Complaint(1, 1, {.rtol = -1}), HasSubstr("rtol must be"));
}

TEST(Match, NanAndInfinityMatchOnlyThemselves) {
  EXPECT_EQ(Complaint(F32({-NAN, INFINITY}), F32({NAN, INFINITY})), "");
  EXPECT_THAT(Complaint(F32({5, NAN}), F32({1, 1}), {.atol = 1e30}), HasSubstr("[1]: got nan"));
  EXPECT_THAT(Complaint(F32({1, -INFINITY}), F32({NAN, INFINITY})), HasSubstr("2 of 2"));
}

TEST(Match, WideIntegersAreExact) {
  EXPECT_EQ(Complaint(INT64_MAX - 1, INT64_MAX),
            "y: got 9223372036854775806, expected 9223372036854775807");
  EXPECT_NE(Complaint(INT64_MIN, INT64_MAX, {.atol = 2}), "");
  EXPECT_NE(Complaint(Tensor::Of<uint64_t>({1}, {UINT64_MAX}),
                      Tensor::Of<uint64_t>({1}, {UINT64_MAX - 1})),
            "");
}

TEST(Match, ANumberIsADoubleHoweverRound) {
  EXPECT_NE(Complaint(100000.0, 100005.0), "");
  EXPECT_EQ(Complaint(Tensor::Of<float>({}, {100000}), 100005.0), "");
  EXPECT_EQ(Complaint(3.0, 3), "");
  EXPECT_NE(Complaint(3, 3.0001), "");
}

TEST(Match, ExpectedResultsAreComparedByValue) {
  const auto matches = [](const RetValue& actual, const RetValue& expected) {
    return MatchResults(actual, std::span(&expected, 1)).ok();
  };
  EXPECT_TRUE(matches(F32({0.1F, 2}), Tensor::Of<double>({2}, {0.1, 2})));
  EXPECT_TRUE(matches(F32({1, 2}), Tensor::Of<int64_t>({2}, {1, 2})));
  EXPECT_FALSE(matches(F32({0.1F, 2}), Tensor::Of<double>({2}, {0.1, 2.01})));
  EXPECT_FALSE(matches(F32({1, 2}), Tensor::Of<double>({2, 1}, {1, 2})));
  // A coarser expected value is allowed its own rounding, and no more.
  EXPECT_TRUE(matches(Tensor::Of<double>({1}, {0.1}), F32({0.1F})));
  EXPECT_FALSE(matches(Tensor::Of<double>({1}, {0.100001}), F32({0.1F})));
  // The same bytes are not the same value.
  EXPECT_FALSE(matches(Tensor::Of<int64_t>({1}, {-1}), Tensor::Of<uint64_t>({1}, {UINT64_MAX})));
}

TEST(Match, OnlyALongSumGetsAWiderTolerance) {
  const auto passes = [](int64_t size, int64_t largest_input) {
    return Match("y", F32(std::vector(size, 1.0004F)), F32(std::vector(size, 1.0F)), {},
                 {.largest_input = largest_input})
        .ok();
  };
  EXPECT_TRUE(passes(1, 1 << 20));
  EXPECT_FALSE(passes(1, 1 << 16));
  EXPECT_FALSE(passes(1 << 10, 1 << 20));
}

TEST(Match, PeersSetTheScaleOfASumNearZero) {
  const std::vector<RetValue> peers = {F32({30}), F32({-20})};
  EXPECT_FALSE(Match("y", F32({0.0101F}), F32({0.01F})).ok());
  EXPECT_TRUE(Match("y", F32({0.0101F}), F32({0.01F}), {}, {.peers = peers}).ok());
}

TEST(Match, AComplexElementCountsOnce) {
  using Complex = std::complex<float>;
  EXPECT_THAT(Complaint(Tensor::Of<Complex>({2}, {{1, 1}, {5, 9}}),
                        Tensor::Of<Complex>({2}, {{1, 1}, {2, 2}})),
              HasSubstr("1 of 2 elements differ; the worst is at [1], component 1: got 9"));
}

TEST(Match, NamesTheItemOrTypeThatDiffers) {
  EXPECT_EQ(Complaint(List::Of({1, List::Of({"a"})}), List::Of({1, List::Of({"b"})})),
            "y[1][0]: got 'a', expected 'b'");
  EXPECT_EQ(Complaint(F32({1}), Tensor::Of<double>({1}, {1})), "y: got f32[1], expected f64[1]");
  EXPECT_EQ(Complaint(Map::Of({{"k", 1}}), Map::Of({{"k", 2}})), "y['k']: got 1, expected 2");
}

TEST(Match, WantsOneValueForEachResult) {
  const List results = List::Tuple({1, 2});
  EXPECT_TRUE(MatchResults(results, std::vector<RetValue>{1, 2}).ok());
  EXPECT_EQ(MatchResults(results, std::vector<RetValue>{1, 3}).message(),
            "result 1: got 2, expected 3");
  EXPECT_EQ(KindOf(MatchResults(results, std::vector<RetValue>(1))), ErrorKind::kBadArgument);
}

}  // namespace
}  // namespace farcall::stats
