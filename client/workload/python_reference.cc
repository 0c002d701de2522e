#include "client/workload/python_reference.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/compile/compile.h"
#include "client/session/connection.h"
#include "client/workload/load.h"
#include "common/posix/process.h"
#include "common/python/bridge.h"

namespace farcall::workload {
namespace {

// A Python that runs bridge.py's `serve`. Each message is its length in 8 bytes, and then itself.
class PythonProcess {
 public:
  struct Limits {
    Duration timeout;  // For one call. Zero means none.
    std::function<bool()> interrupted;
  };

  static std::shared_ptr<PythonProcess> Start(const Implementation& code, Limits limits) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
      ThrowIfError(ErrnoFailure("cannot start Python"));
    Fd near(ends[0]);
    const Fd far(ends[1]);
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
    const char* chosen = std::getenv("FARCALL_PYTHON");
    // Its stdout must not mix with the results. In a group of its own, it does not get Ctrl-C.
    absl::StatusOr<Process> process = Process::Start(
        {{chosen != nullptr && *chosen != '\0' ? chosen : "python3", "-c", bridge::Source(),
          code.module.name, code.function},
         {{STDIN_FILENO, nothing.get()}, {STDOUT_FILENO, STDERR_FILENO}, {3, far.get()}},
         /*own_group=*/true});
    if (!process.ok()) {
      throw Error(ErrorKind::kUnsupported,
                  Cat(process.status().message(), "; install Python 3.8 or later on this machine, ",
                      "or name one in FARCALL_PYTHON"));
    }
    return std::make_shared<PythonProcess>(*std::move(process), std::move(near), std::move(limits));
  }

  PythonProcess(Process process, Fd socket, Limits limits)
      : process_(std::move(process)), socket_(std::move(socket)), limits_(std::move(limits)) {}

  // What it says first. Importing a large library is not held to a call's timeout.
  std::string Description() {
    const absl::MutexLock lock(&mutex_);
    return Receive(Clock::time_point::max());
  }

  // Between calls the process is stopped, or a BLAS's spinning threads would disturb a local
  // server.
  std::string Call(const std::string& request) {
    const absl::MutexLock lock(&mutex_);
    const Clock::time_point end = limits_.timeout == Duration::zero()
                                      ? Clock::time_point::max()
                                      : Clock::now() + limits_.timeout;
    process_.Signal(SIGCONT);
    uint64_t size = request.size();
    Transfer(POLLOUT, reinterpret_cast<char*>(&size), sizeof(size), end);
    Transfer(POLLOUT, const_cast<char*>(request.data()), request.size(), end);
    return Receive(end);
  }

 private:
  std::string Receive(Clock::time_point end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    uint64_t size = 0;
    Transfer(POLLIN, reinterpret_cast<char*>(&size), sizeof(size), end);
    std::string reply(size, '\0');
    Transfer(POLLIN, reply.data(), reply.size(), end);
    process_.Signal(SIGSTOP);
    return reply;
  }

  void Transfer(int16_t direction, char* bytes, size_t size, Clock::time_point end)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    constexpr int kSliceMs = 100;
    while (size > 0) {
      pollfd wanted = {.fd = socket_.get(), .events = direction};
      if (poll(&wanted, 1, kSliceMs) <= 0) {
        if (limits_.interrupted && limits_.interrupted())
          Abandon(ErrorKind::kCancelled, "cancelled by the client");
        if (Clock::now() < end) continue;
        Abandon(ErrorKind::kRaised, Cat("it was stopped after ",
                                        absl::FormatDuration(absl::FromChrono(limits_.timeout))));
      }
      const ssize_t moved = direction == POLLIN
                                ? recv(socket_.get(), bytes, size, MSG_DONTWAIT)
                                : send(socket_.get(), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (moved < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (moved <= 0) ExplainDeath();
      bytes += moved;
      size -= moved;
    }
  }

  // A reply that came later would be taken for that of the next call.
  [[noreturn]] void Abandon(ErrorKind kind, const std::string& why) const {
    process_.Signal(SIGKILL);
    throw Error(kind, why);
  }

  [[noreturn]] void ExplainDeath() const {
    // Its descriptors close a moment before it can be seen to have ended.
    for (const auto end = Clock::now() + std::chrono::seconds(1);
         !process_.Poll() && Clock::now() < end;) {
      usleep(1000);
    }
    process_.Signal(SIGKILL);
    const Exit exit = process_.Wait();
    throw Error(ErrorKind::kRaised,
                Cat("Python ended on this machine, with ",
                    exit.signal != 0 ? Cat("the signal '", strsignal(exit.signal), "'")
                                     : Cat("status ", exit.code)));
  }

  absl::Mutex mutex_;
  const Process process_;
  const Fd socket_ ABSL_GUARDED_BY(mutex_);
  const Limits limits_;
};

}  // namespace

PackedFunc LocalReferenceOf(const Session& session, const Workload& job,
                            const Implementation& reference) {
  const std::string& file = reference.module.name;
  // The workload's own module may import what only the device has.
  const bool is_python_here = IsFileName(file) && compile::ExtensionOf(file) == ".py" &&
                              file != job.module.name && !job.check.reference_on_device;
  if (!reference.local.defined() && !is_python_here) return {};
  if (reference.signature || !reference.arguments.empty() || reference.setup ||
      reference.teardown) {
    ThrowIfError(
        BadArgument("a reference on the client takes the workload's own arguments, and no ",
                    "signature, set-up or tear-down"));
  }
  if (reference.local.defined()) return reference.local;
  const SessionOptions& options = client::ConnectionOf(session)->options();
  absl::StatusOr<PackedFunc> function = Catch([&] {
    ThrowIfError(InputFile::Open(file).status());
    const std::shared_ptr<PythonProcess> python = PythonProcess::Start(
        reference, {job.options.timeout.value_or(options.timeout), options.interrupted});
    return bridge::ReferenceFunction(python->Description(), [python](const std::string& request) {
      return python->Call(request);
    });
  });
  ThrowIfError(WithContext(function.status(), "the reference"));
  return *std::move(function);
}

}  // namespace farcall::workload
