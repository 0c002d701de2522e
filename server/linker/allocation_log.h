// Learns which blocks of the heap a library's constructors have allocated.
//
// The worker defines malloc and its relatives for this. They pass each call on to the allocator
// that the process would have had otherwise, after one test of a thread-local pointer. A build with
// a sanitizer leaves them to the sanitizer, and logs nothing.
#ifndef FARCALL_SERVER_LINKER_ALLOCATION_LOG_H_
#define FARCALL_SERVER_LINKER_ALLOCATION_LOG_H_

#include <cstddef>
#include <cstdint>
#include <map>

namespace farcall::server {

// Logs the allocations of the thread that made it, until Stop or its end. Only that thread may use
// it. New blocks are cleared meanwhile, so that no stale pointer in one leads a HeapWatch astray.
class AllocationLog {
 public:
  AllocationLog();
  AllocationLog(const AllocationLog&) = delete;
  AllocationLog& operator=(const AllocationLog&) = delete;
  ~AllocationLog() { Stop(); }

  void Stop();

  // The size of each block that has not been freed, by its address.
  const std::map<uintptr_t, size_t>& blocks() const { return blocks_; }
  // Whether there were too many to keep them all.
  bool has_overflowed() const { return has_overflowed_; }

  // For the allocator's functions. Either block may be null.
  void Note(const void* freed, const void* allocated, size_t size);

 private:
  AllocationLog* const outer_;  // A constructor may load another module.
  std::map<uintptr_t, size_t> blocks_;
  bool has_overflowed_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_ALLOCATION_LOG_H_
