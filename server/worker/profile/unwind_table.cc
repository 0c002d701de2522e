#include "server/worker/profile/unwind_table.h"

namespace farcall::server {
namespace {

// The DW_EH_PE values. The low half of a byte is a format, and the high half what it is added to.
constexpr uint8_t kNativeWord = 0x00;
constexpr uint8_t kUnsigned4 = 0x03;
constexpr uint8_t kUnsigned8 = 0x04;
constexpr uint8_t kSigned4 = 0x0b;
constexpr uint8_t kSigned8 = 0x0c;
constexpr uint8_t kFormatBits = 0x0f;
constexpr uint8_t kFromHere = 0x10;
constexpr uint8_t kFromIndex = 0x30;
constexpr uint8_t kBaseBits = 0x70;

constexpr size_t kIndexRowBytes = 8;

// Fills in the CIE's part of `entry`, and gives the encoding of its FDEs' addresses.
std::optional<uint8_t> ReadCommonPart(DwarfReader cie, UnwindEntry& entry) {
  if (cie.Fixed<uint32_t>() != 0) return std::nullopt;
  const auto version = cie.Fixed<uint8_t>();
  DwarfReader letters = cie;
  while (cie.Fixed<char>() != 0) continue;
  // Every compiler for these CPUs begins the augmentation so.
  if (letters.Fixed<char>() != 'z') return std::nullopt;
  entry.code_scale = cie.Unsigned();
  entry.data_scale = cie.Signed();
  entry.return_register = version == 1 ? cie.Fixed<uint8_t>() : cie.Unsigned();
  DwarfReader data(cie.Take(cie.Unsigned()));
  uint8_t encoding = kNativeWord;
  while (const char letter = letters.Fixed<char>()) {
    if (letter == 'R') encoding = data.Fixed<uint8_t>();
    if (letter == 'L') data.Take(1);
    if (letter == 'P') data.Pointer(data.Fixed<uint8_t>());
  }
  entry.common_program = cie;
  return cie.ok() && data.ok() ? std::optional(encoding) : std::nullopt;
}

}  // namespace

std::span<const uint8_t> DwarfReader::Take(uint64_t size) {
  if (size > bytes_.size()) {
    ok_ = false;
    bytes_ = {};
    return {};
  }
  const std::span<const uint8_t> taken = bytes_.first(size);
  bytes_ = bytes_.subspan(size);
  return taken;
}

uint64_t DwarfReader::Leb128(bool is_signed) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64;) {
    const auto byte = Fixed<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    shift += 7;
    if ((byte & 0x80) != 0) continue;
    if (is_signed && (byte & 0x40) != 0 && shift < 64) value |= ~uint64_t{0} << shift;
    break;
  }
  return value;
}

uintptr_t DwarfReader::Pointer(uint8_t encoding) {
  const uintptr_t base = (encoding & kBaseBits) == kFromHere ? address() : 0;
  switch (encoding & kFormatBits) {
    case kNativeWord:
      return base + Fixed<uintptr_t>();
    case kUnsigned4:
      return base + Fixed<uint32_t>();
    case kSigned4:
      return base + Fixed<int32_t>();
    case kUnsigned8:
    case kSigned8:
      return base + Fixed<uint64_t>();
    default:
      ok_ = false;
      return 0;
  }
}

UnwindTable::UnwindTable(std::span<const uint8_t> segment, uintptr_t index)
    : segment_(segment), index_(index) {
  DwarfReader header = From(index);
  const auto version = header.Fixed<uint8_t>();
  const auto frames_encoding = header.Fixed<uint8_t>();
  const auto count_encoding = header.Fixed<uint8_t>();
  if (version != 1 || header.Fixed<uint8_t>() != (kFromIndex | kSigned4)) return;
  header.Pointer(frames_encoding);
  const uint64_t count = header.Pointer(count_encoding);
  if (header.ok()) rows_ = header.Take(count * kIndexRowBytes);
}

std::optional<UnwindEntry> UnwindTable::Find(uintptr_t pc) const {
  const auto field = [this](size_t row, size_t column) {
    DwarfReader reader(rows_.subspan(row * kIndexRowBytes + column * sizeof(int32_t)));
    return index_ + reader.Fixed<int32_t>();
  };
  size_t before = 0;  // The rows up to here begin at or before `pc`.
  for (size_t end = rows_.size() / kIndexRowBytes; before < end;) {
    const size_t middle = before + (end - before) / 2;
    if (field(middle, 0) <= pc) {
      before = middle + 1;
    } else {
      end = middle;
    }
  }
  if (before == 0) return std::nullopt;
  const std::optional<UnwindEntry> entry = EntryAt(field(before - 1, 1));
  return entry && pc - entry->begin < entry->size ? entry : std::nullopt;
}

DwarfReader UnwindTable::From(uintptr_t address) const {
  DwarfReader reader(segment_);
  reader.Take(address - reader.address());
  return reader;
}

DwarfReader UnwindTable::RecordAt(uintptr_t address) const {
  DwarfReader reader = From(address);
  return DwarfReader(reader.Take(reader.Fixed<uint32_t>()));
}

std::optional<UnwindEntry> UnwindTable::EntryAt(uintptr_t address) const {
  DwarfReader fde = RecordAt(address);
  const uintptr_t start = fde.address();
  UnwindEntry entry;
  const std::optional<uint8_t> encoding =
      ReadCommonPart(RecordAt(start - fde.Fixed<uint32_t>()), entry);
  if (!encoding) return std::nullopt;
  entry.begin = fde.Pointer(*encoding);
  entry.size = fde.Pointer(*encoding & kFormatBits);
  fde.Take(fde.Unsigned());
  entry.program = fde;
  return fde.ok() ? std::optional(entry) : std::nullopt;
}

}  // namespace farcall::server
