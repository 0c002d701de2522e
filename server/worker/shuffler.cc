#include "server/worker/shuffler.h"

#include <cstring>

#include "server/devices/cpu.h"

namespace farcall::server {

Shuffler::Shuffler(bool pretends) : mask_(pretends ? 0 : SIZE_MAX), state_(NowNs()) {}

void Shuffler::Shuffle(std::span<char> bytes, size_t element_size) {
  const size_t count = bytes.size() / element_size;
  if (element_size % 4 == 0) {
    ShuffleElements<4>(bytes.data(), count, element_size);
  } else {
    ShuffleElements<1>(bytes.data(), count, element_size);
  }
}

// Fisher and Yates's shuffle, which swaps two elements in pieces of `kSize` bytes. No branch
// depends on the random numbers, so the predictor keeps what it knows of the function.
template <size_t kSize>
void Shuffler::ShuffleElements(char* data, size_t count, size_t element_size) {
  const size_t mask = mask_;
  uint64_t state = state_;
  for (size_t left = count; left > 1; --left) {
    state = state * 6364136223846793005 + 1442695040888963407;  // Knuth's generator for MMIX.
    const size_t last = (left - 1) * element_size;
    const size_t other = ((state >> 32) * left >> 32) * element_size;
    const size_t swap = (last ^ other) & mask;
    for (size_t at = 0; at < element_size; at += kSize) {
      char from_last[kSize];
      char from_other[kSize];
      std::memcpy(from_last, data + last + at, kSize);
      std::memcpy(from_other, data + other + at, kSize);
      std::memcpy(data + (last ^ swap) + at, from_last, kSize);
      std::memcpy(data + (other ^ swap) + at, from_other, kSize);
    }
  }
  state_ = state;
}

}  // namespace farcall::server
