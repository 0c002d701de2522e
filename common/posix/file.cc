#include "common/posix/file.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <random>

namespace farcall {

namespace fs = std::filesystem;

Fd::~Fd() {
  if (valid()) close(fd_);
}

absl::StatusOr<Pipe> Pipe::Create() {
  int ends[2];
#ifdef __APPLE__  // It has no pipe2.
  if (pipe(ends) != 0) return ErrnoFailure("cannot make a pipe");
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
#else
  // In one step, or a child that another thread starts meanwhile would hold the pipe open.
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("cannot make a pipe");
#endif
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

absl::StatusOr<Mapping> Mapping::Create(const Fd& file, size_t size, int protection) {
  Mapping mapping;
  if (size == 0) return mapping;
  void* data = mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return ErrnoFailure(Cat("cannot map ", size, " bytes"));
  mapping.bytes_ = {static_cast<char*>(data), size};
  return mapping;
}

absl::StatusOr<Mapping> Mapping::Shared(const Fd& file, size_t size) {
  return Create(file, size, PROT_READ | PROT_WRITE);
}

absl::StatusOr<Mapping> Mapping::OfFile(const fs::path& path) {
  FARCALL_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (!std::in_range<size_t>(file.size)) {
    return BadArgument(path.string(), " is too large for a 32-bit process to map");
  }
  return Create(file.fd, file.size, PROT_READ);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(data(), size());
}

absl::StatusOr<InputFile> InputFile::Open(const fs::path& path, int flags) {
  Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags));
  struct stat about = {};
  if (!fd.valid() || fstat(fd.get(), &about) != 0) {
    return ErrnoFailure(Cat("cannot open ", path.string()));
  }
  if (!S_ISREG(about.st_mode)) return BadArgument(path.string(), " is not a regular file");
  return InputFile{std::move(fd), static_cast<uint64_t>(about.st_size)};
}

absl::Status InputFile::Read(uint64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoFailure("cannot read the file");
    if (count == 0) return BadArgument("the file became shorter while it was read");
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<OutputFile> OutputFile::Create(const fs::path& folder) {
  // Not mkstemp, whose files ignore the umask.
  std::random_device random;
  fs::path temporary = folder / Cat(".farcall-", absl::Hex(random()), absl::Hex(random()));
  Fd fd(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd.valid()) return ErrnoFailure(Cat("cannot write in ", (folder / "").string()));
  return OutputFile(std::move(fd), std::move(temporary));
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status OutputFile::Append(std::string_view bytes) { return WriteAll(fd_.get(), bytes); }

absl::Status OutputFile::Commit(const fs::path& path) {
  if (rename(temporary_.c_str(), path.c_str()) != 0) {
    return ErrnoFailure(Cat("cannot write ", path.string()));
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create(const fs::path& parent) {
  std::error_code ignored;
  const fs::path folder = parent.empty() ? fs::temp_directory_path(ignored) : parent;
  std::string path = (folder / "farcall-XXXXXX").string();
  if (mkdtemp(path.data()) == nullptr) return ErrnoFailure(Cat("cannot make ", path));
  return TemporaryFolder(path);
}

TemporaryFolder::~TemporaryFolder() {
  if (path_.empty()) return;
  std::error_code error;
  fs::remove_all(path_, error);
  if (!error) return;
  // A program may have left folders that even their owner cannot change.
  for (fs::recursive_directory_iterator next(path_, error), end; next != end;
       next.increment(error)) {
    struct stat about = {};
    if (lstat(next->path().c_str(), &about) != 0 || !S_ISDIR(about.st_mode)) continue;
    fchmodat(AT_FDCWD, next->path().c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW);
  }
  fs::remove_all(path_, error);
}

absl::Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoFailure("cannot write");
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadAll(const Fd& fd) {
  std::string text;
  for (char buffer[16384];;) {
    const ssize_t count = read(fd.get(), buffer, sizeof(buffer));
    if (count == 0) return text;
    if (count > 0) {
      text.append(buffer, count);
    } else if (errno != EINTR) {
      return ErrnoFailure("cannot read");
    }
  }
}

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoFailure(Cat("cannot open ", path.string()));
  absl::StatusOr<std::string> text = ReadAll(fd);
  if (!text.ok()) return WithContext(text.status(), path.string());
  return text;
}

absl::Status WriteFile(const fs::path& path, std::string_view bytes) {
  FARCALL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path.parent_path()));
  FARCALL_RETURN_IF_ERROR(WithContext(file.Append(bytes), path.string()));
  return file.Commit(path);
}

absl::Status WriteSetting(const fs::path& path, std::string_view text) {
  const Fd fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoFailure(Cat("cannot open ", path.string()));
  return WithContext(WriteAll(fd.get(), text), path.string());
}

absl::Status MakeFolders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error) return absl::OkStatus();
  errno = error.value();
  return ErrnoFailure(Cat("cannot make ", path.string()));
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path UserCacheFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "farcall";
  const char* home = std::getenv("HOME");
  return fs::path(home != nullptr ? home : ".") / ".cache/farcall";
}

fs::path OwnFolder() {
  std::error_code ignored;
  Dl_info own = {};
  dladdr(reinterpret_cast<void*>(&OwnFolder), &own);
#ifdef __linux__
  // For the main program, glibc gives argv[0], which need not be a path.
  if (std::string_view(own.dli_fname) == program_invocation_name) own.dli_fname = "/proc/self/exe";
#endif
  return fs::canonical(own.dli_fname, ignored).parent_path();
}

}  // namespace farcall
