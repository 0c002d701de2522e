// A pool of devices, whose servers have registered in etcd. docs/pools.md is the guide.
//
//   farcall::Pool pool("boards", {.etcd = "etcd1:2379,etcd2:2379"});
//   farcall::PooledSession session = pool.Acquire({.labels = {{"arch", "aarch64"}}});
//
// Failure is thrown as a farcall::Error.
#ifndef FARCALL_POOL_H_
#define FARCALL_POOL_H_

#include <chrono>
#include <exception>
#include <filesystem>
#include <functional>
#include <future>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "farcall/session.h"

namespace farcall {

using Labels = std::map<std::string, std::string>;

struct PoolOptions {
  // Endpoints, joined by commas. By default $FARCALL_ETCD.
  std::string etcd;
  // A folder, by default $FARCALL_ETCD_CREDENTIALS. The devices' own are in SessionOptions.
  std::filesystem::path etcd_credentials;
  // Use devices without TLS, whose servers were given --insecure.
  bool insecure = false;
};

struct PoolRequest {
  // The device must have all of them. Each has "address", "arch" and "model".
  Labels labels;
  // The higher goes first, and equals go in the order that they came.
  int priority = 0;
  // After this long without a device, it fails with kUnavailable. Zero takes only a free one.
  std::chrono::nanoseconds wait = std::chrono::minutes(10);
  // Told what the request is waiting for, whenever that changes.
  std::function<void(std::string_view reason)> on_wait;
};

struct PoolStatus {
  struct Device {
    std::string address;
    Labels labels;
    std::string holder;  // Empty if it is free.
    std::chrono::system_clock::time_point held_since;
  };
  struct Waiter {
    std::string client;
    int priority = 0;
    Labels labels;
  };

  std::vector<Device> devices;  // By address.
  std::vector<Waiter> queue;    // The next to be served is first.
};

// The only session on its device, which is free again when the session ends. It needs neither the
// Pool nor etcd.
class PooledSession : public Session {
 public:
  PooledSession(Session session, Labels labels)
      : Session(std::move(session)), labels_(std::move(labels)) {}

  const Labels& labels() const { return labels_; }

 private:
  Labels labels_;
};

namespace client {
class PoolClient;
}  // namespace client

// It is thread-safe, and has no thread of its own. Copies share a connection to etcd.
class FARCALL_API Pool {
 public:
  // Does not wait for etcd.
  explicit Pool(const std::string& name, const PoolOptions& options = {});

  // Waits its turn. `options.interrupted` ends the wait too.
  PooledSession Acquire(const PoolRequest& request = {}, const SessionOptions& options = {}) const;

  PoolStatus Status() const;

  // Calls `function(session, job)` for each of `jobs`, with a thread for each device that it gets,
  // and waits for them all. Each future is ready, with what its job returned or threw. A result
  // must not be a value on the device, because the session ends.
  //
  // A job whose device is lost is run again, three times in all. One that fails in any other way
  // is not. If no device can be had, the jobs that are left fail with the reason.
  template <typename Function, typename Jobs>
  auto Map(const Function& function, const Jobs& jobs, const PoolRequest& request = {},
           const SessionOptions& options = {}) const {
    using Result = std::decay_t<decltype(function(std::declval<PooledSession&>(), jobs[0]))>;
    std::vector<std::promise<Result>> promises(std::size(jobs));
    const auto run = [&](PooledSession& session, size_t i) {
      if constexpr (std::is_void_v<Result>) {
        function(session, jobs[i]);
        promises[i].set_value();
      } else {
        promises[i].set_value(function(session, jobs[i]));
      }
    };
    const std::vector<std::exception_ptr> failures = Spread(promises.size(), run, request, options);
    std::vector<std::future<Result>> futures;
    futures.reserve(promises.size());
    for (size_t i = 0; i < promises.size(); ++i) {
      if (failures[i]) promises[i].set_exception(failures[i]);
      futures.push_back(promises[i].get_future());
    }
    return futures;
  }

 private:
  std::vector<std::exception_ptr> Spread(size_t count,
                                         const std::function<void(PooledSession&, size_t)>& run,
                                         const PoolRequest& request,
                                         const SessionOptions& options) const;

  std::shared_ptr<client::PoolClient> client_;
};

}  // namespace farcall

#endif  // FARCALL_POOL_H_
