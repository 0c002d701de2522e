// The stacks that a profile's signals have found, in the order that they came.
#ifndef FARCALL_SERVER_WORKER_PROFILE_SAMPLE_LOG_H_
#define FARCALL_SERVER_WORKER_PROFILE_SAMPLE_LOG_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"

namespace farcall::server {

struct StackSample {
  uint32_t thread = 0;
  uint32_t cpu_ns = 0;  // The time that it stands for.
  bool is_complete = false;
  std::span<const uintptr_t> addresses;  // The innermost first. There is at least one.
};

// Any number of signal handlers may add to it at once. It may be read only when none does.
class SampleLog {
 public:
  // The sample is dropped if the log is full.
  void Add(const StackSample& sample) {
    const size_t size = kHeaderWords + sample.addresses.size();
    size_t at = used_.load();
    do {
      if (at + size > kWords) return static_cast<void>(is_full_ = true);
    } while (!used_.compare_exchange_weak(at, at + size));
    words_[at] = sample.addresses.size();
    words_[at + 1] = sample.thread;
    words_[at + 2] = sample.cpu_ns;
    words_[at + 3] = sample.is_complete ? 1 : 0;
    std::ranges::copy(sample.addresses, &words_[at + kHeaderWords]);
  }

  // Has the next pages mapped now, so that their faults are not taken for the function's.
  void TouchAhead() {
    const size_t end = std::min(used_ + kWordsAhead, kWords);
    for (; touched_ < end; touched_ += 4096 / sizeof(uintptr_t)) {
      if (touched_ >= used_ + kWordsInFlight) words_[touched_] = 0;
    }
  }

  void ForEach(absl::FunctionRef<void(const StackSample&)> visit) const {
    for (size_t at = 0; at < used_; at += kHeaderWords + words_[at]) {
      visit({static_cast<uint32_t>(words_[at + 1]),
             static_cast<uint32_t>(words_[at + 2]),
             words_[at + 3] != 0,
             {&words_[at + kHeaderWords], words_[at]}});
    }
  }

  bool is_full() const { return is_full_; }

 private:
  static constexpr size_t kHeaderWords = 4;
  // About 200,000 samples. Only the pages that are written take memory.
  static constexpr size_t kWords = 4 << 20;

  static constexpr size_t kWordsAhead = 64 << 10;
  // A handler that came at the very end of a batch may still be writing so far.
  static constexpr size_t kWordsInFlight = 1024;

  size_t touched_ = 0;
  const std::unique_ptr<uintptr_t[]> words_ = std::make_unique_for_overwrite<uintptr_t[]>(kWords);
  std::atomic<size_t> used_ = 0;
  std::atomic<bool> is_full_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_SAMPLE_LOG_H_
