// What the sessions of one server share.
#ifndef FARCALL_SERVER_GATEWAY_GATEWAY_H_
#define FARCALL_SERVER_GATEWAY_GATEWAY_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "server/gateway/bench/device_queue.h"
#include "server/gateway/config.h"
#include "server/gateway/content_cache.h"
#include "server/gateway/executor.h"
#include "server/gateway/metrics.h"
#include "server/gateway/roster.h"

namespace farcall::server {

// It is thread-safe, and must outlive its sessions.
class Gateway {
 public:
  // Fails if a worker cannot start, or a preloaded module cannot be loaded.
  static absl::StatusOr<std::unique_ptr<Gateway>> Create(Config config);
  ~Gateway();

  const Config& config() const { return config_; }
  const v1::ServerInfo& info() const { return info_; }
  ContentCache& cache() { return cache_; }
  DeviceQueue& queue() { return queue_; }
  Roster& roster() { return roster_; }
  Metrics& metrics() { return metrics_; }
  uint64_t tensor_bytes() const { return budget_.used; }

  absl::StatusOr<ModuleSource> FindRegistered(const std::string& name) const;
  absl::StatusOr<ModuleSource> FindOnDevice(const std::string& path) const;

  // The first time, it waits for a worker that has run nobody's code to open the drivers.
  absl::StatusOr<v1::DeviceList> ListDevices();

  // Gives the spare, whose worker has already started, and has another made.
  absl::StatusOr<std::unique_ptr<Executor>> TakeExecutor();

 private:
  Gateway(Config config, TemporaryFolder folder, Fd folder_lock);

  absl::Status Probe();
  void KeepSpare();

  const Config config_;
  const Fd folder_lock_;  // Tells other servers that `folder_` is in use.
  const TemporaryFolder folder_;
  MemoryBudget budget_;
  Watch watch_{config_};
  ContentCache cache_;
  DeviceQueue queue_;
  Roster roster_{config_.max_sessions};
  Metrics metrics_;
  v1::ServerInfo info_;
  std::mutex devices_mutex_;
  std::optional<v1::DeviceList> devices_;

  std::mutex mutex_;
  std::unique_ptr<Executor> spare_;
  bool spare_wanted_ = false;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread spare_keeper_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_GATEWAY_H_
