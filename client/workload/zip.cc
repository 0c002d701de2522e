// The layouts are those of PKWARE's APPNOTE.TXT. Every number is little-endian.
#include "client/workload/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "client/workload/refuse.h"
#include "farcall/tensor.h"

namespace farcall::workload {
namespace {

constexpr std::string_view kMemberMark = "PK\3\4";
constexpr std::string_view kDirectoryMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::string_view kLargeEndMark = "PK\6\6";
constexpr std::string_view kLocatorMark = "PK\6\7";
constexpr size_t kMemberHeaderSize = 30;
constexpr size_t kDirectoryEntrySize = 46;
constexpr size_t kEndSize = 22;
constexpr size_t kLargeEndSize = 56;
constexpr size_t kLocatorSize = 20;

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kUtf8Flag = 1 << 11;
constexpr uint16_t kLargeVersion = 45;
constexpr uint16_t kFirstDate = 0x21;  // 1 January 1980.
// A 32-bit field has this if the extra field kLargeSizes has its value.
constexpr uint32_t kSeeLargeSizes = UINT32_MAX;
constexpr uint16_t kLargeSizes = 1;
constexpr uint64_t kGreatestDeflateRatio = 1032;

std::string_view Slice(std::string_view bytes, uint64_t at, uint64_t size) {
  if (at > bytes.size() || size > bytes.size() - at) Refuse("it is truncated or damaged");
  return bytes.substr(at, size);
}

template <typename T>
T NumberAt(std::string_view bytes, uint64_t at) {
  T number = 0;
  std::memcpy(&number, Slice(bytes, at, sizeof(T)).data(), sizeof(T));
  return number;
}

std::string_view RecordAt(std::string_view archive, uint64_t at, size_t size,
                          std::string_view mark) {
  const std::string_view record = Slice(archive, at, size);
  if (!record.starts_with(mark)) Refuse("its list of members is damaged");
  return record;
}

template <typename... Numbers>
std::string ZipRecord(std::string_view mark, Numbers... numbers) {
  std::string bytes(mark);
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

uint32_t Checksum(std::string_view bytes, uint32_t so_far = 0) {
  if (bytes.empty()) return so_far;  // To zlib, a null pointer means to start again.
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string_view DirectoryOf(std::string_view archive) {
  // Only a comment of up to 64 KiB may follow the end.
  const size_t end =
      archive.size() < kEndSize ? archive.npos : archive.rfind(kEndMark, archive.size() - kEndSize);
  if (end == archive.npos || archive.size() - end > kEndSize + UINT16_MAX) {
    Refuse(archive.starts_with(kMemberMark) ? "it is truncated"
                                            : "it is not a .npz or other zip archive");
  }
  if (end < kLocatorSize || !archive.substr(end - kLocatorSize).starts_with(kLocatorMark)) {
    return Slice(archive, NumberAt<uint32_t>(archive, end + 16),
                 NumberAt<uint32_t>(archive, end + 12));
  }
  const std::string_view large = RecordAt(
      archive, NumberAt<uint64_t>(archive, end - kLocatorSize + 8), kLargeEndSize, kLargeEndMark);
  return Slice(archive, NumberAt<uint64_t>(large, 48), NumberAt<uint64_t>(large, 40));
}

std::string_view LargeSizesIn(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view field = Slice(extra, 4, NumberAt<uint16_t>(extra, 2));
    if (NumberAt<uint16_t>(extra, 0) == kLargeSizes) return field;
    extra.remove_prefix(4 + field.size());
  }
  return {};
}

SharedBytes Inflate(std::string_view packed, uint64_t size) {
  if (size / kGreatestDeflateRatio > packed.size()) Refuse("it is damaged: its size is impossible");
  const Tensor room = Tensor::Empty({static_cast<int64_t>(size) + 1}, DataTypeOf<uint8_t>());
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.next_out = room.data<uint8_t>();
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size + 1 - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || stream.total_out != size) Refuse("its compressed data is damaged");
  return {{static_cast<const char*>(room.data()), static_cast<size_t>(size)},
          std::make_shared<Tensor>(room)};
}

}  // namespace

SharedBytes ZipMember::Unpack(std::shared_ptr<void> archive) const {
  if (method != kStored && method != kDeflated) {
    Refuse("it is compressed by ZIP's method ", method,
           "; save it with NumPy's savez or savez_compressed");
  }
  SharedBytes bytes =
      method == kStored ? SharedBytes{packed, std::move(archive)} : Inflate(packed, size);
  if (Checksum(bytes.view) != checksum) Refuse("it is damaged: its checksum is wrong");
  return bytes;
}

std::vector<ZipMember> ListZip(std::string_view archive) {
  std::vector<ZipMember> members;
  uint64_t unclaimed = archive.size();
  for (std::string_view rest = DirectoryOf(archive); !rest.empty();) {
    const std::string_view entry = RecordAt(rest, 0, kDirectoryEntrySize, kDirectoryMark);
    if ((NumberAt<uint16_t>(entry, 8) & kEncryptedFlag) != 0) Refuse("it is encrypted");
    const std::string_view name = Slice(rest, entry.size(), NumberAt<uint16_t>(entry, 28));
    const std::string_view extra =
        Slice(rest, entry.size() + name.size(), NumberAt<uint16_t>(entry, 30));
    rest.remove_prefix(
        Slice(rest, 0, entry.size() + name.size() + extra.size() + NumberAt<uint16_t>(entry, 32))
            .size());

    size_t large_at = 0;
    const auto size_at = [&](size_t at) -> uint64_t {
      const auto small = NumberAt<uint32_t>(entry, at);
      return small != kSeeLargeSizes ? small
                                     : NumberAt<uint64_t>(LargeSizesIn(extra), 8 * large_at++);
    };
    const uint64_t size = size_at(24);
    const uint64_t packed_size = size_at(20);
    const uint64_t offset = size_at(42);
    const std::string_view header = RecordAt(archive, offset, kMemberHeaderSize, kMemberMark);
    const std::string_view own_name =
        Slice(archive, offset + header.size(), NumberAt<uint16_t>(header, 26));
    const std::string_view packed =
        Slice(archive, offset + header.size() + own_name.size() + NumberAt<uint16_t>(header, 28),
              packed_size);
    // No checksum covers a name. Members that overlap could unfold into any amount of memory.
    if (own_name != name || packed.size() > unclaimed) Refuse("its list of members is damaged");
    unclaimed -= packed.size();
    members.push_back(
        {name, packed, size, NumberAt<uint32_t>(entry, 16), NumberAt<uint16_t>(entry, 10)});
  }
  return members;
}

// Every size has 64 bits, whether or not it needs them.
void ZipWriter::Add(const std::string& name, std::string_view header, std::string_view data) {
  if (name.size() > UINT16_MAX) Refuse("an array's name is over 64 KiB long");
  const uint64_t size = header.size() + data.size();
  const std::string shared = ZipRecord("", kLargeVersion, kUtf8Flag, kStored, uint16_t{0},
                                       kFirstDate, Checksum(data, Checksum(header)), kSeeLargeSizes,
                                       kSeeLargeSizes, static_cast<uint16_t>(name.size()));
  const std::string extra = ZipRecord("", kLargeSizes, uint16_t{24}, size, size, size_);
  directory_ += Cat(ZipRecord(kDirectoryMark, kLargeVersion), shared,
                    ZipRecord("", static_cast<uint16_t>(extra.size()), uint16_t{0}, uint16_t{0},
                              uint16_t{0}, uint32_t{0}, kSeeLargeSizes),
                    name, extra);
  const std::string own_extra = ZipRecord("", kLargeSizes, uint16_t{16}, size, size);
  Append(Cat(kMemberMark, shared, ZipRecord("", static_cast<uint16_t>(own_extra.size())), name,
             own_extra, header));
  Append(data);
  ++count_;
}

void ZipWriter::Finish() {
  const uint64_t start = size_;
  const uint64_t size = directory_.size();
  Append(directory_);
  Append(ZipRecord(kLargeEndMark, uint64_t{kLargeEndSize - 12}, kLargeVersion, kLargeVersion,
                   uint32_t{0}, uint32_t{0}, count_, count_, size, start));
  Append(ZipRecord(kLocatorMark, uint32_t{0}, start + size, uint32_t{1}));
  const auto few = static_cast<uint16_t>(std::min<uint64_t>(count_, UINT16_MAX));
  const auto small = [](uint64_t n) {
    return static_cast<uint32_t>(std::min<uint64_t>(n, kSeeLargeSizes));
  };
  Append(ZipRecord(kEndMark, uint16_t{0}, uint16_t{0}, few, few, small(size), small(start),
                   uint16_t{0}));
}

void ZipWriter::Append(std::string_view bytes) {
  ThrowIfError(file_.Append(bytes));
  size_ += bytes.size();
}

}  // namespace farcall::workload
