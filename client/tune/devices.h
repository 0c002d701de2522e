// Where a tuning run's work is done: on one session, or on the devices of a pool. Failure is thrown
// as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_DEVICES_H_
#define FARCALL_CLIENT_TUNE_DEVICES_H_

#include <functional>

#include "farcall/pool.h"

namespace farcall::tune {

// One run owns it, and only that run's thread may call it.
class Devices {
 public:
  using Job = std::function<void(Session& session, size_t index)>;

  virtual ~Devices() = default;

  // Runs `job` for each index below `count`, and waits. Jobs on different sessions run at once. One
  // whose device is lost may run again. Any other failure ends the rest.
  virtual void ForEach(size_t count, const Job& job) = 0;
  // How many jobs might run at once.
  virtual size_t width() const = 0;
  // Whether a session outlives the call that gave it to a job.
  virtual bool keeps_sessions() const = 0;

  void WithOne(const std::function<void(Session&)>& job) {
    ForEach(1, [&](Session& session, size_t) { job(session); });
  }
};

class OneSession : public Devices {
 public:
  explicit OneSession(Session& session) : session_(session) {}

  void ForEach(size_t count, const Job& job) override {
    for (size_t i = 0; i < count; ++i) job(session_, i);
  }
  size_t width() const override { return 1; }
  bool keeps_sessions() const override { return true; }

 private:
  Session& session_;
};

// Times from different kinds of device cannot be ranked together, so it keeps to the model of the
// first that it gets. Between calls it holds none.
class PoolDevices : public Devices {
 public:
  PoolDevices(const Pool& pool, PoolRequest request, SessionOptions options);

  void ForEach(size_t count, const Job& job) override;
  size_t width() const override { return width_; }
  bool keeps_sessions() const override { return false; }

 private:
  const Pool& pool_;
  PoolRequest request_;
  const SessionOptions options_;
  size_t width_ = 1;
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_DEVICES_H_
