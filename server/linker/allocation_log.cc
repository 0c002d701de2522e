#include "server/linker/allocation_log.h"

#include <dlfcn.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/base/config.h"

namespace farcall::server {
namespace {

constexpr size_t kMostLoggedBlocks = 1 << 16;

constinit thread_local AllocationLog* active_log __attribute__((tls_model("local-exec"))) = nullptr;

}  // namespace

AllocationLog::AllocationLog() : outer_(std::exchange(active_log, this)) {}

void AllocationLog::Stop() {
  if (active_log == this) active_log = outer_;
}

void AllocationLog::Note(const void* freed, const void* allocated, size_t size) {
  active_log = nullptr;  // The map allocates too.
  // The compiler takes it that the allocator reads none of the program's variables.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  blocks_.erase(reinterpret_cast<uintptr_t>(freed));
  has_overflowed_ |= blocks_.size() >= kMostLoggedBlocks;
  if (allocated != nullptr && !has_overflowed_) {
    blocks_[reinterpret_cast<uintptr_t>(allocated)] = size;
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  active_log = this;
}

}  // namespace farcall::server

#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace farcall::server {
namespace {

// A HeapWatch does not look inside a larger block, and clearing it would make it resident.
constexpr size_t kLargestClearedBlock = 128 << 10;

// The definition of `Own` that the worker's hides.
template <auto Own>
decltype(Own) NextDefinition(const char* name) {
  static constinit std::atomic<void*> next = nullptr;
  void* found = next.load(std::memory_order_relaxed);
  if (found == nullptr) [[unlikely]] {
    found = dlsym(RTLD_NEXT, name);
    next.store(found, std::memory_order_relaxed);
  }
  return reinterpret_cast<decltype(Own)>(found);
}

// Before glibc 2.34 the first dlsym calls calloc, and does without if that fails.
decltype(&::calloc) NextCalloc() {
  static constinit thread_local volatile bool is_looking __attribute__((tls_model("local-exec"))) =
      false;
  if (is_looking) return [](size_t, size_t) noexcept -> void* { return nullptr; };
  is_looking = true;
  const auto next = NextDefinition<::calloc>("calloc");
  is_looking = false;
  return next;
}

void* LogNewBlock(void* block, size_t size) {
  if (active_log == nullptr || block == nullptr) return block;
  if (size <= kLargestClearedBlock) std::memset(block, 0, size);
  active_log->Note(nullptr, block, size);
  return block;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

void* malloc(size_t size) noexcept {
  const auto next = NextDefinition<::malloc>("malloc");
  if (active_log == nullptr) [[likely]]
    return next(size);
  return LogNewBlock(next(size), size);
}

void free(void* block) noexcept {
  if (auto* log = active_log) [[unlikely]]
    log->Note(block, nullptr, 0);
  NextDefinition<::free>("free")(block);
}

void* calloc(size_t count, size_t size) noexcept {
  return LogNewBlock(NextCalloc()(count, size), count * size);
}

void* realloc(void* old, size_t size) noexcept {
  void* const block = NextDefinition<::realloc>("realloc")(old, size);
  auto* const log = active_log;
  if (log != nullptr && (block != nullptr || size == 0)) log->Note(old, block, size);
  return block;
}

void* memalign(size_t alignment, size_t size) noexcept {
  return LogNewBlock(NextDefinition<::memalign>("memalign")(alignment, size), size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return LogNewBlock(NextDefinition<::aligned_alloc>("aligned_alloc")(alignment, size), size);
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  const int error = NextDefinition<::posix_memalign>("posix_memalign")(block, alignment, size);
  if (error == 0) LogNewBlock(*block, size);
  return error;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace farcall::server

#endif
