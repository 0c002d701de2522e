#include "common/wire/polling.h"

#include <gtest/gtest.h>

#include "absl/cleanup/cleanup.h"

namespace farcall::wire {
namespace {

using std::chrono::microseconds;
using std::chrono::seconds;

TEST(PollBudget, StretchesForAClientThatIsJustTooLateAndStopsForASlowOne) {
  PollBudget budget(microseconds(200));
  budget.OnSlept(microseconds(300));
  EXPECT_EQ(budget.next(), microseconds(1000));
  budget.OnSlept(seconds(1));
  EXPECT_EQ(budget.next(), microseconds(200));
  budget.OnPolled();
  budget.OnSlept(seconds(1));
  EXPECT_EQ(budget.next(), microseconds(200));
  budget.OnSlept(seconds(1));
  EXPECT_EQ(budget.next(), Duration::zero());
  budget.OnSlept(microseconds(50));
  EXPECT_EQ(budget.next(), microseconds(200));
}

TEST(PollBudget, NeverTurnsPollingOn) {
  PollBudget budget(Duration::zero());
  for (const int slept : {0, 300, 1'000'000, 0}) {
    budget.OnSlept(microseconds(slept));
    EXPECT_EQ(budget.next(), Duration::zero());
  }
}

TEST(OthersPollToo, HoldsUntilAThreadHasBeenAloneForAWhile) {
  std::thread(OthersPollToo).join();
  EXPECT_TRUE(OthersPollToo());
  for (int i = 0; i < 100; ++i) OthersPollToo();
  EXPECT_FALSE(OthersPollToo());
}

TEST(PollFor, AfterALostSliceItPollsOnlyForAPeerOnAnotherCpu) {
  no_yielding_until = Clock::now() + seconds(60);
  const absl::Cleanup restore = [] { no_yielding_until = {}; };
  const auto ready = [] { return true; };
  EXPECT_FALSE(PollFor(kDefaultPoll, ready));
  EXPECT_TRUE(PollFor(kDefaultPoll, ready, /*peer_is_elsewhere=*/true));
  EXPECT_FALSE(PollFor(Duration::zero(), ready, /*peer_is_elsewhere=*/true));
}

}  // namespace
}  // namespace farcall::wire
