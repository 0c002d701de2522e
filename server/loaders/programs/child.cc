#include "server/loaders/programs/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

namespace farcall::server::programs {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr size_t kMostOutputBytes = 1 << 20;
constexpr size_t kPipeBytes = 64 << 10;
// After output, more or the exit is likely to follow at once, and can share its round trip.
constexpr milliseconds kGrace{2};
// How long output that never pauses is gathered.
constexpr milliseconds kLongestGathering{20};
constexpr int kPassedSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

std::set<pid_t>& LivePrograms() {
  static std::set<pid_t> programs;
  return programs;
}

// As process 1, the worker inherits whatever a program has left behind.
void ReapOrphans() {
  for (siginfo_t ended = {};
       getpid() == 1 && waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
       ended.si_pid != 0 && !LivePrograms().contains(ended.si_pid);
       ended = {}) {
    waitpid(ended.si_pid, nullptr, 0);
  }
}

void ReadFrom(Fd& pipe, std::string& text) {
  const size_t before = text.size();
  text.resize(before + kPipeBytes);
  const ssize_t count = read(pipe.get(), text.data() + before, kPipeBytes);
  text.resize(before + std::max<ssize_t>(count, 0));
  if (count == 0) pipe = Fd();
}

}  // namespace

Child::Child(const Command& command, bool merge) : input_(ValueOrThrow(Pipe::Create())) {
  Pipe output = ValueOrThrow(Pipe::Create());
  Pipe errors = ValueOrThrow(Pipe::Create());
  // A server that was started by nohup, or as a background job, has passed on that it ignores
  // these.
  for (const int number : kPassedSignals) std::signal(number, SIG_DFL);
  process_.emplace(command.Start({{STDIN_FILENO, input_.read_end.get()},
                                  {STDOUT_FILENO, output.write_end.get()},
                                  {STDERR_FILENO, (merge ? output : errors).write_end.get()}}));
  LivePrograms().insert(process_->pid());
  output_ = std::move(output.read_end);
  errors_ = std::move(errors.read_end);
  fcntl(input_.write_end.get(), F_SETFL, O_NONBLOCK);
}

Child::~Child() {
  LivePrograms().erase(process_->pid());
  // For process 1, "all others" are those in its namespace, which is what programs have left.
  if (getpid() == 1 && LivePrograms().empty()) kill(-1, SIGKILL);
}

Child::Exchanged Child::Exchange(std::string_view input, bool ends_input, milliseconds wait) {
  ReapOrphans();
  unwritten_ += input;
  input_ended_ |= ends_input;
  const bool had_input = !unwritten_.empty();
  Exchanged exchanged;
  for (Clock::time_point end = Clock::now() + wait;;) {
    // It is asked first, so that what the program wrote last is read before its exit is reported.
    const std::optional<Exit> exit = process_->Poll();
    const bool moved = Move(exit ? milliseconds(0) : kGrace, exchanged);
    const size_t gathered = exchanged.output.size() + exchanged.errors.size();
    exchanged.wants_input = unwritten_.empty() && !input_ended_;
    // A process closes its pipes a moment before it has exited, which is not worth a round trip.
    if (!exit && !moved && process_->Poll()) continue;
    if (exit && !moved) exchanged.exit = exit;
    if (gathered != 0) end = std::min(end, Clock::now() + kLongestGathering);
    if (exchanged.exit || (gathered != 0 && !moved) || gathered >= kMostOutputBytes ||
        (had_input && exchanged.wants_input) || (!exit && Clock::now() >= end)) {
      return exchanged;
    }
  }
}

bool Child::Move(milliseconds wait, Exchanged& exchanged) {
  if (input_ended_ && unwritten_.empty()) input_.write_end = Fd();
  pollfd watched[] = {{unwritten_.empty() ? -1 : input_.write_end.get(), POLLOUT},
                      {output_.get(), POLLIN},
                      {errors_.get(), POLLIN}};
  if (poll(watched, std::size(watched), static_cast<int>(wait.count())) <= 0) return false;
  if (watched[0].revents != 0) {
    unwritten_.erase(
        0, std::max<ssize_t>(write(watched[0].fd, unwritten_.data(), unwritten_.size()), 0));
  }
  if (watched[1].revents != 0) ReadFrom(output_, exchanged.output);
  if (watched[2].revents != 0) ReadFrom(errors_, exchanged.errors);
  return true;
}

// Before Linux 6.12 the sandbox lets a signal go only to the worker's whole group.
void Child::Signal(int number) {
  if (std::ranges::count(kPassedSignals, number) == 0) {
    throw Error(ErrorKind::kBadArgument,
                Cat("the signal ", number, " cannot be passed on to a program"));
  }
  const sighandler_t before = std::signal(number, SIG_IGN);
  kill(0, number);
  std::signal(number, before);
}

}  // namespace farcall::server::programs
