// What the CLI's tests cannot reach with a real server: other machines, and odd descriptions.
#include "client/compile/compile.h"

#include <cstdlib>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/posix/process.h"

namespace farcall::compile {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class BuildTest : public testing::Test {
 protected:
  BuildTest() {
    setenv("XDG_CACHE_HOME", folder_.path().c_str(), 1);
    ThrowIfError(WriteFile(source_, "int twice(int x) { return 2 * x; }\n"));
  }

  const TemporaryFolder folder_ = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path source_ = folder_.path() / "twice.c";
  const ServerInfo arm_ = {.triple = "aarch64-linux-gnu", .cpu_features = {"crc", "dotprod"}};
};

TEST_F(BuildTest, CrossCompilesWithTheServersFeatures) {
  const Library library = ValueOrThrow(Build({source_}, arm_));
  EXPECT_THAT(library.commands[0], Contains("-march=armv8-a+crc+dotprod"));
  EXPECT_EQ(library.path.filename(), "twice.c");
  constexpr size_t kElfMachineOffset = 18;
  EXPECT_EQ(ValueOrThrow(ReadFile(library.path)).substr(kElfMachineOffset, 1), "\xb7");
}

TEST_F(BuildTest, LeavesOutFeaturesThatTheCompilerDoesNotKnow) {
  const ServerInfo server = {.triple = arm_.triple,
                             .cpu_features = {"crc", "of-next-year", "lse /x", "dotprod"}};
  EXPECT_THAT(ValueOrThrow(Build({source_}, server)).commands[0],
              Contains("-march=armv8-a+crc+dotprod"));
}

TEST_F(BuildTest, TheUsersCpuReplacesTheServersFeatures) {
  EXPECT_THAT(ValueOrThrow(Build({source_}, arm_, {.flags = {"-mcpu=cortex-a53"}})).commands[0],
              Not(Contains(StartsWith("-march"))));
}

TEST_F(BuildTest, TunesForEachServersOwnCpu) {
  ServerInfo server = arm_;
  for (const char* core : {"cortex-a53", "cortex-a76"}) {
    server.cpu_architecture = core;
    const Library library = ValueOrThrow(Build({source_}, server));
    EXPECT_THAT(library.commands[0], Contains(Cat("-mtune=", core)));
    EXPECT_FALSE(library.cached);
  }
  server.cpu_architecture = "of-next-year";
  EXPECT_THAT(ValueOrThrow(Build({source_}, server)).commands[0],
              Not(Contains(StartsWith("-mtune"))));
}

TEST_F(BuildTest, NativeMeansTheServersCpu) {
  const Library library = ValueOrThrow(Build({source_}, arm_, {.flags = {"-march=native"}}));
  EXPECT_THAT(library.commands[0], Contains("-march=armv8-a+crc+dotprod"));
  EXPECT_THAT(library.commands[0], Not(Contains("-march=native")));
}

TEST_F(BuildTest, RefusesATripleThatIsAPath) {
  const absl::Status status = Build({source_}, {.triple = "./aarch64-linux-gnu"}).status();
  EXPECT_THAT(std::string(status.message()), HasSubstr("is not a target triple"));
}

TEST_F(BuildTest, RefusesACompilerForAnotherArchitecture) {
  const absl::Status status =
      Build({source_}, {.triple = "riscv64-linux-gnu"}, {.compiler = {"gcc"}}).status();
  EXPECT_THAT(std::string(status.message()), HasSubstr("but the server runs riscv64-linux-gnu"));
}

TEST_F(BuildTest, RemovesTheLibraryWithItsOwner) {
  const std::filesystem::path path = ValueOrThrow(Build({source_}, arm_)).path;
  EXPECT_FALSE(std::filesystem::exists(path.parent_path()));
}

TEST(WordsTest, SplitsWithQuotesAndExpandsNothing) {
  EXPECT_THAT(ValueOrThrow(SplitWords(R"( -I'a b'  "-DX=\"\n\"" c\ d '' $HOME;* )")),
              ElementsAre("-Ia b", R"(-DX="\n")", "c d", "", "$HOME;*"));
  EXPECT_FALSE(SplitWords("-I'a").ok());
}

TEST(WordsTest, AShellReadsAJoinedLineAsTheSameWords) {
  const std::string line = JoinWords({"printf", "<%s>", "a b", "", "it's", "$HOME", "*"});
  EXPECT_EQ(ValueOrThrow(RunCommand({"sh", "-c", line})).output, "<a b><><it's><$HOME><*>");
}

}  // namespace
}  // namespace farcall::compile
