// The statistics and the policies of a benchmark, on made-up samples and with no clock.
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "common/stats/policy.h"
#include "common/stats/summary.h"
#include "gtest/gtest.h"

namespace farcall::stats {
namespace {

constexpr double kMs = 1e6;
constexpr int kTrials = 2000;

// Skewed times whose median is 100. Each keeps `memory` of the last one's deviation.
class Times {
 public:
  explicit Times(double spread, double memory = 0) : spread_(spread), memory_(memory) {}

  double Normal() { return normal_(random_); }
  double Next() {
    state_ = memory_ * state_ + std::sqrt(1 - memory_ * memory_) * Normal();
    return 100 * std::exp(spread_ * (state_ > 1.5 ? 10 * state_ : state_));
  }
  std::vector<double> Take(size_t count, double factor = 1) {
    std::vector<double> samples(count);
    for (double& sample : samples) sample = factor * Next();
    return samples;
  }

 private:
  double spread_;
  double memory_;
  double state_ = 0;
  std::mt19937_64 random_{1};
  std::normal_distribution<double> normal_;
};

struct Rounds {
  void Add(const std::vector<double>& round) {
    samples.insert(samples.end(), round.begin(), round.end());
    ends.push_back(samples.size());
  }

  std::vector<double> samples;
  std::vector<size_t> ends;
};

double Coverage(double truth, const std::function<Estimate()>& estimate) {
  int covered = 0;
  for (int i = 0; i < kTrials; ++i) {
    const Estimate made = estimate();
    covered += made.low <= truth && truth <= made.high;
  }
  return static_cast<double>(covered) / kTrials;
}

// The lowest coverage that kTrials trials show, but for one run in a thousand, if `rate` is true.
double AtLeast(double rate) { return rate - 3.1 * std::sqrt(rate * (1 - rate) / kTrials); }

TEST(Median, IntervalHasTheRanksOfTheSignTest) {
  std::vector<double> samples(20);
  std::iota(samples.begin(), samples.end(), 1);
  const Estimate at95 = EstimateMedian(samples, 0.95);
  const Estimate at99 = EstimateMedian(samples, 0.99);
  EXPECT_EQ(std::tuple(at95.value, at95.low, at95.high), std::tuple(10.5, 6, 15));
  EXPECT_EQ(std::tuple(at99.low, at99.high), std::tuple(4, 17));
  EXPECT_EQ(EstimateMedian(std::vector{7.0}, 0.95).high, 7);
}

TEST(Median, IntervalCoversAtItsStatedRate) {
  for (const size_t count : {6, 10, 30, 100, 1000}) {
    Times times(0.05);
    const double rate = Coverage(100, [&] { return EstimateMedian(times.Take(count), 0.95); });
    EXPECT_GE(rate, AtLeast(0.95)) << count;
    EXPECT_LE(rate, 0.995) << count;
  }
}

TEST(Median, IntervalCoversWhenNeighboursAreAlike) {
  for (const double memory : {0.5, 0.9}) {
    Times times(0.05, memory);
    EXPECT_GE(Coverage(100, [&] { return EstimateMedian(times.Take(500), 0.95); }), AtLeast(0.95))
        << memory;
  }
}

TEST(Median, IntervalCoversWhereTheStoppingRuleStops) {
  Times times(0.01);
  const auto run = [&] {
    StoppingRule rule({.budget_ns = 2000 * kMs, .shortest_ns = 1000 * kMs, .look_growth = 1.25});
    Rounds rounds;
    const auto is_precise = [&] {
      return IsPrecise(rounds.samples, rounds.samples, rounds.ends, 0.01);
    };
    do {
      rounds.Add(times.Take(5, std::exp(0.02 * times.Normal())));
    } while (!rule.Check(rounds.samples.size(), rounds.ends.size(), rounds.ends.size() * 40 * kMs,
                         is_precise));
    return EstimateMedianOfRounds(rounds.samples, rounds.ends);
  };
  EXPECT_GE(Coverage(100, run), AtLeast(0.95));
}

TEST(Median, TwoRunsOverlapOnAHostThatWandersOnEveryScale) {
  Times noise(0);
  std::vector<double> states(6);  // Each lasts four times as long as the one before.
  const auto run = [&] {
    Rounds rounds;
    for (std::vector<double> round(10); rounds.ends.size() < 25; rounds.Add(round)) {
      for (double& sample : round) {
        double memory_loss = 1;
        for (double& state : states) {
          const double memory = 1 - std::exchange(memory_loss, memory_loss / 4);
          state = memory * state + std::sqrt(1 - memory * memory) * noise.Normal();
        }
        sample = std::exp(0.05 * std::accumulate(states.begin(), states.end(), 0.0));
      }
    }
    return EstimateMedianOfRounds(rounds.samples, rounds.ends);
  };
  const auto gap = [&] {
    const Estimate a = run();
    const Estimate b = run();
    return Estimate{0, a.low - b.high, a.high - b.low};
  };
  EXPECT_GE(Coverage(0, gap), AtLeast(0.95));
}

TEST(Summary, CountsOutliersWithoutBeingMovedByThem) {
  const Summary summary = Summarize(std::vector<double>{10, 11, 12, 1000, 13, 14, 15, 16, 17});
  EXPECT_EQ(std::tuple(summary.median.value, summary.iqr, summary.outliers), std::tuple(14, 4, 1));
  EXPECT_DOUBLE_EQ(summary.mean, 1108.0 / 9);
}

TEST(Summary, TellsDriftFromNoise) {
  std::vector<double> samples = Times(0.02).Take(300);
  EXPECT_EQ(Summarize(samples).drift, 0);
  for (size_t i = 150; i < 300; ++i) samples[i] *= 1.2;
  EXPECT_NEAR(Summarize(samples).drift, 0.2, 0.02);
}

TEST(Ratio, IntervalCoversAtItsStatedRate) {
  for (const size_t count : {8, 20, 200}) {
    Times times(0.05);
    const auto run = [&] { return EstimateRatio(times.Take(count), times.Take(count, 1.03)); };
    EXPECT_GE(Coverage(1.03, run), AtLeast(0.99)) << count;
  }
}

TEST(Ratio, IntervalCoversWhenEachRoundHasItsOwnBias) {
  Times times(0.01);
  const auto run = [&] {
    std::vector<double> b;
    std::vector<size_t> ends;
    while (ends.size() < 20) {
      for (const double time : times.Take(10, std::exp(0.03 * times.Normal()))) b.push_back(time);
      ends.push_back(b.size());
    }
    return EstimateRatio(times.Take(b.size()), b, ends);
  };
  EXPECT_GE(Coverage(1, run), AtLeast(0.99));
}

// Takes rounds of one pair each until there is a verdict, as a comparison does.
Verdict RunComparison(Times& times, double factor, double margin, RatioOptions options) {
  Rounds a;
  Rounds b;
  StoppingRule rule({.budget_ns = 400, .look_growth = 1.05});
  const auto ratio = [&] { return EstimateRatio(a.samples, b.samples, a.ends, options); };
  do {
    a.Add({100});
    b.Add({100 * factor * std::exp(0.03 * times.Normal())});
  } while (!rule.Check(a.ends.size(), a.ends.size(), a.ends.size(),
                       [&] { return IsDecided(ratio(), margin); }));
  return Judge(ratio(), margin);
}

TEST(Ratio, IntervalStaysValidWhenSamplingStopsEarly) {
  const auto false_alarms = [](RatioOptions options) {
    Times times(0);
    int count = 0;
    for (int i = 0; i < 300; ++i) {
      count += RunComparison(times, std::exp(-0.00045), 0, options) != Verdict::kInconclusive;
    }
    return count;
  };
  EXPECT_LE(false_alarms({.confidence = 0.95, .is_sequential = true}), 15);
  // Student's interval is wrong far more often than it says, when it is looked at again and again.
  EXPECT_GT(false_alarms({.confidence = 0.95}), 45);
}

TEST(Ratio, SamplingGoesOnUntilThereIsAVerdict) {
  Times times(0);
  const RatioOptions options = {.is_sequential = true};
  int right = 0;
  for (int i = 0; i < 50; ++i) {
    right += RunComparison(times, 1, 0.01, options) == Verdict::kSame;
    right += RunComparison(times, 1.02, 0.01, options) == Verdict::kSlower;
    right += RunComparison(times, 0.98, 0.01, options) == Verdict::kFaster;
    right += RunComparison(times, 1.02, 0.1, options) == Verdict::kSame;
  }
  EXPECT_GE(right, 196);
}

TEST(Ratio, IntervalIsFiniteWhenTheRoundsAreTooFewForItsConfidence) {
  const std::vector<double> times(8, 100);
  const Estimate ratio =
      EstimateRatio(times, times, {}, {.confidence = 1 - 1e-9, .is_sequential = true});
  EXPECT_TRUE(std::isfinite(ratio.high));
  EXPECT_EQ(Judge(ratio), Verdict::kInconclusive);
}

TEST(Ratio, PairingCancelsWhatBothSidesSuffer) {
  const std::vector<double> a = Times(0.3, 0.9).Take(100);
  std::vector<double> b = a;
  for (double& time : b) time *= 1.03;
  EXPECT_NEAR(EstimateRatio(a, b).low, 1.03, 1e-9);
  EXPECT_NEAR(EstimateRatio(b, a).high, 1 / 1.03, 1e-9);
}

TEST(Ratio, CountsACostThatOnlySomeSamplesHave) {
  const std::vector<double> a(400, 200);
  std::vector<double> b(400, 100);
  for (size_t i = 4; i < b.size(); i += 5) b[i] += 1500;
  EXPECT_EQ(CountSpikes(b), 80);
  EXPECT_NEAR(EstimateRatio(a, b).value, 2, 1e-9);
  EXPECT_EQ(Judge(EstimateRatio(a, b)), Verdict::kSlower);
}

TEST(Ratio, OneHugeSampleLeavesTheVerdictOpen) {
  std::vector<double> b(400, 100);
  b[123] = 1e5;
  EXPECT_EQ(Judge(EstimateRatio(std::vector<double>(400, 200), b)), Verdict::kInconclusive);
}

TEST(Mean, HasStudentsIntervalWhenTheSpreadIsSmall) {
  // From a table of t at 95%, for 1, 4 and 9 degrees of freedom.
  for (const auto& [count, t] : {std::pair(2, 12.706), {5, 2.776}, {10, 2.262}}) {
    std::vector<double> samples(count, 1e6);
    samples[0] += count;  // The mean is then 1e6 + 1, and its standard error 1.
    const Estimate mean = EstimateMean(samples, 0.95);
    EXPECT_DOUBLE_EQ(mean.value, 1e6 + 1);
    EXPECT_NEAR(mean.high - mean.value, t, 1e-3);
  }
  EXPECT_DOUBLE_EQ(EstimateMean(std::vector{7.0}, 0.95).high, 7);
}

TEST(Mean, MustBePreciseTooIfSomeSamplesAreFarSlower) {
  std::vector<double> samples(100, 100);
  samples[50] = 1600;
  EXPECT_FALSE(IsPrecise(samples, samples, {}, 0.01));
  // Here the slow sample was the host's doing.
  EXPECT_TRUE(IsPrecise(samples, std::vector<double>(100, 100), {}, 0.01));
}

TEST(Ratio, VerdictFollowsTheInterval) {
  EXPECT_EQ(Judge({1.005, 1.002, 1.009}), Verdict::kSame);
  EXPECT_EQ(Judge({1.005, 1.002, 1.011}), Verdict::kSlower);
  EXPECT_EQ(Judge({0.9, 0.8, 0.999}), Verdict::kFaster);
  EXPECT_EQ(Judge({1, 0.98, 1.005}), Verdict::kInconclusive);
  EXPECT_EQ(Judge({1, 0.98, 1.005}, 0.03), Verdict::kSame);
  EXPECT_FALSE(IsDecided({1.005, 1.002, 1.011}, 0.01));
  EXPECT_TRUE(IsDecided({1.02, 1.002, 1.04}, 0.01));
}

TEST(Rounds, RenewWhatTheBudgetAffords) {
  const auto plan = [](double worker_ms, double block_ms) {
    return RoundPlanner({.most = Renewal::kWorkers,
                         .budget_ns = 2000 * kMs,
                         .shortest_ns = 10 * kMs,
                         .worker_ns = worker_ms * kMs,
                         .block_ns = block_ms * kMs});
  };
  using Plan = std::pair<Renewal, size_t>;
  const auto of = [](const RoundPlanner& made) { return Plan(made.renewal(), made.blocks()); };
  EXPECT_EQ(of(plan(40, 2)), Plan(Renewal::kWorkers, 30));
  EXPECT_EQ(of(plan(500, 2)), Plan(Renewal::kTensors, 5));
  EXPECT_EQ(of(plan(500, 400)), Plan(Renewal::kNothing, 1));

  RoundPlanner planner = plan(40, 2);
  planner.AddCost(500 * kMs);
  EXPECT_EQ(of(planner), Plan(Renewal::kWorkers, 30));
  planner.AddCost(500 * kMs);
  EXPECT_EQ(planner.renewal(), Renewal::kTensors);
}

TEST(Batches, GrowToFillTheTargetAndStayBounded) {
  EXPECT_EQ(NumberToFill(2 * kMs, 100, 1 * kMs), 200);
  EXPECT_EQ(NumberToFill(2 * kMs, 1, 50 * kMs), 1);
  uint64_t number = 1;
  for (int i = 0; i < 10; ++i) number = NumberToFill(2 * kMs, number, 0);
  EXPECT_EQ(number, kMaxNumber);
}

// Runs batches of a function that takes `call_ns`, on a clock that runs at `speed`.
void RunBatches(BatchSizer& sizer, double call_ns, double speed = 1) {
  for (int i = 0; !sizer.settled(); ++i) {
    ASSERT_LT(i, 20);
    const double ns = call_ns * sizer.number();
    sizer.Add(speed * ns, ns + 0.05 * kMs);
  }
}

TEST(Batches, AreNotSizedByOneInterruption) {
  BatchSizer sizer(2 * kMs);
  sizer.Add(100, 50 * kMs);
  EXPECT_FALSE(sizer.settled());
  RunBatches(sizer, 100);
  EXPECT_EQ(sizer.number(), 20'000);
  sizer.Add(20 * kMs, 20 * kMs);
  EXPECT_EQ(sizer.number(), 20'000);
  sizer.Add(20 * kMs, 20 * kMs);
  EXPECT_EQ(sizer.number(), 2000);
}

TEST(Batches, StopGrowingWithAFrozenClock) {
  BatchSizer sizer(2 * kMs);
  RunBatches(sizer, 100, 0);
  EXPECT_LT(100 * sizer.number(), 20 * kMs);
}

// The time at which a warm-up of 2 ms batches ends.
double RunWarmup(Warmup& warmup, const std::function<double(double)>& time_at) {
  double now = 2 * kMs;
  while (!warmup.Add(time_at(now), 2 * kMs, now)) now += 2 * kMs;
  return now;
}

TEST(Warmup, LastsUntilTheTimesSettle) {
  Warmup steady(1000 * kMs);
  EXPECT_EQ(RunWarmup(steady, [](double) { return 100; }), 100 * kMs);
  Warmup slow(2000 * kMs);
  RunWarmup(slow, [](double now) { return 100 + 25 * std::exp(-now / (200 * kMs)); });
  EXPECT_LT(slow.call_ns(), 101);
  EXPECT_FALSE(slow.cut_short());
}

TEST(Warmup, DoesNotCountTimeThatOthersTook) {
  Warmup warmup(1000 * kMs);
  int batches = 1;
  while (!warmup.Add(100, 2 * kMs, batches * 10 * kMs)) ++batches;
  EXPECT_EQ(batches, 50);
}

TEST(Warmup, SaysWhenItsLimitCutItShort) {
  Warmup warmup(300 * kMs);
  EXPECT_EQ(RunWarmup(warmup, [](double now) { return 1000 - now / kMs; }), 300 * kMs);
  EXPECT_TRUE(warmup.cut_short());
}

TEST(Warmup, DoesNotTakeNoiseForAFall) {
  Times times(0.2);
  for (int i = 0; i < 100; ++i) {
    Warmup warmup(80 * kMs);
    RunWarmup(warmup, [&](double) { return times.Next(); });
    EXPECT_FALSE(warmup.cut_short());
  }
}

// Each round has one sample, and takes `step`.
std::pair<Stop, size_t> RunSampling(const StoppingRule::Options& options, bool is_good_enough,
                                    double step) {
  StoppingRule rule(options);
  for (size_t count = 1;; ++count) {
    const auto stop = rule.Check(count, count, count * step, [&] { return is_good_enough; });
    if (stop) return {*stop, count};
  }
}

TEST(Stopping, SaysWhichRuleEndedIt) {
  using Ended = std::pair<Stop, size_t>;
  const StoppingRule::Options usual = {
      .budget_ns = 1000 * kMs, .fewest = 3, .shortest_ns = 250 * kMs};
  EXPECT_EQ(RunSampling(usual, true, 2 * kMs), Ended(Stop::kPrecision, 125));
  EXPECT_EQ(RunSampling(usual, false, 2 * kMs), Ended(Stop::kBudget, 500));
  EXPECT_EQ(RunSampling(usual, true, 5000 * kMs), Ended(Stop::kBudget, 3));
  EXPECT_EQ(RunSampling({.repeat = 7}, true, 5000 * kMs), Ended(Stop::kRepeat, 7));
}

TEST(Stopping, EndsWithAFrozenClock) {
  Warmup warmup(1000 * kMs);
  int batches = 1;
  while (!warmup.Add(0, 0, 0)) ASSERT_LT(++batches, 10'000);
  EXPECT_EQ(RunSampling({.budget_ns = kMs}, false, 0).first, Stop::kSampleLimit);
}

TEST(Clocks, MayDifferByTheCostOfAMessageAndNoMore) {
  EXPECT_TRUE(ClocksAgree(20 * kMs, 20.4 * kMs, 0.3 * kMs));
  EXPECT_FALSE(ClocksAgree(18 * kMs, 20.1 * kMs, 0.3 * kMs));
  EXPECT_FALSE(ClocksAgree(30 * kMs, 20.1 * kMs, 0.3 * kMs));
}

}  // namespace
}  // namespace farcall::stats
