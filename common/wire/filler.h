// Copies received data into a tensor, straight from gRPC's buffers or a lane.
#ifndef FARCALL_COMMON_WIRE_FILLER_H_
#define FARCALL_COMMON_WIRE_FILLER_H_

#include <span>
#include <string_view>

namespace farcall::wire {

// Fills memory from its start, piece by piece. The pieces must fit. It borrows that memory, and is
// not thread-safe.
class Filler {
 public:
  Filler() = default;
  explicit Filler(std::span<char> destination);

  void Add(std::string_view piece);

 private:
  char* next_ = nullptr;
  bool past_cache_ = false;
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_FILLER_H_
