#include "server/worker/sandbox/sandbox.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/posix/file.h"
#include "server/ipc/affinity.h"
#include "server/ipc/programs.h"
#include "server/worker/sandbox/landlock.h"
#include "server/worker/sandbox/namespaces.h"
#include "server/worker/sandbox/syscalls.h"

namespace farcall::server {
namespace {

using ipc::SandboxMode;

constexpr const char* kNoSeccomp = "the kernel, or the worker's launcher, has no seccomp";
// The gateway's monitor looks at each of them.
constexpr rlim_t kMostDescriptors = 4096;

absl::Status TakeOnLimits(const ipc::Launch& launch) {
  const auto lower = [](auto resource, rlim_t most) {
    rlimit limit = {};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
    setrlimit(resource, &limit);
  };
  lower(RLIMIT_CORE, 0);  // A core file would hold the whole arena.
  lower(RLIMIT_FSIZE, launch.max_file_size);
  lower(RLIMIT_NOFILE, kMostDescriptors);
  // When the whole machine runs out of memory, a worker goes first.
  WriteSetting("/proc/self/oom_score_adj", "1000").IgnoreError();
  if (launch.cgroup.empty()) return absl::OkStatus();
  return WriteSetting(launch.cgroup / "cgroup.procs", "0");
}

// With no new privileges, not even root gets its capabilities back from exec.
absl::Status DropPrivileges() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  const __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capset, &header, none) != 0) {
    return ErrnoFailure("cannot drop privileges");
  }
  return absl::OkStatus();
}

DriverNeeds DriverNeedsOf(const ipc::Launch& launch) {
  return launch.accelerators ? DriverNeeds::OfThisMachine() : DriverNeeds();
}

}  // namespace

void EnterNamespacesIfWanted(const ipc::Launch& launch) {
  if (launch.namespaces != ipc::Namespaces::kWanted) return;
  absl::Status status = Failure(ErrorKind::kUnsupported, "they are part of the full sandbox");
  if (launch.sandbox != SandboxMode::kOff && launch.sandbox != SandboxMode::kSeccomp &&
      HasSeccomp() && LandlockSupport::OfThisKernel().version > 0) {
    status = TakeOnLimits(launch);
    ipc::Launch inside = launch;
    inside.namespaces = ipc::Namespaces::kEntered;
    inside.cgroup.clear();
    if (status.ok())
      status = ContinueInNamespaces(inside, GrantedPaths(launch, DriverNeedsOf(launch)));
  }
  setenv(ipc::kNoNamespacesVariable, Cat(status.message()).c_str(), /*overwrite=*/1);
}

absl::Status Confine(const ipc::Launch& launch, v1::ServerInfo* info) {
  const Fd affinity_socket(ipc::kAffinityFd);
  FARCALL_RETURN_IF_ERROR(TakeOnLimits(launch));
  const SandboxMode mode = launch.sandbox;
  const auto report = [info](const char* tier, const std::string& detail) {
    info->set_sandbox(tier);
    info->set_sandbox_detail(detail);
    return absl::OkStatus();
  };
  if (mode == SandboxMode::kOff) return report(ipc::kNoTier, "the server's owner turned it off");
  if (!HasSeccomp()) {
    if (mode == SandboxMode::kAuto) return report(ipc::kNoTier, kNoSeccomp);
    return Failure(ErrorKind::kUnsupported, "there can be no sandbox: ", kNoSeccomp,
                   ". Pass --sandbox=off to run code unconfined");
  }
  const LandlockSupport support = mode == SandboxMode::kSeccomp
                                      ? LandlockSupport{0, "the server's owner chose this tier"}
                                      : LandlockSupport::OfThisKernel();
  const int landlock = support.version;
  if (landlock == 0 && mode == SandboxMode::kRequired) {
    return Failure(ErrorKind::kUnsupported, "the full sandbox is required, but ", support.problem,
                   ". ", support.remedy, ", or pass --sandbox=seccomp for the ",
                   "weaker tier, in which code can read and write this user's files");
  }

  const DriverNeeds drivers = DriverNeedsOf(launch);
  const bool isolated = launch.namespaces == ipc::Namespaces::kEntered;
  FARCALL_RETURN_IF_ERROR(DropPrivileges());
  if (landlock > 0) {
    // In its own root, the mounts say what may be written.
    const std::vector<GrantedPath> all = {{"/", GrantedPath::Access::kWrite}};
    FARCALL_RETURN_IF_ERROR(EnterLandlock(landlock, isolated ? all : GrantedPaths(launch, drivers),
                                          /*may_make_sockets=*/isolated));
  } else {
    prctl(PR_SET_DUMPABLE, 0);  // Nothing else keeps other workers out of /proc/PID/mem.
  }
  const char* affinity =
      ConfineAffinity(affinity_socket) ? "" : "; code can set the CPU affinity of other processes";
  FARCALL_RETURN_IF_ERROR(
      FilterSyscalls({.signals_confined = isolated || landlock >= kLandlockWithSignals,
                      .may_listen = drivers.listens,
                      .has_namespaces = isolated}));
  if (landlock > 0) {
    return report(ipc::kFullTier, Cat("Landlock ", landlock, " and seccomp", affinity));
  }
  return report(ipc::kSeccompTier, Cat("files are not confined: ", support.problem, affinity));
}

}  // namespace farcall::server
