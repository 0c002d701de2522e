// Descriptors and files, with RAII and errors that name the file.
#ifndef FARCALL_COMMON_POSIX_FILE_H_
#define FARCALL_COMMON_POSIX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/value/status.h"

namespace farcall {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Both ends are closed on exec.
struct Pipe {
  static absl::StatusOr<Pipe> Create();
  Fd read_end;
  Fd write_end;
};

// Owns a mapping of a file.
class Mapping {
 public:
  // Writes are seen by every process that maps the file.
  static absl::StatusOr<Mapping> Shared(const Fd& file, size_t size);
  // All of a regular file, read-only.
  static absl::StatusOr<Mapping> OfFile(const std::filesystem::path& path);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view view() const { return {data(), size()}; }

 private:
  static absl::StatusOr<Mapping> Create(const Fd& file, size_t size, int protection);

  std::span<char> bytes_;
};

// A regular file, open for reading.
struct InputFile {
  // `flags` adds to O_RDONLY. Anything but a regular file is refused, without blocking on it.
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path, int flags = 0);

  // Fills `bytes` from `offset`. A file that has become shorter is an error.
  absl::Status Read(uint64_t offset, std::span<char> bytes) const;

  Fd fd;
  uint64_t size = 0;
};

// A file that gets its name only when it is whole. Until Commit, it is a temporary one.
class OutputFile {
 public:
  // The temporary file is made in `folder`, which must be on the final name's file system.
  static absl::StatusOr<OutputFile> Create(const std::filesystem::path& folder);

  OutputFile(OutputFile&& other) noexcept
      : fd_(std::move(other.fd_)), temporary_(std::exchange(other.temporary_, {})) {}
  ~OutputFile();

  absl::Status Append(std::string_view bytes);
  absl::Status Commit(const std::filesystem::path& path);

 private:
  OutputFile(Fd fd, std::filesystem::path temporary)
      : fd_(std::move(fd)), temporary_(std::move(temporary)) {}

  Fd fd_;
  std::filesystem::path temporary_;
};

// A new folder that only its user can open, removed with all that is in it.
class TemporaryFolder {
 public:
  // By default it is made in the system's temporary folder.
  static absl::StatusOr<TemporaryFolder> Create(const std::filesystem::path& parent = {});

  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

absl::Status WriteAll(int fd, std::string_view bytes);
// Both read to the end, so they take pipes and the files of /proc too.
absl::StatusOr<std::string> ReadAll(const Fd& fd);
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
// Replaces the file atomically.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);
// Writes to a file of /proc or /sys, where it is.
absl::Status WriteSetting(const std::filesystem::path& path, std::string_view text);
absl::Status MakeFolders(const std::filesystem::path& path);
// Whether `path` is `folder` or lies below it, by their names alone.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

// $XDG_CACHE_HOME/farcall, or ~/.cache/farcall.
std::filesystem::path UserCacheFolder();
// The folder of the program or shared library that this code is linked into.
std::filesystem::path OwnFolder();

}  // namespace farcall

#endif  // FARCALL_COMMON_POSIX_FILE_H_
