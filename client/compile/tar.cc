// Walks a tar file block by block, through zlib.
#include "client/compile/tar.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "client/compile/compile.h"
#include "common/posix/file.h"

namespace farcall::compile {
namespace {

namespace fs = std::filesystem;

// Together these stop a small compressed file from filling the disk. Linkers fail on less.
constexpr uint64_t kMaxUnpackedBytes = uint64_t{4} << 30;
constexpr int kMaxMembers = 4096;

constexpr size_t kBlockSize = 512;
constexpr size_t kBufferSize = size_t{64} << 10;

// The block before each member's data, in POSIX's ustar format and GNU's.
struct Header {
  char name[100];
  char mode_and_owner[24];
  char size[12];  // In octal.
  char time_and_checksum[20];
  char type;
  char link[100];
  char magic[5];
  char rest[250];
};
static_assert(sizeof(Header) == kBlockSize);

template <size_t kSize>
std::string_view Text(const char (&field)[kSize]) {
  return {field, std::find(field, field + kSize, '\0')};
}

absl::Status Damaged(std::string_view why) {
  return Failure(ErrorKind::kBadModule, "it is not a tar file, or is damaged (", why, ")");
}

absl::Status TooLarge() {
  return Failure(ErrorKind::kBadModule, "it holds more than ", kMaxUnpackedBytes >> 30, " GiB or ",
                 kMaxMembers, " files; link it yourself and load the library");
}

class Reader {
 public:
  explicit Reader(gzFile file) : file_(file, gzclose) {}

  // Null at the end of the archive.
  absl::StatusOr<std::optional<Header>> Next() {
    Header header;
    FARCALL_RETURN_IF_ERROR(Read({reinterpret_cast<char*>(&header), sizeof(header)}));
    if (Text(header.name).empty() && Text(header.magic).empty()) return std::nullopt;
    if (Text(header.magic) != "ustar") return Damaged("a header is missing");
    const std::string_view digits = Text(header.size);
    if (std::from_chars(digits.data(), digits.data() + digits.size(), size_, 8).ec != std::errc()) {
      return Damaged("a size cannot be read");
    }
    total_ += size_;
    if (total_ > kMaxUnpackedBytes || ++members_ > kMaxMembers) return TooLarge();
    return header;
  }

  // Reads the data of the member that Next gave, into `output` unless that is null.
  absl::Status ReadData(OutputFile* output) {
    for (uint64_t left = size_; left > 0;) {
      const size_t count = std::min<uint64_t>(left, buffer_.size());
      FARCALL_RETURN_IF_ERROR(Read({buffer_.data(), count}));
      if (output != nullptr) FARCALL_RETURN_IF_ERROR(output->Append({buffer_.data(), count}));
      left -= count;
    }
    return Read({buffer_.data(), (kBlockSize - size_ % kBlockSize) % kBlockSize});
  }

  // Only padding is left, but gzip's checksum comes after it.
  absl::Status Finish() {
    gzread(file_.get(), buffer_.data(), buffer_.size());
    int error = Z_OK;
    gzerror(file_.get(), &error);
    return error == Z_OK ? absl::OkStatus() : Damaged("it fails gzip's check");
  }

 private:
  absl::Status Read(std::span<char> bytes) {
    const int count = gzread(file_.get(), bytes.data(), bytes.size());
    if (std::cmp_equal(count, bytes.size())) return absl::OkStatus();
    return Damaged(count < 0 ? "it cannot be decompressed" : "it ends too soon");
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::string buffer_ = std::string(kBufferSize, '\0');
  uint64_t size_ = 0;
  uint64_t total_ = 0;
  int members_ = 0;
};

// Folders, pax's extended headers, and the "._NAME" files in which macOS keeps attributes.
bool IsBookkeeping(char type, const fs::path& name) {
  return type == '5' || type == 'x' || type == 'g' || name.string().starts_with("._");
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> UnpackTar(const fs::path& archive, const fs::path& folder) {
  gzFile file = gzopen(archive.c_str(), "rbe");  // It reads an uncompressed file as it is.
  if (file == nullptr) return ErrnoFailure("cannot open it");
  Reader reader(file);
  std::vector<fs::path> files;
  while (true) {
    FARCALL_ASSIGN_OR_RETURN(const std::optional<Header> header, reader.Next());
    if (!header) break;
    const fs::path name = fs::path(Text(header->name)).filename();
    if (IsBookkeeping(header->type, name)) {
      FARCALL_RETURN_IF_ERROR(reader.ReadData(nullptr));
      continue;
    }
    if (header->type != '0' || !NeedsBuilding(name) || ExtensionOf(name) == ".tar") {
      return Failure(ErrorKind::kBadModule, "it holds ", Text(header->name),
                     ", but only regular files of object code or source can be linked");
    }
    FARCALL_ASSIGN_OR_RETURN(OutputFile output, OutputFile::Create(folder));
    FARCALL_RETURN_IF_ERROR(reader.ReadData(&output));
    files.push_back(folder / Cat(files.size(), "-", name.string()));  // Two may share a name.
    FARCALL_RETURN_IF_ERROR(output.Commit(files.back()));
  }
  FARCALL_RETURN_IF_ERROR(reader.Finish());
  if (files.empty()) return Failure(ErrorKind::kBadModule, "it holds no files");
  return files;
}

}  // namespace farcall::compile
