// Reads a loaded library's .eh_frame, as the Linux Standard Base specifies it. Nothing here
// allocates or locks, so a signal handler may call it.
#ifndef FARCALL_SERVER_WORKER_PROFILE_UNWIND_TABLE_H_
#define FARCALL_SERVER_WORKER_PROFILE_UNWIND_TABLE_H_

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace farcall::server {

// Reads DWARF's numbers from memory. A read past the end gives 0, and makes ok() false.
class DwarfReader {
 public:
  DwarfReader() = default;
  explicit DwarfReader(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool ok() const { return ok_; }
  bool empty() const { return bytes_.empty(); }
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(bytes_.data()); }

  std::span<const uint8_t> Take(uint64_t size);
  template <typename T>
  T Fixed() {
    T value = 0;
    const std::span<const uint8_t> bytes = Take(sizeof(T));
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }
  uint64_t Unsigned() { return Leb128(/*is_signed=*/false); }
  int64_t Signed() { return static_cast<int64_t>(Leb128(/*is_signed=*/true)); }
  // `encoding` is one of the DW_EH_PE values.
  uintptr_t Pointer(uint8_t encoding);

 private:
  uint64_t Leb128(bool is_signed);

  std::span<const uint8_t> bytes_;
  bool ok_ = true;
};

// How to find the caller of one function: its FDE, with what its CIE adds.
struct UnwindEntry {
  uintptr_t begin = 0;
  uintptr_t size = 0;
  uint64_t code_scale = 0;
  int64_t data_scale = 0;
  uint64_t return_register = 0;
  DwarfReader common_program;
  DwarfReader program;
};

// A view of one library's table. It is empty if the library has none.
class UnwindTable {
 public:
  UnwindTable() = default;
  // `index` is the address of .eh_frame_hdr, and `segment` the mapped memory that holds it. Nothing
  // outside that is ever read.
  UnwindTable(std::span<const uint8_t> segment, uintptr_t index);

  std::optional<UnwindEntry> Find(uintptr_t pc) const;

 private:
  DwarfReader From(uintptr_t address) const;
  DwarfReader RecordAt(uintptr_t address) const;
  std::optional<UnwindEntry> EntryAt(uintptr_t address) const;

  std::span<const uint8_t> segment_;
  uintptr_t index_ = 0;
  // Pairs of a function and its FDE, both relative to `index_`, in the functions' order.
  std::span<const uint8_t> rows_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_UNWIND_TABLE_H_
