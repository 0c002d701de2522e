// Where a fetched file goes, whatever path a server gives for it.
#include "client/run/fetch.h"

#include <gtest/gtest.h>

#include "common/posix/file.h"

namespace farcall::run {
namespace {

TEST(Fetch, NoPathLeadsOutOfTheNamedFolder) {
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path top = folder.path() / "out";
  std::filesystem::create_directory(top);
  std::filesystem::create_directory_symlink(folder.path(), top / "link");

  EXPECT_EQ(DestinationOf(top, ""), top);
  EXPECT_EQ(DestinationOf(top, "a/..b"), top / "a/..b");
  const std::vector<std::string> escapes = {
      "..",    "../x",     "a/../../x", folder.path() / "x",   "link/x",
      "link/", "./link/x", "link/.",    std::string("..\0", 3)};
  for (const std::string& path : escapes) EXPECT_THROW(DestinationOf(top, path), Error) << path;
}

}  // namespace
}  // namespace farcall::run
