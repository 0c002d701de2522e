// Calls a plain C function with no more work between two calls than a C loop would do.
#ifndef FARCALL_SERVER_CALL_DIRECT_CALL_H_
#define FARCALL_SERVER_CALL_DIRECT_CALL_H_

#include <array>
#include <bit>
#include <span>
#include <tuple>

#include "server/call/c_interface.h"
#include "server/call/c_memory.h"
#include "server/call/callable.h"

namespace farcall::server {

// ffi_call sorts the arguments into registers anew each time, which can take longer than a small
// kernel, so the runs of a timed loop go around it. A function may ignore extra arguments, so one C
// call fits every signature that has no more integers or reals than this holds.
template <size_t kIntegers, size_t kReals>
class DirectCall {
 public:
  // False if the function has more arguments than this holds, or the machine needs libffi.
  bool Prepare(const CInterface& interface, std::span<const uint64_t> words) {
    return interface.Spread(words, integers_, reals_);
  }

  // Drops the results.
  void Run(void* address, uint64_t times) const {
    const auto call = [address](auto... arguments) {
#if defined(__x86_64__)  // The function may be variadic, and then needs the count of reals.
      reinterpret_cast<void (*)(intptr_t, ...)>(address)(arguments...);
#else
      reinterpret_cast<void (*)(decltype(arguments)...)>(address)(arguments...);
#endif
    };
    const auto arguments = std::tuple_cat(integers_, reals_);
    for (; times != 0; --times) std::apply(call, arguments);
  }

  // See Invocation::LoopOver. It drops the results too. `memory`, if not null, is reset before each
  // run.
  Invocation::Loop LoopOver(void* address, const std::vector<TensorCopies>& all,
                            const CMemory* memory) const {
    DirectCall first = *this;
    std::array<intptr_t, kIntegers> strides = {};
    for (size_t i = 0; i < kIntegers; ++i) {
      for (const TensorCopies& copies : all) {
        if (integers_[i] != std::bit_cast<intptr_t>(copies.original)) continue;
        first.integers_[i] = std::bit_cast<intptr_t>(copies.first);
        strides[i] = static_cast<intptr_t>(copies.stride);
      }
    }
    return [first, strides, address, memory](uint64_t times) {
      for (DirectCall call = first; times != 0; --times) {
        if (memory != nullptr) memory->Reset();
        call.Run(address, 1);
#pragma GCC unroll 16
        for (size_t i = 0; i < kIntegers; ++i) call.integers_[i] += strides[i];
      }
      return absl::OkStatus();
    };
  }

 private:
  std::array<intptr_t, kIntegers> integers_ = {};
  std::array<double, kReals> reals_ = {};
};

// Unused arguments cost a nanosecond or two, so most kernels get a call that fits in registers.
using ShortCall = DirectCall<6, 2>;
// This is enough for BLAS, and has as many floats as there are registers for them.
using LongCall = DirectCall<16, 8>;

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_DIRECT_CALL_H_
