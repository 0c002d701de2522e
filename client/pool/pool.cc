#include "farcall/pool.h"

#include <list>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "client/pool/job_dispatcher.h"
#include "client/pool/waiter.h"

namespace farcall {

Pool::Pool(const std::string& name, const PoolOptions& options)
    : client_(ValueOrThrow(client::PoolClient::Open(name, options))) {}

PooledSession Pool::Acquire(const PoolRequest& request, const SessionOptions& options) const {
  return ValueOrThrow(client::AwaitDevice(*client_, request, options));
}

PoolStatus Pool::Status() const { return ValueOrThrow(client_->Status({})); }

std::vector<std::exception_ptr> Pool::Spread(size_t count,
                                             const std::function<void(PooledSession&, size_t)>& run,
                                             const PoolRequest& request,
                                             const SessionOptions& options) const {
  client::JobDispatcher dispatcher(client_, count, request);
  // Null for a job that succeeded, and nothing for one that has not run.
  std::vector<std::optional<std::exception_ptr>> outcomes(count);
  const auto serve = [&](client::JobDispatcher::Start start) {
    for (std::optional<size_t> job = start.job; job;) {
      std::optional<ErrorKind> failure;
      try {
        run(start.session, *job);
        outcomes[*job] = nullptr;
      } catch (const Error& error) {
        failure = error.kind();
        outcomes[*job] = std::current_exception();
      } catch (...) {
        failure = ErrorKind::kRaised;
        outcomes[*job] = std::current_exception();
      }
      job = dispatcher.Finish(*job, failure, start.session);
    }
  };

  std::exception_ptr why_not_run;
  try {
    std::list<std::future<void>> threads;  // Destroying one joins it.
    const absl::Cleanup stop = [&] { dispatcher.Stop(); };
    while (std::optional<client::JobDispatcher::Start> start =
               ValueOrThrow(dispatcher.AcquireDevice(options))) {
      threads.remove_if([](const std::future<void>& thread) {
        return thread.wait_for(Duration::zero()) == std::future_status::ready;
      });
      threads.push_back(std::async(std::launch::async, serve, *std::move(start)));
    }
  } catch (const std::exception&) {
    why_not_run = std::current_exception();
  }
  std::vector<std::exception_ptr> failures;
  failures.reserve(count);
  for (const auto& outcome : outcomes) failures.push_back(outcome.value_or(why_not_run));
  return failures;
}

}  // namespace farcall
