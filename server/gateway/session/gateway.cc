#include "server/gateway/session/gateway.h"

#include <sys/prctl.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/ipc/programs.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBuiltin = "builtin";
// TVM's global functions. It is not listed, because only loading it shows whether TVM is there.
constexpr const char* kTvmGlobals = "tvm";
constexpr std::chrono::seconds kPreloadTimeout{60};

}  // namespace

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Create(Config config) {
  FARCALL_ASSIGN_OR_RETURN(auto folder, ServerFolder::Create(config.cache_folder));
  std::unique_ptr<Gateway> gateway(new Gateway(std::move(config), std::move(folder)));
  FARCALL_RETURN_IF_ERROR(gateway->monitor_.Start());
  FARCALL_ASSIGN_OR_RETURN(
      gateway->spare_,
      SpareExecutor::Create([self = gateway.get()] { return self->MakeExecutor(); },
                            gateway->scheduler_));
  gateway->devices_.emplace(gateway->config_, *gateway->spare_, gateway->scheduler_);
  FARCALL_RETURN_IF_ERROR(gateway->DescribeServer());
  return gateway;
}

Gateway::Gateway(Config config, std::unique_ptr<ServerFolder> folder)
    : config_(std::move(config)),
      folder_(std::move(folder)),
      budget_{config_.max_memory, config_.max_device_memory},
      cache_(config_.cache_folder, config_.max_cache) {}

absl::StatusOr<std::unique_ptr<Executor>> Gateway::MakeExecutor() {
  cache_.FreeDiskFor(0);
  FARCALL_RETURN_IF_ERROR(folder_->Restore());
  return Executor::Create(config_, budget_, monitor_, folder_->path());
}

// Learns the machine from a worker that has run nobody's code, and tries the preloaded modules.
absl::Status Gateway::DescribeServer() {
  FARCALL_ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, TakeExecutor());
  FARCALL_ASSIGN_OR_RETURN(const v1::ServerInfo* machine, executor->Ready());
  info_ = *machine;
  info_.set_version(FARCALL_VERSION);
  if (monitor_.has_cgroups()) *info_.mutable_sandbox_detail() += "; each worker has a cgroup";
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
  if (name == kTvmGlobals || name == ipc::kProgramsModule) return ModuleSource{name};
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
  FARCALL_ASSIGN_OR_RETURN(const v1::DeviceList accelerators, devices_->ListAccelerators());
  v1::DeviceList list;
  *list.add_devices() = info_.cpu();
  list.MergeFrom(accelerators);
  return list;
}

}  // namespace farcall::server
