#include "server/gateway/executor/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "server/gateway/executor/grants.h"
#include "server/gateway/executor/kill_switch.h"
#include "server/gateway/state/arena.h"
#include "server/ipc/affinity.h"

namespace farcall::server {
namespace {

using std::chrono::milliseconds;

// The worker begins a long batch while the gateway is still writing it.
constexpr uint64_t kTasksInPush = 32;
constexpr size_t kStderrTailSize = 2048;
// A worker's child may hold the doorbell open after the worker has died, so the gateway also asks.
constexpr milliseconds kLivenessInterval{250};
// Between closing its descriptors and being seen dead, a process frees its memory.
constexpr std::chrono::seconds kTimeToDie{2};
// Destructors run before a task begins. They belong to no operation, so no timeout covers them.
constexpr std::chrono::seconds kTimeToBegin{30};
// In a batch, a task may be charged with a pipe or two of the next one's output. Above this limit,
// that does not matter.
constexpr uint64_t kLeastOutputForBatches = 16 << 20;

std::string DescribeSignal(int number, std::string_view detail) {
  const char* name = sigabbrev_np(number);
  if (name == nullptr) return Cat("signal ", number);
  if (number == SIGKILL) detail = "perhaps the device ran out of memory";
  if (number == SIGABRT) detail = "abort() was called";
  if (number == SIGILL) detail = "illegal instruction; was it built for another CPU?";
  return Cat("SIG", name, " (",
             detail.empty() ? absl::AsciiStrToLower(sigdescr_np(number)) : std::string(detail),
             ")");
}

// A child inherits the setting, which is this thread's alone. A container may refuse it, and the
// child's addresses are then random after all.
absl::StatusOr<Process> StartUnrandomised(const Process::Options& options) {
  const int usual = personality(0xffffffff);
  const bool is_set = usual != -1 && personality(usual | ADDR_NO_RANDOMIZE) != -1;
  absl::StatusOr<Process> process = Process::Start(options);
  if (is_set) personality(usual);
  return process;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const Config& config, WorkerMonitor& monitor, const Arena& arena,
    const std::filesystem::path& folder, const Options& options) {
  FARCALL_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerLimits> limits,
                           monitor.AddWorker({arena.file(), arena.reach()}, folder));
  FARCALL_ASSIGN_OR_RETURN(const Fd control,
                           MakeSealedMemory("farcall-control", sizeof(ipc::Control)));
  FARCALL_ASSIGN_OR_RETURN(Mapping control_memory, Mapping::Shared(control, sizeof(ipc::Control)));
  reinterpret_cast<ipc::Control*>(control_memory.data())->gate.Open();
  FARCALL_ASSIGN_OR_RETURN(Pipe out, Pipe::Create());
  FARCALL_ASSIGN_OR_RETURN(Pipe err, Pipe::Create());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoFailure("cannot make a socket for a worker");
  }
  Fd doorbell(ends[0]);
  const Fd far_doorbell(ends[1]);
  const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));

  Process::Options start = {config.worker_command,
                            {{STDIN_FILENO, nothing.get()},
                             {STDOUT_FILENO, out.write_end.get()},
                             {STDERR_FILENO, err.write_end.get()},
                             {ipc::kDoorbellFd, far_doorbell.get()},
                             {ipc::kControlFd, control.get()},
                             {ipc::kArenaFd, arena.file().get()},
                             {ipc::kAffinityFd, monitor.affinity_socket()}},
                            /*own_group=*/true};
  start.environment = WorkerEnvironment(config, folder, options.environment);
  ipc::Launch launch = {
      .folder = folder,
      .cgroup = limits->cgroup(),
      .poll_ns = config.poll.count(),
      .max_file_size = config.max_disk,
      .sandbox = config.sandbox,
      .accelerators = !config.no_accelerators,
      .namespaces = options.runs_programs ? ipc::Namespaces::kWanted : ipc::Namespaces::kNone,
      .layout = options.layout,
      .readable = ReadablePaths(config),
      .writable = config.writable};
  launch.readable.push_back(folder.parent_path());
  std::ranges::move(launch.ToWords(), std::back_inserter(start.command));
  FARCALL_ASSIGN_OR_RETURN(Process process,
                           options.layout != 0 ? StartUnrandomised(start) : Process::Start(start));
  std::unique_ptr<WorkerProcess> worker(
      new WorkerProcess(config, monitor, limits, std::move(process), std::move(control_memory),
                        std::move(doorbell), std::move(out.read_end), std::move(err.read_end)));
  FARCALL_RETURN_IF_ERROR(limits->Adopt(worker->process_));
  FARCALL_ASSIGN_OR_RETURN(worker->kill_switch_, ArmKillSwitch(worker->process_.pid()));
  return worker;
}

WorkerProcess::WorkerProcess(const Config& config, WorkerMonitor& monitor,
                             std::shared_ptr<WorkerLimits> limits, Process process,
                             Mapping control_memory, Fd doorbell, Fd out, Fd err)
    : config_(config),
      monitor_(monitor),
      limits_(std::move(limits)),
      process_(std::move(process)),
      control_memory_(std::move(control_memory)),
      channel_(control().gateway, control().worker, std::move(doorbell)),
      outputs_{std::move(out), std::move(err)} {
  for (const Fd& output : outputs_) fcntl(output.get(), F_SETFL, O_NONBLOCK);
}

void WorkerProcess::Send(const ipc::Task& task, std::string_view data) {
  if (!task.has_grant() && tasks_sent_++ == tasks_answered_) stderr_tail_.clear();
  limits_->OnWork();
  monitor_.Wake();
  channel_.Queue(task, data);
  if ((tasks_sent_ - tasks_answered_) % kTasksInPush == 0) channel_.Push();
}

bool WorkerProcess::takes_batches() const { return config_.max_output >= kLeastOutputForBatches; }

uint64_t WorkerProcess::Kill() {
  CloseGateUnlessPast(tasks_sent_);
  process_.Signal(SIGKILL);
  return tasks_begun_.value_or(tasks_sent_) - std::min(tasks_answered_, tasks_sent_);
}

// Makes sure that the worker begins no further task, unless it has begun more than `task` already.
bool WorkerProcess::CloseGateUnlessPast(uint64_t task) {
  while (!tasks_begun_) {
    const uint64_t begun = control().gate.begun();
    // A gate that was written over lets nothing pass, but no longer says what had.
    if (begun < tasks_answered_ || begun > tasks_sent_) {
      tasks_begun_ = tasks_sent_;
    } else if (begun > task) {
      return false;
    } else if (control().gate.CloseAt(begun)) {
      tasks_begun_ = begun;
    }
  }
  return true;
}

absl::Status WorkerProcess::Receive(ipc::Answer& answer, std::string_view& data,
                                    const OperationContext& context, SessionHooks& hooks) {
  absl::Status status = Await(answer, data, context, hooks);
  if (status.ok() && answer.spent()) {
    status = Failure(ErrorKind::kCrashed, context.name, " crashed on ",
                     wire::Decode(answer.error()).message());
  }
  if (!status.ok()) {
    Kill();
    ForwardOutput(hooks);
  } else if (!answer.has_need() && !answer.has_hello()) {
    printed_ = 0;
    if (++tasks_answered_ == tasks_sent_) limits_->OnIdle();
  }
  if (!answer.has_need()) deadline_.reset();
  return status;
}

absl::Status WorkerProcess::Await(ipc::Answer& answer, std::string_view& data,
                                  const OperationContext& context, SessionHooks& hooks) {
  const auto move = [&] {
    const bool pushed = channel_.Push();
    if (!channel_.Pull()) return pushed;
    ForwardOutput(hooks);  // All that was printed before those bytes were written.
    return true;
  };
  for (bool alive = true, slept = false, missed = false;;) {
    const absl::StatusOr<bool> whole = channel_.Next(answer, data);
    if (!whole.ok()) {
      return Failure(ErrorKind::kCrashed, context.name,
                     " crashed: it wrote over the worker's own memory");
    }
    if (printed_ > config_.max_output && tasks_begun_) return TooMuchOutput(context);
    if (*whole && !answer.has_need()) return absl::OkStatus();
    const Duration poll = slept ? Duration::zero() : context.polls * config_.poll;
    if (!*whole && (move() || channel_.PollFor(poll, move))) continue;
    if (absl::Status reason = FindReasonToStop(context, hooks); !reason.ok()) {
      if (CloseGateUnlessPast(tasks_answered_ + 1) || *whole || missed) return reason;
      // The task has just finished, and the worker is in the next. So the answer is in the ring.
      missed = true;
      continue;
    }
    if (*whole) return absl::OkStatus();
    if (!alive) return ExplainDeath(context.name, hooks);
    hooks.BeforeSleep();
    alive = Sleep(context, hooks);
    slept = true;
  }
}

absl::Status WorkerProcess::FindReasonToStop(const OperationContext& context, SessionHooks& hooks) {
  if (printed_ > config_.max_output) return TooMuchOutput(context);
  FARCALL_RETURN_IF_ERROR(WithContext(hooks.Interruption(context.operation), context.name));
  const Clock::time_point now = hooks.Now();
  const bool begun = tasks_sent_ == tasks_answered_ || control().gate.begun() != tasks_answered_;
  if (!deadline_ || (begun && !deadline_->task_has_begun)) {
    const Duration allowed = begun ? context.timeout : kTimeToBegin;
    deadline_ = {allowed == Duration::zero() ? Clock::time_point::max() : now + allowed, begun};
  }
  if (now < deadline_->time) return absl::OkStatus();
  if (!deadline_->task_has_begun) {
    return Failure(ErrorKind::kTimedOut, "between calls, the worker hung for ",
                   kTimeToBegin.count(), " s, perhaps in a destructor, and was stopped");
  }
  return Failure(ErrorKind::kTimedOut, context.name, " timed out after ",
                 absl::FormatDuration(absl::FromChrono(context.timeout)), ", and was stopped",
                 context.limit);
}

absl::Status WorkerProcess::TooMuchOutput(const OperationContext& context) const {
  return Failure(ErrorKind::kOverQuota, context.name, " was stopped: it printed more than ",
                 config_.max_output, " bytes (--max-output)");
}

// Returns whether the worker is still there.
bool WorkerProcess::Sleep(const OperationContext& context, SessionHooks& hooks) {
  pollfd watched[] = {{channel_.doorbell(), POLLIN},
                      {outputs_[0].get(), POLLIN},
                      {outputs_[1].get(), POLLIN},
                      {hooks.alarm(), POLLIN}};
  Duration wait =
      std::clamp<Duration>(deadline_->time - hooks.Now(), Duration::zero(), kLivenessInterval);
  // Nothing rings when a task begins, so the gateway must look in time to start its clock.
  if (!deadline_->task_has_begun && context.timeout != Duration::zero()) {
    wait = std::min(wait, context.timeout / 2);
  }
  const int wait_ms = static_cast<int>(std::chrono::ceil<milliseconds>(wait).count());
  if (channel_.BeginSleep()) poll(watched, std::size(watched), wait_ms);
  if (watched[1].revents != 0 || watched[2].revents != 0) ForwardOutput(hooks);
  if (uint64_t count = 0; watched[3].revents != 0) {
    std::ignore = read(hooks.alarm(), &count, sizeof(count));
  }
  return channel_.EndSleep() && (watched[0].revents != 0 || !process_.Poll());
}

void WorkerProcess::ForwardOutput(SessionHooks& hooks) {
  pollfd watched[] = {{outputs_[0].get(), POLLIN}, {outputs_[1].get(), POLLIN}};
  if (poll(watched, 2, 0) <= 0) return;
  for (int i = 0; i < 2; ++i) {
    if (watched[i].revents == 0) continue;
    // All that a pipe holds: 16 pages.
    std::string text(16 * getpagesize(), '\0');
    const ssize_t count = read(outputs_[i].get(), text.data(), text.size());
    if (count == 0) outputs_[i] = Fd();
    if (count <= 0) continue;
    // Of a call that is stopped for its output, the client gets all that the limit allows.
    const uint64_t allowed = config_.max_output - std::min(printed_, config_.max_output);
    const bool cut = std::cmp_greater(count, allowed) && CloseGateUnlessPast(tasks_answered_ + 1);
    text.resize(cut ? allowed : count);
    printed_ += count;
    hooks.OnOutput(STDOUT_FILENO + i, text);
    if (STDOUT_FILENO + i != STDERR_FILENO) continue;
    stderr_tail_ += text;
    stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), kStderrTailSize));
  }
}

absl::Status WorkerProcess::ExplainDeath(std::string_view name, SessionHooks& hooks) {
  std::optional<Exit> exit;
  for (const auto end = Clock::now() + kTimeToDie;
       !(exit = process_.Poll()) && Clock::now() < end;) {
    usleep(200);
  }
  ForwardOutput(hooks);
  // A copy with an end, whatever the worker has left there.
  std::string words(control().crash_report, sizeof(control().crash_report));
  words.resize(std::strlen(words.c_str()));
  const size_t detail_end = std::min(words.find('\n'), words.size());

  std::string message(name);
  const bool between_calls = tasks_sent_ > 0 && Kill() == 0;
  if (const std::string cause = limits_->CauseOf(exit.value_or(Exit{})); !cause.empty()) {
    if (between_calls) message += " did not start, because code that an earlier call left running";
    return Failure(ErrorKind::kOverQuota, message, " was stopped: ", cause);
  }
  if (between_calls) message = "between calls, the worker";
  if (!exit) {
    message += " crashed: it closed the worker's own descriptors";
  } else if (exit->signal == 0) {
    message += Cat(" crashed: it called exit(", exit->code, ")");
  } else {
    message += " crashed: " + DescribeSignal(exit->signal, words.substr(0, detail_end));
  }
  message += std::string(absl::StripTrailingAsciiWhitespace(words.substr(detail_end)));
  if (!stderr_tail_.empty()) {
    message += Cat("\nits stderr ended:\n", absl::StripTrailingAsciiWhitespace(stderr_tail_));
  }
  return Failure(ErrorKind::kCrashed, message);
}

}  // namespace farcall::server
