// Runs the fuzzers' targets on their seeds, and on each input that once broke one.
#include <gtest/gtest.h>

#include "common/posix/file.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

class Replay : public testing::TestWithParam<Target> {};

// A seed that is refused would leave the fuzzer at the door.
TEST_P(Replay, SeedsAreAcceptedAndFoundInputsBreakNoRule) {
  const Target& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(target.run(seeds[i])) << "seed " << i;
  for (const auto& entry : std::filesystem::directory_iterator(FARCALL_FOUND)) {
    const std::filesystem::path& path = entry.path();
    if (!path.filename().string().starts_with(Cat(target.name, "-"))) continue;
    EXPECT_NO_THROW(target.run(ValueOrThrow(ReadFile(path)))) << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, testing::ValuesIn(AllTargets()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace farcall::fuzz
