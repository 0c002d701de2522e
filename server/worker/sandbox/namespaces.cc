#include "server/worker/sandbox/namespaces.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "common/posix/file.h"
#include "server/ipc/affinity.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// <sys/mount.h> cannot be included beside the kernel's header, which has the newer calls.
constexpr int kDetach = 2;
constexpr int kMostFilesInRoot = 100'000;

absl::Status Mount(const char* type, const fs::path& source, const fs::path& target, uint32_t flags,
                   const std::string& options = "") {
  if (syscall(SYS_mount, source.c_str(), target.c_str(), type, static_cast<uintptr_t>(flags),
              options.c_str()) == 0) {
    return absl::OkStatus();
  }
  return ErrnoFailure(Cat("cannot mount ", type == nullptr ? target.string() : type));
}

// A granted path, as a mount that is not attached anywhere yet.
struct Subtree {
  fs::path path;
  Fd mount;
  bool is_folder;
};

// A device can be written on a read-only mount, but its mode cannot be changed there.
absl::StatusOr<Subtree> Detach(const GrantedPath& granted) {
  const std::string name = granted.path;
  const bool is_device = name.starts_with("/dev/") && !name.starts_with("/dev/shm");
  const bool is_written = granted.access == GrantedPath::Access::kWrite;
  const bool is_harmless = granted.path == "/dev/random" || granted.path == "/dev/urandom";
  mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID};
  if (!is_written || is_device) attributes.attr_set |= MOUNT_ATTR_RDONLY;
  if (!is_written && !is_harmless) attributes.attr_set |= MOUNT_ATTR_NODEV;
  Fd mount(static_cast<int>(syscall(SYS_open_tree, AT_FDCWD, granted.path.c_str(),
                                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)));
  if (!mount.valid() || syscall(SYS_mount_setattr, mount.get(), "", AT_EMPTY_PATH | AT_RECURSIVE,
                                &attributes, sizeof(attributes)) != 0) {
    return ErrnoFailure(Cat("cannot mount ", granted.path.string()));
  }
  std::error_code ignored;
  return Subtree{granted.path, std::move(mount), fs::is_directory(granted.path, ignored)};
}

// Each folder comes before what is in it. A path that is granted twice, or within a folder that may
// be written, gets the most access.
absl::StatusOr<std::vector<Subtree>> DetachAll(std::vector<GrantedPath> paths) {
  paths.push_back({"/etc/alternatives", GrantedPath::Access::kRead});  // Links lead through it.
  for (size_t i = 0, given = paths.size(); i < given; ++i) {
    std::error_code error;
    paths[i].path = fs::absolute(paths[i].path, error).lexically_normal();
    if (paths[i].path.string().starts_with("/proc/self")) continue;
    paths.push_back({fs::canonical(paths[i].path, error), paths[i].access});
  }
  std::ranges::sort(paths, [](const GrantedPath& a, const GrantedPath& b) {
    return a.path != b.path ? a.path < b.path : a.access > b.access;
  });
  std::vector<Subtree> subtrees;
  std::vector<GrantedPath> taken;
  for (const GrantedPath& granted : paths) {
    const auto covers = [&](const GrantedPath& outer) {
      return outer.access >= granted.access &&
             std::ranges::mismatch(outer.path, granted.path).in1 == outer.path.end();
    };
    std::error_code ignored;
    if (granted.access == GrantedPath::Access::kList || !fs::exists(granted.path, ignored) ||
        granted.path.string().starts_with("/proc/self") || std::ranges::any_of(taken, covers)) {
      continue;
    }
    FARCALL_ASSIGN_OR_RETURN(subtrees.emplace_back(), Detach(granted));
    taken.push_back(granted);
  }
  return subtrees;
}

void MakeEmptyFile(const fs::path& path) {
  const Fd made(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
}

// All but the processes is hidden, since root could read and write much of it with no capability.
absl::Status MountProcesses() {
  FARCALL_RETURN_IF_ERROR(MakeFolders("proc"));
  FARCALL_RETURN_IF_ERROR(Mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC));
  // It must stay, because nothing could be mounted over a file that has been removed.
  constexpr const char* kEmpty = ".empty";
  MakeEmptyFile(kEmpty);
  for (const fs::directory_entry& entry : fs::directory_iterator("proc")) {
    if (entry.is_symlink() || absl::ascii_isdigit(entry.path().filename().c_str()[0])) continue;
    FARCALL_RETURN_IF_ERROR(entry.is_directory()
                                ? Mount("tmpfs", "tmpfs", entry, 0, "size=4k,nr_inodes=64")
                                : Mount(nullptr, kEmpty, entry, MS_BIND));
  }
  return absl::OkStatus();
}

// Everything is made in a file system that no other process has, so no link can lead it astray.
absl::Status EnterNewRoot(const ipc::Launch& launch, std::vector<GrantedPath> paths) {
  FARCALL_RETURN_IF_ERROR(Mount(nullptr, "", "/", MS_REC | MS_PRIVATE));
  FARCALL_ASSIGN_OR_RETURN(const std::vector<Subtree> subtrees, DetachAll(std::move(paths)));
  // Any folder would do, since the subtrees have been taken.
  FARCALL_RETURN_IF_ERROR(
      Mount("tmpfs", "tmpfs", launch.folder, MS_NOSUID | MS_NODEV,
            Cat("mode=755,size=", launch.max_file_size, ",nr_inodes=", kMostFilesInRoot)));
  fs::current_path(launch.folder);
  FARCALL_RETURN_IF_ERROR(MountProcesses());
  for (const char* folder : {"dev/shm", "etc", "tmp", "var/tmp"}) fs::create_directories(folder);
  FARCALL_RETURN_IF_ERROR(WriteFile("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"));
  fs::create_symlink("/proc/self/fd", "dev/fd");
  for (int fd = 0; const char* name : {"dev/stdin", "dev/stdout", "dev/stderr"}) {
    fs::create_symlink(Cat("/proc/self/fd/", fd++), name);
  }
  for (const auto& [path, mount, is_folder] : subtrees) {
    fs::create_directories("." / (is_folder ? path : path.parent_path()).relative_path());
    if (!is_folder) MakeEmptyFile(path.relative_path());
  }
  if (syscall(SYS_pivot_root, ".", ".") != 0 || syscall(SYS_umount2, ".", kDetach) != 0) {
    return ErrnoFailure("cannot change the root");
  }
  // This fails for a link within another subtree, whose target has a mount of its own.
  for (const auto& [path, mount, is_folder] : subtrees) {
    syscall(SYS_move_mount, mount.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH);
  }
  return absl::OkStatus();
}

absl::Status RaiseLoopback() {
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request = {.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  if (ioctl(any.get(), SIOCSIFFLAGS, &request) == 0) return absl::OkStatus();
  return ErrnoFailure("cannot start the loopback");
}

// The exec is for more than a fresh start. It makes /proc/1/exe lead to a read-only mount.
absl::Status RestartInside(const ipc::Launch& launch, std::vector<GrantedPath> paths, uid_t user,
                           gid_t group) {
  std::vector<std::string> words = launch.ToWords();
  words.insert(words.begin(), fs::read_symlink("/proc/self/exe"));
  FARCALL_RETURN_IF_ERROR(WriteSetting("/proc/self/setgroups", "deny"));
  FARCALL_RETURN_IF_ERROR(WriteSetting("/proc/self/uid_map", Cat(user, " ", user, " 1")));
  FARCALL_RETURN_IF_ERROR(WriteSetting("/proc/self/gid_map", Cat(group, " ", group, " 1")));
  FARCALL_RETURN_IF_ERROR(RaiseLoopback());
  FARCALL_RETURN_IF_ERROR(EnterNewRoot(launch, std::move(paths)));
  // The inherited one is on a mount where its mode could be changed.
  if (const Fd nothing(open("/dev/null", O_RDONLY)); dup2(nothing.get(), STDIN_FILENO) < 0) {
    return ErrnoFailure("cannot open /dev/null");
  }
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execv(arguments[0], arguments.data());
  return ErrnoFailure(Cat("cannot run ", words[0]));
}

// The gateway watches this process, which must hold none of the worker's descriptors open.
[[noreturn]] void EndAs(pid_t child) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  for (int fd = 0; fd <= ipc::kAffinityFd; ++fd) close(fd);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    sigdelset(&signals, WTERMSIG(status));
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

}  // namespace

absl::Status ContinueInNamespaces(const ipc::Launch& launch, std::vector<GrantedPath> paths) {
  FARCALL_ASSIGN_OR_RETURN(Pipe report, Pipe::Create());
  const uid_t user = geteuid();
  const gid_t group = getegid();
  constexpr uintptr_t kFlags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | SIGCHLD;
  const auto child = static_cast<pid_t>(syscall(SYS_clone, kFlags, nullptr, nullptr, nullptr, 0));
  if (child < 0) return ErrnoFailure("cannot make a user namespace");
  if (child == 0) {
    try {
      ThrowIfError(RestartInside(launch, std::move(paths), user, group));
    } catch (const std::exception& error) {
      WriteAll(report.write_end.get(), error.what()).IgnoreError();
    }
    _exit(EXIT_FAILURE);
  }
  report.write_end = Fd();
  const std::string failure = ReadAll(report.read_end).value_or("");
  if (failure.empty()) EndAs(child);
  waitpid(child, nullptr, 0);
  return Failure(ErrorKind::kUnsupported, failure);
}

}  // namespace farcall::server
