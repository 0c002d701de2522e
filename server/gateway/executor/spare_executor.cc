#include "server/gateway/executor/spare_executor.h"

#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

// Half of what --probe waits.
constexpr std::chrono::seconds kHealthPatience{2};

bool IsFitForUse(const std::unique_ptr<Executor>& executor) {
  std::error_code ignored;
  return executor != nullptr && executor->has_current_grants() &&
         std::filesystem::exists(executor->files_folder(), ignored);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SpareExecutor>> SpareExecutor::Create(Factory make,
                                                                     DeviceScheduler& scheduler) {
  std::unique_ptr<SpareExecutor> keeper(new SpareExecutor(std::move(make), scheduler));
  FARCALL_ASSIGN_OR_RETURN(keeper->thread_, StartThread([self = keeper.get()] { self->Run(); }));
  return keeper;
}

SpareExecutor::~SpareExecutor() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  changed_.NotifyAll();
  hooks_.Cancel();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::unique_ptr<Executor>> SpareExecutor::Take() {
  std::unique_ptr<Executor> spare;
  {
    const absl::MutexLock lock(&mutex_);
    spare = std::move(spare_);
    spare_wanted_ = replaces_;
  }
  changed_.NotifyAll();
  if (IsFitForUse(spare)) return spare;
  spare.reset();
  return make_();
}

void SpareExecutor::MakeNoMore() {
  const absl::MutexLock lock(&mutex_);
  replaces_ = false;
}

bool SpareExecutor::CheckHealth() {
  const bool may_check = !scheduler_.in_use();
  const Clock::time_point deadline = Clock::now() + kHealthPatience;
  const absl::MutexLock lock(&mutex_);
  if (!may_check) return healthy_;
  const uint64_t check = ++checks_asked_;
  changed_.NotifyAll();
  while (checks_done_ < check && changed_.WaitUntil(mutex_, deadline)) {
  }
  return healthy_;
}

void SpareExecutor::Run() {
  pthread_setname_np(pthread_self(), "spare");
  const absl::MutexLock lock(&mutex_);
  while (!stopping_) {
    const uint64_t check = checks_asked_;
    const bool is_check = check > checks_done_;
    if (!is_check && (!spare_wanted_ || spare_ != nullptr)) {
      changed_.Wait(mutex_);
      continue;
    }
    spare_wanted_ = false;
    std::unique_ptr<Executor> spare = std::move(spare_);
    mutex_.Unlock();
    // If this fails, the next session meets the same failure itself, and reports it.
    const absl::Status status = Prepare(spare, is_check);
    if (!status.ok()) spare.reset();
    mutex_.Lock();
    spare_ = std::move(spare);
    if (!is_check || stopping_) continue;
    if (std::exchange(healthy_, status.ok()) != status.ok()) {
      Log(status.ok() ? Level::kInfo : Level::kError, status.ok() ? "healthy" : "unhealthy",
          {{"message", Cat(status.message())}});
    }
    checks_done_ = check;
    changed_.NotifyAll();
  }
}

absl::Status SpareExecutor::Prepare(std::unique_ptr<Executor>& spare, bool await_worker) try {
  if (!IsFitForUse(spare)) {
    spare.reset();
    FARCALL_ASSIGN_OR_RETURN(spare, make_());
    spare->Attach(hooks_, {});
  }
  if (!await_worker) return absl::OkStatus();
  hooks_.participant().set_busy(true);
  absl::Status status = spare->Ready().status();
  hooks_.participant().set_busy(false);
  return status;
} catch (const std::exception& error) {
  return Failure(ErrorKind::kInternal, "cannot make a spare worker: ", error.what());
}

}  // namespace farcall::server
