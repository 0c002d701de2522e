// When a pool's servers compact etcd. test_upkeep.py has them do it, short of filling a gigabyte.
#include "common/pool/compactor.h"

#include <gtest/gtest.h>

namespace farcall::pool {
namespace {

std::optional<Duration> HistoryToKeep(int64_t mebibytes, int64_t quota_mebibytes, bool is_shared) {
  etcd::Usage usage;
  usage.set_bytes_in_use(mebibytes << 20);
  usage.set_quota_bytes(quota_mebibytes << 20);
  return Compactor::HistoryToKeep(usage, is_shared);
}

TEST(Compactor, LeavesASharedEtcdAloneUntilItIsHalfFull) {
  EXPECT_FALSE(HistoryToKeep(1000, 0, true));
  EXPECT_EQ(HistoryToKeep(1100, 0, true), std::chrono::minutes(5));
  EXPECT_FALSE(HistoryToKeep(1100, 8192, true));
}

TEST(Compactor, KeepsItsOwnEtcdSmallAndWithinASmallQuota) {
  EXPECT_FALSE(HistoryToKeep(10, 0, false));
  EXPECT_TRUE(HistoryToKeep(20, 0, false));
  EXPECT_TRUE(HistoryToKeep(10, 16, false));
}

}  // namespace
}  // namespace farcall::pool
