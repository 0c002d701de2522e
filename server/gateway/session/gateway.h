// What the sessions of one server share.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_GATEWAY_H_
#define FARCALL_SERVER_GATEWAY_SESSION_GATEWAY_H_

#include <memory>
#include <optional>
#include <string>

#include "server/gateway/base/config.h"
#include "server/gateway/base/metrics.h"
#include "server/gateway/executor/device_inventory.h"
#include "server/gateway/executor/device_scheduler.h"
#include "server/gateway/executor/executor.h"
#include "server/gateway/executor/spare_executor.h"
#include "server/gateway/session/content_cache.h"
#include "server/gateway/session/server_folder.h"
#include "server/gateway/session/session_registry.h"

namespace farcall::server {

// The main function owns it, and it must outlive its sessions. Any thread may call it.
class Gateway {
 public:
  // Fails if a worker cannot start, or a preloaded module cannot be loaded.
  static absl::StatusOr<std::unique_ptr<Gateway>> Create(Config config);

  const Config& config() const { return config_; }
  const v1::ServerInfo& info() const { return info_; }
  ContentCache& cache() { return cache_; }
  DeviceScheduler& scheduler() { return scheduler_; }
  SessionRegistry& sessions() { return sessions_; }
  Metrics& metrics() { return metrics_; }
  uint64_t tensor_bytes() const { return budget_.used; }

  absl::StatusOr<ModuleSource> FindRegistered(const std::string& name) const;
  absl::StatusOr<ModuleSource> FindOnDevice(const std::string& path) const;

  // Lists the CPU and the accelerators. It may wait for a worker to open the drivers.
  absl::StatusOr<v1::DeviceList> ListDevices();

  // Gives an executor whose worker has usually started already, and has run nobody's code.
  absl::StatusOr<std::unique_ptr<Executor>> TakeExecutor() { return spare_->Take(); }
  // Saves starting a spare worker after the next session's.
  void ExpectOneSession() { spare_->MakeNoMore(); }

  // The health check: whether the server is not stopping, and a new session would get a worker.
  bool CanRunWork() { return !sessions_.closed() && spare_->CheckHealth(); }

 private:
  Gateway(Config config, std::unique_ptr<ServerFolder> folder);

  absl::StatusOr<std::unique_ptr<Executor>> MakeExecutor();
  absl::Status DescribeServer();

  const Config config_;
  const std::unique_ptr<ServerFolder> folder_;
  MemoryBudget budget_;
  WorkerMonitor monitor_{config_};
  ContentCache cache_;
  DeviceScheduler scheduler_;
  SessionRegistry sessions_{config_.max_sessions};
  Metrics metrics_;
  v1::ServerInfo info_;
  std::unique_ptr<SpareExecutor> spare_;
  std::optional<DeviceInventory> devices_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_GATEWAY_H_
