// Lets the private servers of one machine take turns, whichever users they belong to.
//
// To hold the lock is to have a socket bound to a name in Linux's abstract namespace. The kernel
// frees the name when its process dies, there is no file for another user to tamper with, and a
// waiter can ask who has it. A second name marks the server that is next. Each server must pass
// through it, so one that gives the lock up cannot take it back before a waiter has had its turn.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_MACHINE_LOCK_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_MACHINE_LOCK_H_

#include <optional>
#include <string>
#include <utility>

#include "common/posix/file.h"

namespace farcall::server {

// A DeviceScheduler owns it. It is not thread-safe, and no method waits.
class MachineLock {
 public:
  // The servers of every version must agree on it.
  static constexpr char kOfPrivateServers[] = "farcall-timing-v1";

  explicit MachineLock(std::string name) : name_(std::move(name)) {}

  // After false, call it again, or call StopWaiting.
  absl::StatusOr<bool> TryAcquire();
  void StopWaiting() { next_ = Fd(); }
  void Release() { held_ = Fd(); }

  // For the holder: whether another server waits.
  bool IsWanted() const;
  // For a waiter: "process 1234 of user 1000", which holds the lock or is ahead in the line.
  std::optional<std::string> WhoIsAhead() const;

 private:
  std::string next_name() const { return name_ + "-next"; }

  const std::string name_;
  Fd next_;
  Fd held_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_MACHINE_LOCK_H_
