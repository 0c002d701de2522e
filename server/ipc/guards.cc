#include "server/ipc/guards.h"

#include <unistd.h>

#include <bit>
#include <cstring>

#include "common/value/status.h"

namespace farcall::ipc {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kWord = sizeof(uint64_t);
// Damage within this many bytes of the far end of the canaries may have gone on past them.
constexpr size_t kFarEnd = 64;

}  // namespace

// Each tensor has its own pattern, so a loop that copies past the ends of two tensors is caught.
// No byte is 0, -1 or a small integer. As floats and as doubles the canaries are below 2, so a
// stray `+=` changes them, where a huge number would absorb it.
uint64_t CanaryPattern(uint64_t offset) {
  uint64_t mixed = offset * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9;
  return ((mixed ^ (mixed >> 32)) & 0x007e7e7e007e7e7e) | 0x3f8080803f808080;
}

Guards::Guards(std::span<char> tensor, uint64_t offset, bool paged)
    : pattern_(CanaryPattern(offset)) {
  uint64_t before = kCanaryBytes;
  uint64_t after = kCanaryBytes;
  if (paged) {
    const uint64_t page = getpagesize();
    before += (offset - before) % page;
    after += -(offset + tensor.size() + after) % page;
  }
  before_ = std::span(tensor.data() - before, before);
  after_ = std::span(tensor.data() + tensor.size(), after);
}

uint64_t Guards::WordAt(const char* address) const {
  return std::rotr(pattern_, static_cast<int>(reinterpret_cast<uintptr_t>(address) % kWord * 8));
}

// The first word is right, and each byte equals the one a word before it.
bool Guards::IsIntact(std::span<const char> canaries) const {
  const uint64_t first = WordAt(canaries.data());
  return std::memcmp(canaries.data(), &first, kWord) == 0 &&
         std::memcmp(canaries.data(), canaries.data() + kWord, canaries.size() - kWord) == 0;
}

void Guards::Set() const {
  for (const std::span<char> canaries : {before_, after_}) {
    // Those of a reused block are usually there already, and can stay in the worker's cache.
    if (IsIntact(canaries)) continue;
    const uint64_t word = WordAt(canaries.data());
    size_t at = 0;
    for (; at + kWord <= canaries.size(); at += kWord) std::memcpy(&canaries[at], &word, kWord);
    std::memcpy(canaries.data() + at, &word, canaries.size() - at);
  }
}

Damage Guards::Check() const {
  if (IsIntact(before_)) return IsIntact(after_) ? Damage::kNone : Damage::kAfter;
  return IsIntact(after_) ? Damage::kBefore : Damage::kBothSides;
}

bool Guards::IsContained() const {
  return Check() != Damage::kBothSides && IsIntact(before_.first(kFarEnd)) &&
         IsIntact(after_.last(kFarEnd));
}

absl::Status OverrunError(Damage damage, std::string_view function, std::string_view tensor) {
  const char* where = damage == Damage::kAfter    ? "past the end of "
                      : damage == Damage::kBefore ? "before the start of "
                                                  : "before the start and past the end of ";
  return Failure(ErrorKind::kWrongResult, function, " wrote ", where, tensor,
                 "; check its loops' bounds");
}

absl::Status DamagedTensorError(std::string_view tensor) {
  return Failure(ErrorKind::kLost, "the tensor ", tensor,
                 " may have been overwritten by an earlier call that wrote outside its tensors; "
                 "make it again");
}

}  // namespace farcall::ipc
