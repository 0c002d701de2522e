// What lies on each side of a tensor in the arena, to catch a function that overruns it:
//
//   [guard pages] [canaries] the tensor [canaries] [guard pages]
//
// The gateway writes the canaries when it allocates the tensor. The worker checks them before and
// after each call, and the gateway checks them before it reads the tensor. So a tensor that an
// overrun has reached is never used again. Only a benchmark's tensors have guard pages.
#ifndef FARCALL_SERVER_IPC_GUARDS_H_
#define FARCALL_SERVER_IPC_GUARDS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace farcall::ipc {

// On each side of a tensor.
inline constexpr uint64_t kCanaryBytes = 1 << 10;
inline constexpr uint64_t kGuardPageBytes = 64 << 10;  // A multiple of every page size.

// Every byte of a tensor that nothing has written. It is NaN in each IEEE format, and -1 as an
// integer.
inline constexpr char kPoison = '\xff';

// Which of a tensor's canaries have changed. When one overrun has reached several tensors, the one
// that was overrun is the first in this order.
enum class Damage { kAfter, kBefore, kBothSides, kNone };

// The word that the canaries of the tensor at `offset` repeat.
uint64_t CanaryPattern(uint64_t offset);

// A view of one tensor's guards, in the calling process's mapping of the arena.
class Guards {
 public:
  // `tensor` lies at `offset` in the arena. With `paged`, it was given room for guard pages, and
  // its canaries reach all the way to them.
  Guards(std::span<char> tensor, uint64_t offset, bool paged = false);

  // Writes the canaries.
  void Set() const;
  Damage Check() const;
  // Whether the damage is on one side only, and stops short of the far end. It then came from this
  // tensor's side, and went no further.
  bool IsContained() const;

  // The guard pages of a `paged` tensor.
  std::span<char> pages_before() const {
    return {before_.data() - kGuardPageBytes, before_.data()};
  }
  std::span<char> pages_after() const { return {after_.data() + after_.size(), kGuardPageBytes}; }

 private:
  bool IsIntact(std::span<const char> canaries) const;
  uint64_t WordAt(const char* address) const;

  std::span<char> before_;
  std::span<char> after_;
  uint64_t pattern_;  // What each aligned word of the canaries holds.
};

// "sgemm wrote past the end of c; ..."
absl::Status OverrunError(Damage damage, std::string_view function, std::string_view tensor);

// The error for using a tensor whose canaries were already damaged.
absl::Status DamagedTensorError(std::string_view tensor);

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_GUARDS_H_
