#include "server/gateway/gateway.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/gateway/log.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBuiltin = "builtin";
// TVM's global functions. It is not listed, because only loading it shows whether TVM is there.
constexpr const char* kTvmGlobals = "tvm";
constexpr std::chrono::seconds kPreloadTimeout{60};

// Not valid if another process has the lock and `flags` says not to wait.
Fd LockFolder(const fs::path& folder, int flags) {
  Fd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(lock.get(), LOCK_EX | flags) == 0 ? std::move(lock) : Fd();
}

// A server that was killed could not remove its folder, but its lock went with it. Only a name that
// TemporaryFolder gives counts, since --cache-dir may have had a "sessions" of the owner's own.
void RemoveLeftovers(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator next(parent, error), end; next != end; next.increment(error)) {
    if (fnmatch("farcall-??????", next->path().filename().c_str(), 0) != 0) continue;
    if (LockFolder(*next, LOCK_NB).valid()) fs::remove_all(*next, error);
  }
}

bool IsWithin(const fs::path& path, const fs::path& root) {
  return std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first == root.end();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Create(Config config) {
  // Beside the cache, because uploads enter it as hard links.
  const fs::path parent = config.cache_folder / kSessionsFolder;
  FARCALL_RETURN_IF_ERROR(MakeFolders(parent));
  std::unique_ptr<Gateway> gateway;
  {
    const Fd one_at_a_time = LockFolder(parent, 0);
    RemoveLeftovers(parent);
    FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create(parent));
    Fd lock = LockFolder(folder.path(), LOCK_NB);
    gateway.reset(new Gateway(std::move(config), std::move(folder), std::move(lock)));
  }
  FARCALL_RETURN_IF_ERROR(gateway->Probe());
  return gateway;
}

Gateway::Gateway(Config config, TemporaryFolder folder, Fd folder_lock)
    : config_(std::move(config)),
      folder_lock_(std::move(folder_lock)),
      folder_(std::move(folder)),
      budget_{config_.max_memory, config_.max_device_memory},
      cache_(config_.cache_folder, config_.max_cache),
      spare_keeper_([this] { KeepSpare(); }) {}

Gateway::~Gateway() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  spare_keeper_.join();
}

// Learns the machine from a worker that has run nobody's code, and tries the preloaded modules.
absl::Status Gateway::Probe() {
  FARCALL_ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, TakeExecutor());
  FARCALL_ASSIGN_OR_RETURN(const v1::ServerInfo* machine, executor->Ready());
  info_ = *machine;
  info_.set_version(FARCALL_VERSION);
  if (watch_.has_cgroups()) *info_.mutable_sandbox_detail() += "; each worker has a cgroup";
  // Without Landlock, nothing else keeps workers out of this process's /proc/PID/mem and environ.
  if (info_.sandbox() == ipc::kSeccompTier) prctl(PR_SET_DUMPABLE, 0);
  info_.add_modules(kBuiltin);
  for (const auto& [name, path] : config_.modules) {
    if (name == kBuiltin) return BadArgument("the module name '", kBuiltin, "' is taken");
    FARCALL_RETURN_IF_ERROR(WithContext(
        executor->Load({name, path}, {.timeout = kPreloadTimeout}).status(), "--module"));
    info_.add_modules(name);
  }
  return absl::OkStatus();
}

absl::StatusOr<ModuleSource> Gateway::FindRegistered(const std::string& name) const {
  if (name == kBuiltin) return ModuleSource{name};
  if (const auto found = config_.modules.find(name); found != config_.modules.end()) {
    return ModuleSource{name, found->second};
  }
  if (name == kTvmGlobals) return ModuleSource{name};
  return Failure(ErrorKind::kNotFound, "the server has no module '", name, "'; it has ",
                 absl::StrJoin(info_.modules(), ", "));
}

absl::StatusOr<ModuleSource> Gateway::FindOnDevice(const std::string& path) const {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  if (error || !fs::path(path).is_absolute() ||
      std::none_of(config_.allowed_libraries.begin(), config_.allowed_libraries.end(),
                   [&](const fs::path& allowed) { return IsWithin(real, allowed); })) {
    return Failure(ErrorKind::kRefused, "the server does not allow loading ", path,
                   " from its own disk; its owner can allow an absolute path with --allow-library");
  }
  return ModuleSource{fs::path(path).filename(), real};
}

absl::StatusOr<v1::DeviceList> Gateway::ListDevices() {
  const std::lock_guard lock(devices_mutex_);
  if (devices_) return *devices_;
  FARCALL_ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, TakeExecutor());
  const auto accelerators = executor->ListAccelerators({.timeout = kPreloadTimeout});
  *devices_.emplace().add_devices() = info_.cpu();
  if (accelerators.ok()) {
    devices_->MergeFrom(*accelerators);
  } else {
    Log(Level::kError, "driver_failed", {{"message", Cat(accelerators.status().message())}});
  }
  return *devices_;
}

absl::StatusOr<std::unique_ptr<Executor>> Gateway::TakeExecutor() {
  std::unique_ptr<Executor> spare;
  {
    const std::lock_guard lock(mutex_);
    spare = std::move(spare_);
    spare_wanted_ = true;
  }
  changed_.notify_all();
  if (spare != nullptr && spare->has_current_grants()) return spare;
  return Executor::Create(config_, budget_, watch_, folder_.path());
}

void Gateway::KeepSpare() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || (spare_wanted_ && spare_ == nullptr); });
    if (stopping_) return;
    spare_wanted_ = false;
    lock.unlock();
    // If this fails, the next session meets the same failure itself, and reports it.
    auto made = Executor::Create(config_, budget_, watch_, folder_.path());
    lock.lock();
    if (made.ok()) spare_ = *std::move(made);
  }
}

}  // namespace farcall::server
