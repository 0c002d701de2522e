// The one copy of received data: from gRPC's buffers to the tensor.
#ifndef FARCALL_COMMON_WIRE_FILLER_H_
#define FARCALL_COMMON_WIRE_FILLER_H_

#include <span>
#include <string_view>

namespace farcall::wire {

// Fills memory from its start, piece by piece. The pieces must fit.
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
