#include "server/gateway/main/lifetime.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <iterator>

#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

constexpr int kReviewMs = 500;
constexpr int kDrainingMs = 50;

// Gives 0 if the time runs out first. The lifeline's closing counts as SIGINT.
int AwaitStop(const Fd& signals, int lifeline, int wait_ms) {
  pollfd reasons[] = {{signals.get(), POLLIN}, {lifeline, POLLIN}};
  if (poll(reasons, std::size(reasons), wait_ms) <= 0) return 0;
  signalfd_siginfo caught = {};
  if (reasons[0].revents == 0 || read(signals.get(), &caught, sizeof(caught)) < 0) return SIGINT;
  return static_cast<int>(caught.ssi_signo);
}

void StopTheRevoked(SessionRegistry& sessions, Authenticator& authenticator) {
  authenticator.Refresh();
  sessions.StopUnless([&](const Caller& caller) { return authenticator.Review(caller); });
}

}  // namespace

Fd CatchStopSignals() {
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigset_t blocked = stops;
  sigaddset(&blocked, SIGHUP);  // Owners send it after editing the tokens, which need no signal.
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return Fd(signalfd(-1, &stops, SFD_CLOEXEC));
}

void RunUntilStopped(SessionRegistry& sessions, Authenticator& authenticator, const Fd& signals,
                     int lifeline, Duration drain, PoolMembership* membership) {
  int caught = 0;
  while ((caught = AwaitStop(signals, lifeline, authenticator.wants_token() ? kReviewMs : -1)) ==
         0) {
    StopTheRevoked(sessions, authenticator);
  }
  if (membership != nullptr) membership->Leave();
  sessions.Close();
  if (caught == SIGTERM && drain > Duration::zero()) {
    Log(Level::kInfo, "draining", {{"sessions", uint64_t{sessions.size()}}});
    const Clock::time_point end = Clock::now() + drain;
    while (sessions.size() > 0 && Clock::now() < end &&
           AwaitStop(signals, lifeline, kDrainingMs) == 0) {
      StopTheRevoked(sessions, authenticator);
    }
  }
  Log(Level::kInfo, "stopping", {{"sessions", uint64_t{sessions.size()}}});
  sessions.StopUnless(
      [](const Caller&) { return Failure(ErrorKind::kUnavailable, "the server was stopped"); });
}

}  // namespace farcall::server
