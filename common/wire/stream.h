// What the two ends' transports have in common, without gRPC.
#ifndef FARCALL_COMMON_WIRE_STREAM_H_
#define FARCALL_COMMON_WIRE_STREAM_H_

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <thread>

#include "absl/functional/function_ref.h"

namespace farcall {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

namespace wire {

inline constexpr std::chrono::seconds kDefaultKeepalive{20};

// Takes data piece by piece.
using DataSink = absl::FunctionRef<void(std::string_view)>;

enum class Received { kMessage, kChunk, kMalformed, kEnd };

// Finishes receiving a Request or a Response that has been parsed whole. It may be a chunk in an
// unusual encoding, or one with something beside it.
template <typename Message>
Received TakeAnyChunk(Message& message, DataSink sink) {
  if (message.chunk().empty()) return Received::kMessage;
  const std::string chunk = std::move(*message.mutable_chunk());
  message.clear_chunk();
  if (message.ByteSizeLong() != 0) return Received::kMalformed;
  sink(chunk);
  return Received::kChunk;
}

// Counts the pieces of borrowed memory that gRPC still holds. It must outlive them.
using Loans = std::atomic<int>;

// gRPC lets go as a write completes or, if the stream has broken, as its connection closes.
inline void AwaitReturn(const Loans& loans) {
  while (loans != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace wire
}  // namespace farcall

#endif  // FARCALL_COMMON_WIRE_STREAM_H_
