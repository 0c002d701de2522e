#include "server/gateway/transport/grpc_reactor.h"

namespace farcall::server {
namespace {

// How often the background thread looks whether sessions are still driving the queue. Twice this is
// the longest that a session which stops without a word can hold up the others.
constexpr std::chrono::milliseconds kLookInterval{2};

}  // namespace

void Reactor::Run() {
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
    (*static_cast<Completion*>(tag))(ok);
    const absl::MutexLock lock(&mutex_);
    while (polled_lately_.exchange(false) || polling_) {
      if (wanted_.WaitUntil(mutex_, Clock::now() + kLookInterval)) break;
    }
  }
}

bool Reactor::PollUntil(absl::FunctionRef<bool()> done, Duration budget) {
  if (poll_ == Duration::zero() || polling_.exchange(true)) return false;
  const bool succeeded = wire::PollFor(budget, [&] {
    void* tag = nullptr;
    bool ok = false;
    while (!done()) {
      const auto event = queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      if (event != grpc::CompletionQueue::GOT_EVENT) return false;
      (*static_cast<Completion*>(tag))(ok);
    }
    return true;
  });
  polled_lately_ = true;
  polling_ = false;
  if (!succeeded) StepAside();
  return succeeded;
}

void Reactor::StepAside() {
  const absl::MutexLock lock(&mutex_);
  polled_lately_ = false;
  wanted_.NotifyAll();
}

}  // namespace farcall::server
