// What the worker makes of the kernel's readings. The readings here are made up.
#include "server/worker/meters.h"

#include "gtest/gtest.h"

namespace farcall::server {
namespace {

TEST(Noise, IsAllThatAThreadWhichNeverSleptDidNotGet) {
  // Another process had 300, and the hypervisor took 100.
  ThreadUsage usage = {
      .wall_ns = 1000, .thread_cpu_ns = 600, .process_cpu_ns = 600, .wait_ns = 300};
  EXPECT_EQ(usage.NoiseNs(), 400);
  usage.wait_ns.reset();
  EXPECT_EQ(usage.NoiseNs(), 0);
}

TEST(Noise, LeavesOutSleepAndTheFunctionsOwnThreads) {
  ThreadUsage usage = {
      .wall_ns = 1000, .thread_cpu_ns = 200, .process_cpu_ns = 200, .wait_ns = 300, .sleeps = 1};
  EXPECT_EQ(usage.NoiseNs(), 300);
  usage.process_cpu_ns = 450;
  EXPECT_EQ(usage.NoiseNs(), 50);
  usage.process_cpu_ns = 5000;
  EXPECT_EQ(usage.NoiseNs(), 0);
}

TEST(Counters, AreDroppedIfTheThreadRanOnAnotherKindOfCore) {
  const CounterReading earlier = {.enabled_ns = 9000, .running_ns = 2000};
  const auto is_complete = [&](uint64_t enabled_ns, uint64_t running_ns) {
    const CounterReading now = {.enabled_ns = 9000 + enabled_ns, .running_ns = 2000 + running_ns};
    return now.IsCompleteSince(earlier);
  };
  EXPECT_TRUE(is_complete(1000, 1000));
  EXPECT_FALSE(is_complete(1000, 600));
  EXPECT_FALSE(is_complete(1000, 0));
  EXPECT_FALSE(is_complete(0, 0));
}

}  // namespace
}  // namespace farcall::server
