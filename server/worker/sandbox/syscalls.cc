// There are two filters, and a call must pass both. One lists the calls that are allowed, so that
// what a later kernel adds is not. The other picks out the harmful uses of those calls: libseccomp
// cannot say "any value but these" in a list of what is allowed. A third, small one has the
// gateway decide on sched_setaffinity.
#include "server/worker/sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <set>

#include "absl/strings/str_split.h"
#include "common/posix/descriptor_message.h"
#include "server/ipc/affinity.h"

namespace farcall::server {
namespace {

// Left out on purpose, unless the next list has them: sockets, tracing, namespaces, mounts, keys,
// System V IPC and io_uring; setsid and setpgid, by which a process would leave its group; and
// truncate, chmod, chown, utime and setxattr, which change files behind Landlock's back. Names that
// a CPU lacks are skipped.
constexpr const char* kAllowed =
    // Memory.
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy "
    // Descriptors.
    "close close_range copy_file_range dup dup2 dup3 epoll_create epoll_create1 epoll_ctl "
    "epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 fadvise64 fcntl fdatasync flock fstat "
    "fstatfs fsync ftruncate getdents getdents64 ioctl lseek pipe pipe2 poll ppoll pread64 preadv "
    "preadv2 pselect6 pwrite64 pwritev pwritev2 read readahead readv select sendfile splice write "
    "writev "
    // Sockets that it already has.
    "getpeername getsockname getsockopt recvfrom recvmsg sendmsg sendto shutdown "
    // Paths.
    "access chdir creat faccessat faccessat2 fchdir getcwd link linkat lstat mkdir mkdirat "
    "newfstatat open openat readlink readlinkat rename renameat renameat2 rmdir stat statfs statx "
    "symlink symlinkat umask unlink unlinkat "
    // Threads and processes.
    "arch_prctl clone execve execveat exit exit_group fork futex futex_waitv prctl restart_syscall "
    "riscv_flush_icache rseq sched_setaffinity sched_yield set_robust_list set_tid_address "
    "setrlimit vfork wait4 waitid "
    // Its own signals, and time.
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep pause "
    "rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "setitimer sigaltstack signalfd signalfd4 time timer_create timer_delete timer_getoverrun "
    "timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime times "
    // Questions.
    "capget getcpu getegid geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority "
    "getrandom getresgid getresuid getrlimit getrusage getsid gettid getuid "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval riscv_hwprobe sysinfo uname "
    // What 32-bit Arm has for those, with wider offsets, ids and times.
    "_llseek _newselect arm_fadvise64_64 cacheflush clock_getres_time64 clock_gettime64 "
    "clock_nanosleep_time64 fcntl64 fstat64 fstatat64 fstatfs64 ftruncate64 futex_time64 get_tls "
    "getegid32 geteuid32 getgid32 getgroups32 getresgid32 getresuid32 getuid32 lstat64 mmap2 "
    "ppoll_time64 pselect6_time64 recv rt_sigtimedwait_time64 sched_rr_get_interval_time64 send "
    "sendfile64 set_tls sigreturn stat64 statfs64 timer_gettime64 timer_settime64 "
    "timerfd_gettime64 timerfd_settime64 ugetrlimit";

// A process can trace only the others of its run. LeakSanitizer fails every program without that.
constexpr const char* kAllowedInNamespaces =
    "ptrace process_vm_readv process_vm_writev "
    "fgetxattr flistxattr getxattr lgetxattr listxattr llistxattr "
    "accept accept4 bind connect listen recvmmsg sendmmsg setsockopt socketpair "
    "chmod chown fchmod fchmodat fchown fchownat futimesat lchown mknod mknodat truncate utime "
    "utimensat utimes pidfd_open pidfd_send_signal tkill "
    "chown32 fchown32 lchown32 recvmmsg_time64 truncate64 utimensat_time64";

// Since Linux 5.1, a new call has the same number on every CPU. C libraries try these first, and
// use an older one only after ENOSYS.
constexpr int kFirstNewCall = 424;
constexpr int kLastNewCall = 511;

constexpr uint32_t kForbidden = SCMP_ACT_ERRNO(EPERM);

// The kernel reads only the low half of an `int` argument, so a filter must not read more.
scmp_arg_cmp HasBits(unsigned argument, uint32_t mask, uint32_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, bits};
}

scmp_arg_cmp ArgumentIs(unsigned argument, uint32_t value) {
  return HasBits(argument, UINT32_MAX, value);
}

class Filter {
 public:
  explicit Filter(uint32_t otherwise) : context_(seccomp_init(otherwise), seccomp_release) {
    seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1);
    seccomp_attr_set(context_.get(), SCMP_FLTATR_API_SYSRAWRC, 1);
    // Before Linux 5.16 a filter also turns speculative stores off, which would change timings.
    seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_SSB, 1);
  }

  // The call's arguments must meet all of `conditions`.
  void Add(uint32_t action, int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    if (call < 0 || error_ != 0) return;
    error_ =
        seccomp_rule_add_array(context_.get(), action, call, conditions.size(), conditions.begin());
  }

  absl::Status Load() {
    if (error_ == 0) error_ = seccomp_load(context_.get());
    errno = -error_;
    return error_ == 0 ? absl::OkStatus() : ErrnoFailure("cannot load a seccomp filter");
  }

  // After Load, for a filter that has SCMP_ACT_NOTIFY.
  Fd TakeListener() { return Fd(seccomp_notify_fd(context_.get())); }

 private:
  std::unique_ptr<void, void (*)(void*)> context_;
  int error_ = 0;
};

absl::Status ForbidHarmfulUses(const SyscallRules& rules) {
  Filter filter(SCMP_ACT_ALLOW);
  // New namespaces, and children that would be the gateway's.
  for (const uint32_t flag : {CLONE_NEWUSER, CLONE_PARENT}) {
    filter.Add(kForbidden, SCMP_SYS(clone), {HasBits(0, flag, flag)});
  }
  // Outliving the gateway, and hiding from its monitor.
  for (const int option : {PR_SET_PDEATHSIG, PR_SET_DUMPABLE}) {
    filter.Add(kForbidden, SCMP_SYS(prctl), {ArgumentIs(0, option)});
  }
  // A descriptor's owner gets its signals, and a lease holds up whoever opens the file.
  for (const int command : {F_SETOWN, F_SETOWN_EX, F_SETLEASE}) {
    filter.Add(kForbidden, SCMP_SYS(fcntl), {ArgumentIs(1, command)});
    filter.Add(kForbidden, SCMP_SYS(fcntl64), {ArgumentIs(1, command)});
  }
  // Typing into the owner's terminal.
  for (const int request : {TIOCSTI, TIOCLINUX}) {
    filter.Add(kForbidden, SCMP_SYS(ioctl), {ArgumentIs(1, request)});
  }
  // Those of sockets and file systems, which change things through a read-only descriptor.
  for (const int family : {0x89, int{'f'}, int{'v'}, int{'X'}, 0x94, 0xf5}) {
    filter.Add(kForbidden, SCMP_SYS(ioctl),
               {HasBits(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, family << _IOC_TYPESHIFT)});
  }
  // Before Linux 6.2, Landlock lets a file that is not opened for writing be emptied.
  for (const auto& [call, flags] : {std::pair(SCMP_SYS(open), 1), {SCMP_SYS(openat), 2}}) {
    filter.Add(kForbidden, call, {HasBits(flags, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)});
    filter.Add(kForbidden, call, {HasBits(flags, O_ACCMODE, O_ACCMODE)});
  }
  if (rules.has_namespaces) {
    // Outside the namespaces, such a file would give the server's rights to whoever runs it.
    for (const uint32_t bit : {S_ISUID, S_ISGID}) {
      filter.Add(kForbidden, SCMP_SYS(chmod), {HasBits(1, bit, bit)});
      filter.Add(kForbidden, SCMP_SYS(fchmod), {HasBits(1, bit, bit)});
      filter.Add(kForbidden, SCMP_SYS(fchmodat), {HasBits(2, bit, bit)});
    }
    return filter.Load();
  }
  // Without chmod, the code could never open such a folder again.
  for (const uint32_t right : {S_IRUSR, S_IWUSR, S_IXUSR}) {
    filter.Add(kForbidden, SCMP_SYS(mkdir), {HasBits(1, right, 0)});
    filter.Add(kForbidden, SCMP_SYS(mkdirat), {HasBits(2, right, 0)});
    filter.Add(kForbidden, SCMP_SYS(umask), {HasBits(0, right, right)});
  }
  return filter.Load();
}

void AllowSignals(Filter& filter, bool anywhere) {
  for (const int call :
       {SCMP_SYS(kill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo)}) {
    if (anywhere) {
      filter.Add(SCMP_ACT_ALLOW, call);
    } else {
      filter.Add(SCMP_ACT_ALLOW, call, {ArgumentIs(0, getpid())});
    }
  }
  if (!anywhere) filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(kill), {ArgumentIs(0, 0)});
}

// Only the families and protocols that every program uses, so that no other code of the kernel's
// can be reached.
void AllowPrivateNetwork(Filter& filter) {
  filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(socket), {ArgumentIs(0, AF_UNIX)});
  for (const int family : {AF_INET, AF_INET6}) {
    for (const int protocol : {IPPROTO_IP, IPPROTO_TCP, IPPROTO_UDP}) {
      filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(socket),
                 {ArgumentIs(0, family), ArgumentIs(2, protocol)});
    }
  }
}

// A pair of datagram sockets could send to any other.
void AllowSocketPairs(Filter& filter, bool may_listen) {
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const auto of_type = HasBits(1, ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type);
    filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(socketpair), {ArgumentIs(0, AF_UNIX), of_type});
    if (may_listen) filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(socket), {ArgumentIs(0, AF_UNIX), of_type});
  }
  if (!may_listen) return;
  for (const int call : {SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(setsockopt)}) {
    filter.Add(SCMP_ACT_ALLOW, call);
  }
  // The CUDA driver goes on without the Multi-Process Service only if its socket seems not to
  // exist.
  filter.Add(SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(connect));
}

absl::Status AllowListedCalls(const SyscallRules& rules) {
  Filter filter(kForbidden);
  std::set<int> allowed;
  const std::string names =
      rules.has_namespaces ? Cat(kAllowed, " ", kAllowedInNamespaces) : kAllowed;
  for (const absl::string_view name : absl::StrSplit(names, ' ')) {
    allowed.insert(seccomp_syscall_resolve_name(Cat(name).c_str()));
  }
  for (const int call : allowed) filter.Add(SCMP_ACT_ALLOW, call);
  for (int call = kFirstNewCall; call <= kLastNewCall; ++call) {
    if (!allowed.contains(call)) filter.Add(SCMP_ACT_ERRNO(ENOSYS), call);
  }
  // It fills a disk faster than the monitor measures. posix_fallocate then writes instead.
  filter.Add(SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate));

  if (rules.has_namespaces) {
    // As on a file system without them. cp and install then set a file's mode with chmod.
    for (const int call : {SCMP_SYS(setxattr), SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr),
                           SCMP_SYS(removexattr), SCMP_SYS(lremovexattr), SCMP_SYS(fremovexattr)}) {
      filter.Add(SCMP_ACT_ERRNO(EOPNOTSUPP), call);
    }
  }

  AllowSignals(filter, rules.signals_confined);
  // On itself only, which is process 0.
  for (const int call : {SCMP_SYS(prlimit64), SCMP_SYS(sched_setattr), SCMP_SYS(sched_setparam),
                         SCMP_SYS(sched_setscheduler), SCMP_SYS(move_pages)}) {
    filter.Add(SCMP_ACT_ALLOW, call, {ArgumentIs(0, 0)});
  }
  filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(setpriority),
             {ArgumentIs(0, PRIO_PROCESS), ArgumentIs(1, 0)});
  filter.Add(SCMP_ACT_ALLOW, SCMP_SYS(perf_event_open),
             {ArgumentIs(1, 0), HasBits(4, PERF_FLAG_PID_CGROUP, 0)});
  rules.has_namespaces ? AllowPrivateNetwork(filter) : AllowSocketPairs(filter, rules.may_listen);
  return filter.Load();
}

}  // namespace

// Level 2 has the seccomp() call, which binds all threads at once.
bool HasSeccomp() { return seccomp_api_get() >= 2; }

bool ConfineAffinity(const Fd& socket) {
  // In a PID namespace of its own, which a launcher may make, a worker can name no other process.
  if (getpgid(0) == 0) return true;
  // Only since 5.8 does a listener tell that its processes have gone.
  utsname system = {};
  struct stat about = {};
  if (uname(&system) != 0 || strverscmp(system.release, "5.8") < 0 ||
      fstat(socket.get(), &about) != 0 || !S_ISSOCK(about.st_mode)) {
    return false;
  }
  Filter filter(SCMP_ACT_ALLOW);
  filter.Add(SCMP_ACT_NOTIFY, SCMP_SYS(sched_setaffinity), {{0, SCMP_CMP_NE, 0, 0}});
  if (!filter.Load().ok()) return false;
  // If the listener does not arrive, the calls fail.
  SendDescriptor(socket.get(), filter.TakeListener());
  return true;
}

absl::Status FilterSyscalls(const SyscallRules& rules) {
  FARCALL_RETURN_IF_ERROR(ForbidHarmfulUses(rules));
  // Last, because seccomp() is not among them.
  return AllowListedCalls(rules);
}

}  // namespace farcall::server
