#include "server/gateway/executor/grants.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/value/status.h"
#include "server/ipc/programs.h"
#include "server/ipc/system_files.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSearchPaths[] = {"FARCALL_RUNTIME_PATH", "LD_LIBRARY_PATH"};
// Whole names and no patterns, so that no secret is passed on by chance.
constexpr const char* kHarmlessVariables[] = {"PATH",
                                              "LANG",
                                              "LC_ALL",
                                              "TZ",
                                              "QEMU_LD_PREFIX",
                                              "CUDA_DEVICE_ORDER",
                                              "CUDA_VISIBLE_DEVICES",
                                              "GPU_DEVICE_ORDINAL",
                                              "ROCR_VISIBLE_DEVICES",
                                              "RUSTICL_ENABLE",
                                              "ZE_AFFINITY_MASK",
                                              "OCL_ICD_VENDORS",
                                              "ASAN_OPTIONS",
                                              "TSAN_OPTIONS",
                                              "UBSAN_OPTIONS",
                                              "MKL_NUM_THREADS",
                                              "OMP_NUM_THREADS",
                                              "OPENBLAS_NUM_THREADS",
                                              "TVM_NUM_THREADS"};

// Whether `inner` is `outer` or is somewhere in it, through whatever links and mounts.
bool LiesUnder(const fs::path& inner, const fs::path& outer) {
  std::error_code ignored;
  for (fs::path next = fs::weakly_canonical(fs::absolute(inner), ignored);;
       next = next.parent_path()) {
    if (fs::equivalent(next, outer, ignored)) return true;
    if (!next.has_relative_path()) return false;
  }
}

}  // namespace

std::vector<std::string> WorkerEnvironment(const Config& config, const fs::path& home,
                                           std::span<const std::string> further) {
  std::map<std::string, std::string> values = {{"HOME", home}, {"TMPDIR", home}};
  const auto add = [&](const std::string& setting) {
    if (const size_t equals = setting.find('='); equals != std::string::npos) {
      values[setting.substr(0, equals)] = setting.substr(equals + 1);
    } else if (const char* own = std::getenv(setting.c_str())) {
      values[setting] = own;
    }
  };
  std::ranges::for_each(kSearchPaths, add);
  std::ranges::for_each(kHarmlessVariables, add);
  std::ranges::for_each(config.worker_variables, add);
  std::ranges::for_each(further, add);
  if (const std::vector<std::string>& command = config.worker_command; command.size() > 1) {
    values[ipc::kLauncherVariable] = absl::StrJoin(command.begin(), command.end() - 1, "\n");
  }
  std::vector<std::string> environment;
  environment.reserve(values.size());
  for (const auto& [name, value] : values) environment.push_back(Cat(name, "=", value));
  return environment;
}

std::vector<fs::path> ReadablePaths(const Config& config) {
  std::vector<fs::path> paths = config.readable;
  paths.insert(paths.end(), config.allowed_libraries.begin(), config.allowed_libraries.end());
  for (const auto& [name, path] : config.modules) paths.push_back(path);
  for (const char* variable : kSearchPaths) {
    const char* folders = std::getenv(variable);
    for (const auto folder : absl::StrSplit(folders == nullptr ? "" : folders, ':')) {
      if (fs::path path = Cat(folder); path.is_absolute()) paths.push_back(std::move(path));
    }
  }
  return paths;
}

std::optional<fs::path> GrantThatExposes(const Config& config, const fs::path& path) {
  std::vector<fs::path> grants = ReadablePaths(config);
  grants.insert(grants.end(), config.writable.begin(), config.writable.end());
  grants.insert(grants.end(), std::begin(ipc::kSystemFiles), std::end(ipc::kSystemFiles));
  for (const fs::path& grant : grants) {
    if (LiesUnder(path, grant) || LiesUnder(grant, path)) return grant;
  }
  return std::nullopt;
}

std::string GrantsVersion(const Config& config) {
  std::string version;
  for (const fs::path& path : ReadablePaths(config)) {
    struct stat about = {};
    stat(path.c_str(), &about);
    version += Cat(about.st_ino, " ");
  }
  // A worker is granted the device files that are there as it starts.
  for (const char* folder : {"/dev", "/dev/dri"}) {
    struct stat about = {};
    stat(folder, &about);
    version += Cat(about.st_mtim.tv_sec, ".", about.st_mtim.tv_nsec, " ");
  }
  return version;
}

}  // namespace farcall::server
