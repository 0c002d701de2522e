// A session's executors: one for its modules and tensors and, once it runs a whole program, one for
// those.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_EXECUTORS_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_EXECUTORS_H_

#include <memory>

#include "server/gateway/executor/executor.h"

namespace farcall::server {

// The Session owns it, and calls it on the session's thread. It must outlive the session's values.
class SessionExecutors {
 public:
  explicit SessionExecutors(std::unique_ptr<Executor> main) : main_(std::move(main)) {}

  Executor& main() const { return *main_; }

  absl::StatusOr<Executor*> ForPrograms() {
    if (programs_ == nullptr) {
      FARCALL_ASSIGN_OR_RETURN(programs_, main_->CreateForPrograms());
    }
    return programs_.get();
  }

  // The one that can run a job on this module or function.
  Executor& Of(ArgValue value) const {
    return programs_ != nullptr && programs_->Owns(value) ? *programs_ : *main_;
  }

  void FlushReleases() const {
    main_->FlushReleases();
    if (programs_ != nullptr) programs_->FlushReleases();
  }

 private:
  const std::unique_ptr<Executor> main_;
  std::unique_ptr<Executor> programs_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_EXECUTORS_H_
