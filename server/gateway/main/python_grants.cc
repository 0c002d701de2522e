#include "server/gateway/main/python_grants.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

// It passes over scripts, such as pyenv's, whose installation cannot be told. Empty if there is
// none.
std::filesystem::path FindBinary(const std::string& name) {
  const char* folders = std::getenv("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders == nullptr ? "" : folders, ':')) {
    std::filesystem::path path = std::filesystem::path(Cat(folder)) / name;
    const absl::StatusOr<Mapping> file = Mapping::OfFile(path);
    if (path.is_absolute() && file.ok() && file->view().starts_with("\177ELF")) return path;
  }
  return {};
}

}  // namespace

void GrantPython(std::string chosen, bool is_private, Config& config) {
  namespace fs = std::filesystem;
  if (const char* set = std::getenv("FARCALL_PYTHON"); chosen.empty() && set != nullptr)
    chosen = set;
  if (chosen.empty() && !is_private) return;
  const fs::path program = chosen.find('/') != chosen.npos
                               ? fs::absolute(chosen)
                               : FindBinary(chosen.empty() ? "python3" : chosen);
  if (chosen.empty() && program.empty()) return;
  // The worker reports one that is missing, to whoever needs it.
  config.worker_variables.push_back(
      Cat("FARCALL_PYTHON=", program.empty() ? chosen : program.string()));
  std::error_code missing;
  const fs::path real = fs::canonical(program, missing);
  if (missing) return;

  std::vector<fs::path> needed = {real};
  std::vector<fs::path> prefixes = {real.parent_path().parent_path()};
  const fs::path environment = program.parent_path().parent_path();
  if (const absl::StatusOr<std::string> settings = ReadFile(environment / "pyvenv.cfg");
      settings.ok()) {
    needed.push_back(environment / "pyvenv.cfg");
    prefixes.push_back(environment);
    for (const absl::string_view line : absl::StrSplit(*settings, '\n')) {
      const std::pair<std::string, std::string> setting =
          absl::StrSplit(line, absl::MaxSplits('=', 1));
      if (absl::StripAsciiWhitespace(setting.first) != "home") continue;
      prefixes.push_back(fs::path(Cat(absl::StripAsciiWhitespace(setting.second))).parent_path());
    }
  }
  for (const fs::path& prefix : prefixes)
    needed.insert(needed.end(), {prefix / "lib", prefix / "lib64"});
  for (fs::path& path : needed) {
    if (path.is_absolute() && fs::exists(path, missing)) config.readable.push_back(std::move(path));
  }
}

}  // namespace farcall::server
