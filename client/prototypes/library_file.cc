#include "client/prototypes/library_file.h"

#include "client/prototypes/debug_info.h"

namespace farcall::prototypes {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostKeptBytes = 8 << 20;

}  // namespace

std::shared_ptr<const LibraryFile> LibraryFile::Read(const fs::path& path, bool temporary) {
  const absl::StatusOr<Mapping> mapping = Mapping::OfFile(path);
  if (!mapping.ok() || !mapping->view().starts_with(ELFMAG)) return nullptr;
  auto file = std::make_shared<LibraryFile>();
  std::error_code ignored;
  file->path_ = fs::canonical(path, ignored);
  file->name_ = path.filename();
  file->written_ = fs::last_write_time(path, ignored);
  if (temporary || mapping->size() <= kMostKeptBytes) file->bytes_ = mapping->view();
  return file;
}

std::unique_ptr<ElfImage> LibraryFile::Open() const {
  if (!bytes_.empty()) return ElfImage::OfBytes(bytes_);
  std::error_code ignored;
  return fs::last_write_time(path_, ignored) == written_ ? ElfImage::OfFile(path_) : nullptr;
}

std::optional<std::string> LibraryFile::LineAt(uint64_t offset) const {
  const std::unique_ptr<ElfImage> image = Open();
  if (image == nullptr) return std::nullopt;
  return Catch([&] { return DebugInfo(*image, path_, name_).LineAt(offset); })
      .value_or(std::nullopt);
}

}  // namespace farcall::prototypes
