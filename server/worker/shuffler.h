// Gives a tensor's elements a new order between calls, so that a branch predictor cannot learn
// them.
#ifndef FARCALL_SERVER_WORKER_SHUFFLER_H_
#define FARCALL_SERVER_WORKER_SHUFFLER_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace farcall::server {

// It works in place and reads no other memory, so the data stays in the cache that it was in.
//
// A Restorer owns it. Only the worker's main thread may call it.
class Shuffler {
 public:
  // One that `pretends` makes the same loads and stores, but leaves each element where it is. A
  // function's time then differs between the two only by what it gains from inputs that repeat.
  explicit Shuffler(bool pretends);

  // There must be fewer than 2^32 elements.
  void Shuffle(std::span<char> bytes, size_t element_size);

 private:
  template <size_t kSize>
  void ShuffleElements(char* data, size_t count, size_t element_size);

  size_t mask_;  // All ones, or 0 if it pretends.
  uint64_t state_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SHUFFLER_H_
