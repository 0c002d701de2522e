#include "client/launch/archives.h"

#include <cstdlib>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::client {
namespace {

namespace fs = std::filesystem;

fs::path DefaultArchiveFolder() {
  if (const char* chosen = std::getenv("FARCALL_ARCHIVES"); chosen != nullptr && *chosen != '\0') {
    return chosen;
  }
  // The Python package has bin/ and share/ inside its own folder, as links if it is in a checkout.
  std::error_code absent;
  fs::path prefix = fs::canonical(OwnFolder() / "share", absent).parent_path();
  if (absent) prefix = OwnFolder().parent_path();
  const fs::path checkout = prefix.parent_path();
  const bool is_built_here = fs::exists(checkout / "scripts/package.sh", absent);
  return is_built_here ? checkout / "dist" : prefix / "share/farcall/archives";
}

}  // namespace

absl::StatusOr<std::string> ArchitectureOfDevice(std::string_view description) {
  const std::vector<std::string> words = absl::StrSplit(Cat(description), ' ');
  if (words.size() == 3 && words[0] == "Linux") {
    const std::string& machine = words[1];
    const bool is_wide = words[2] == "64";
    if (is_wide && (machine == "x86_64" || machine == "aarch64" || machine == "riscv64")) {
      return machine;
    }
    if (machine == "armv7l" || machine == "armv8l" || machine == "aarch64") return "armv7";
  }
  return Failure(ErrorKind::kUnsupported, "the device is ", description,
                 "-bit, but the server is for Linux on x86_64, aarch64, armv7 or riscv64");
}

std::string ReleaseName(std::string_view architecture) {
  return Cat("farcall-", FARCALL_VERSION, "-linux-", architecture);
}

absl::StatusOr<fs::path> FindArchive(std::string_view architecture, fs::path folder) {
  if (folder.empty()) folder = DefaultArchiveFolder();
  const std::string name = ReleaseName(architecture) + ".tar.gz";
  if (std::error_code absent; fs::exists(folder / name, absent)) return folder / name;
  return Failure(ErrorKind::kNotFound, "the device needs ", name, ", which is not in ",
                 folder.string(), "; install Farcall's wheel, or make it with ./dev package ",
                 architecture, " and name its folder in FARCALL_ARCHIVES");
}

}  // namespace farcall::client
