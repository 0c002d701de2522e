// Makes the guard pages around a benchmark's tensors fault. See ipc/guards.h.
//
// Canaries catch only writes, and only near a tensor. A guard page catches a read too, and one much
// further out, and costs a timed loop nothing.
#ifndef FARCALL_SERVER_WORKER_GUARD_PAGES_H_
#define FARCALL_SERVER_WORKER_GUARD_PAGES_H_

#include <span>
#include <string>
#include <string_view>

#include "farcall/tensor.h"

namespace farcall::server {

// The pages fault for as long as this object lives. It is for the worker's main thread.
class GuardPages {
 public:
  static constexpr const char* kTypeKey = "farcall.GuardPages";

  // `tensor` lies at `offset` in the arena, and was allocated with room for guard pages. Messages
  // call it `name`.
  GuardPages(const std::string& name, Tensor tensor, uint64_t offset);
  GuardPages(const GuardPages&) = delete;
  GuardPages& operator=(const GuardPages&) = delete;
  ~GuardPages();

  // Says which tensor was overrun if `address` is in a guard page, and else gives "". A signal
  // handler may call it.
  static std::string_view Explain(const void* address);

 private:
  struct Side {
    std::span<char> pages;
    std::string explanation;
  };

  const Tensor tensor_;  // Its pages must not go to another tensor while they fault.
  Side sides_[2];
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_GUARD_PAGES_H_
