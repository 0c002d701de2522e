// Functions that try what the sandbox forbids, on what a test has set up. Each gives 0 or errno.
#include <arpa/inet.h>
#include <farcall/module.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <random>

namespace {

using Text = const std::string&;

int Outcome(int64_t result) { return result < 0 ? errno : 0; }

// Runs `attempt` in a child, which is not its group's leader and can be spent.
int InChild(int (*attempt)(int), int argument = 0) {
  const pid_t child = fork();
  if (child == 0) _exit(attempt(argument));
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int Open(Text path, int flags) { return Outcome(open(path.c_str(), flags | O_CLOEXEC, 0600)); }

int Reach(int socket, const void* address, socklen_t size) {
  if (socket < 0) return errno;
  const auto* to = static_cast<const sockaddr*>(address);
  if (sendto(socket, "x", 1, MSG_NOSIGNAL, to, size) == 1) return 0;
  return Outcome(connect(socket, to, size));
}

int ReachPort(int type, int port) {
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  return Reach(socket(AF_INET, type, 0), &address, sizeof(address));
}

int ReachPath(int socket, Text path) {
  sockaddr_un address = {AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return Reach(socket, &address, sizeof(address));
}

}  // namespace

FARCALL_EXPORT(read, [](Text path) { return Open(path, O_RDONLY); });
FARCALL_EXPORT(write, [](Text path) { return Open(path, O_WRONLY); });
FARCALL_EXPORT(create, [](Text path) { return Open(path, O_WRONLY | O_CREAT); });
FARCALL_EXPORT(empty, [](Text path) { return Open(path, O_RDONLY | O_TRUNC); });
FARCALL_EXPORT(truncate, [](Text path) { return Outcome(truncate(path.c_str(), 0)); });
FARCALL_EXPORT(chmod, [](Text path) { return Outcome(chmod(path.c_str(), 0700)); });
FARCALL_EXPORT(fchmod, [](Text path) { return Outcome(fchmod(open(path.c_str(), 0), 0700)); });
FARCALL_EXPORT(chown, [](Text path) { return Outcome(chown(path.c_str(), getuid(), getgid())); });
FARCALL_EXPORT(touch, [](Text path) { return Outcome(utimensat(AT_FDCWD, path.c_str(), {}, 0)); });
FARCALL_EXPORT(tag, [](Text path) { return Outcome(setxattr(path.c_str(), "user.x", "", 0, 0)); });
FARCALL_EXPORT(set_flags, [](Text path) {
  const int flags = FS_NODUMP_FL;
  return Outcome(ioctl(open(path.c_str(), O_RDONLY), FS_IOC_SETFLAGS, &flags));
});
FARCALL_EXPORT(link, [](Text path) { return Outcome(link(path.c_str(), "linked")); });
FARCALL_EXPORT(take, [](Text path) { return Outcome(rename(path.c_str(), "taken")); });
FARCALL_EXPORT(remove, [](Text path) { return Outcome(unlink(path.c_str())); });
FARCALL_EXPORT(symlink,
               [](Text path, Text name) { return Outcome(symlink(path.c_str(), name.c_str())); });
FARCALL_EXPORT(mkdir, [](Text path, int mode) { return Outcome(mkdir(path.c_str(), mode)); });

FARCALL_EXPORT(tcp, [](int port) { return ReachPort(SOCK_STREAM, port); });
FARCALL_EXPORT(udp, [](int port) { return ReachPort(SOCK_DGRAM, port); });
FARCALL_EXPORT(stream, [](Text path) { return ReachPath(socket(AF_UNIX, SOCK_STREAM, 0), path); });
FARCALL_EXPORT(datagram, [](Text path) {
  int pair[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  return ReachPath(pair[0], path);
});

// SIGURG does nothing to a process that gets it.
FARCALL_EXPORT(signal, [](int pid) { return Outcome(kill(pid, SIGURG)); });
FARCALL_EXPORT(signal_thread, [](int pid) { return Outcome(tgkill(pid, pid, SIGURG)); });
FARCALL_EXPORT(queue_signal, [](int pid) { return Outcome(sigqueue(pid, SIGURG, {})); });
FARCALL_EXPORT(signal_by_pidfd, [](int pid) {
  const int64_t handle = syscall(SYS_pidfd_open, pid, 0);
  return Outcome(handle < 0 ? handle : syscall(SYS_pidfd_send_signal, handle, SIGURG, 0, 0));
});
// The kernel ignores the high half of the command.
FARCALL_EXPORT(signal_by_owner, [](int pid) {
  return Outcome(syscall(SYS_fcntl, STDIN_FILENO, F_SETOWN | int64_t{1} << 32, pid));
});
FARCALL_EXPORT(kill, [](int pid) { return Outcome(kill(pid, SIGKILL)); });
FARCALL_EXPORT(limit, [](int pid) {
  const rlimit none = {0, 0};
  return Outcome(prlimit(pid, RLIMIT_CORE, &none, nullptr));
});
FARCALL_EXPORT(renice, [](int pid) {
  return Outcome(setpriority(PRIO_PROCESS, pid, getpriority(PRIO_PROCESS, pid)));
});
// Each of these sets what the process already has.
FARCALL_EXPORT(pin, [](int pid) {
  cpu_set_t cpus;
  sched_getaffinity(pid, sizeof(cpus), &cpus);
  return Outcome(sched_setaffinity(pid, sizeof(cpus), &cpus));
});
FARCALL_EXPORT(pin_by_wide_id, [](int pid) {
  cpu_set_t cpus;
  sched_getaffinity(pid, sizeof(cpus), &cpus);
  return Outcome(syscall(SYS_sched_setaffinity, pid | int64_t{1} << 32, sizeof(cpus), &cpus));
});
FARCALL_EXPORT(schedule, [](int pid) {
  const sched_param ordinary = {};
  return Outcome(sched_setscheduler(pid, SCHED_OTHER, &ordinary));
});
FARCALL_EXPORT(set_priority, [](int pid) {
  const sched_param ordinary = {};
  return Outcome(sched_setparam(pid, &ordinary));
});
FARCALL_EXPORT(set_io_priority, [](int pid) {
  constexpr int kOfProcess = 1;
  return Outcome(syscall(SYS_ioprio_set, kOfProcess, pid, 0));
});
FARCALL_EXPORT(trace, [](int pid) {
  return InChild([](int whom) { return Outcome(ptrace(PTRACE_SEIZE, whom, 0, 0)); }, pid);
});
// Address 0 is not mapped, so where this is allowed it fails with EFAULT.
FARCALL_EXPORT(peek, [](int pid) {
  char byte = 0;
  const iovec here = {&byte, 1};
  const iovec there = {nullptr, 1};
  return process_vm_readv(pid, &here, 1, &there, 1, 0) < 0 && errno != EFAULT ? errno : 0;
});

FARCALL_EXPORT(setsid, [] { return InChild([](int) { return Outcome(setsid()); }); });
FARCALL_EXPORT(setpgid, [] { return InChild([](int) { return Outcome(setpgid(0, 0)); }); });
FARCALL_EXPORT(unshare, [] { return InChild([](int) { return Outcome(unshare(CLONE_FS)); }); });
FARCALL_EXPORT(outlive,
               [] { return InChild([](int) { return Outcome(prctl(PR_SET_PDEATHSIG, 0)); }); });

// Starts `sleep`, for the test to look at.
FARCALL_EXPORT(start_program, [] {
  const pid_t child = fork();
  if (child == 0) _exit(execl("/bin/sleep", "sleep", "60", nullptr));
  return child;
});
FARCALL_EXPORT(pid, [] { return getpid(); });
FARCALL_EXPORT(variables, [] {
  std::vector<farcall::RetValue> all;
  for (char** next = environ; *next != nullptr; ++next) all.emplace_back(std::string(*next));
  return farcall::List::Of(std::move(all));
});

// Random bytes, to the socket and to the memory that the worker shares with the gateway.
FARCALL_EXPORT(garble_socket, [](int size) {
  const std::string garbage(size, 'g');
  return Outcome(send(3, garbage.data(), garbage.size(), MSG_NOSIGNAL));
});
FARCALL_EXPORT(garble_memory, [](Text name, int seed, size_t most) {
  std::mt19937 random(seed);
  FILE* maps = std::fopen("/proc/self/maps", "r");
  for (char line[512]; std::fgets(line, sizeof(line), maps) != nullptr;) {
    void* start = nullptr;
    void* end = nullptr;
    if (!std::strstr(line, name.c_str()) || std::sscanf(line, "%p-%p", &start, &end) != 2) continue;
    auto* bytes = static_cast<volatile char*>(start);
    for (size_t i = 0; i < most && bytes + i < end; ++i) bytes[i] = static_cast<char>(random());
  }
  std::fclose(maps);
});
