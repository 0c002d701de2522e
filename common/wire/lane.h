// A session's messages through shared memory, for a client on the server's own machine.
// session.proto says how the two agree on it.
//
// The memory has a ring for each direction, which holds frames. A frame is a part of a serialised
// message, or a chunk. It lies in one piece, so a chunk is copied straight from there to its
// tensor, while the sender fills the next frame.
//
// Neither side trusts what the other writes. Each keeps its own positions, reads a frame's header
// once, and parses only its own copy of a message. A chunk's bytes can change while a sink has
// them. The gateway seals the memory's size.
#ifndef FARCALL_COMMON_WIRE_LANE_H_
#define FARCALL_COMMON_WIRE_LANE_H_

#include <sys/un.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/wire/doorbell.h"
#include "common/wire/stream.h"

namespace farcall::wire {

// One side's end. One thread at a time may write, and one at a time may read. Nothing blocks.
class Lane {
 public:
  static constexpr size_t kRingSize = 1 << 20;
  static constexpr size_t kNameSize = 16;

  // What one side writes, and the other reads.
  struct Half {
    alignas(64) std::atomic<uint64_t> written;  // To this ring.
    alignas(64) std::atomic<uint64_t> read;     // From the other's.
    // Whether reading this ring should wake its side.
    alignas(64) std::atomic<uint64_t> wants_room;
    Doorbell::Presence presence;
    alignas(64) char ring[kRingSize];
  };
  // It starts as zeros.
  struct Memory {
    Half client;
    Half server;
  };
  static_assert(sizeof(Memory) == 2 * (192 + kRingSize), "The layout is a part of the protocol.");
  enum class Side { kClient, kServer };

  // The abstract Unix socket of v1::LaneRequest, whose `name` must have kNameSize bytes.
  static sockaddr_un AddressOf(std::string_view name, socklen_t& size);

  // `memory` holds a Memory.
  Lane(Mapping memory, Side side, Fd doorbell);

  // A serialised message or a chunk, or what is left of it.
  struct Outgoing {
    std::string_view bytes;
    bool is_chunk = false;
  };
  // Writes as much as there is room for, and gives whether that was all. If not, call it again.
  bool Write(Outgoing& outgoing);

  // Whether a whole message or a chunk has come, or something that breaks the rules.
  bool Ready();
  // Call it once after Ready has been true. A chunk goes to `sink`, and anything else to `message`.
  template <typename Message>
  Received Take(Message& message, DataSink sink);

  Doorbell& doorbell() { return doorbell_; }
  uint64_t payload_read() const { return payload_read_; }

 private:
  enum class Kind : uint32_t { kMessageEnd = 1, kMessagePart, kChunk, kWrap };
  struct Header {
    Kind kind;
    uint32_t size;
  };

  static size_t PayloadOffset(Kind kind);
  static size_t LengthOf(Header header);
  bool WriteFrame(Kind kind, std::string_view payload);
  bool HasRoom(size_t length);
  void Publish(size_t length);
  void Consume(size_t length);

  const Mapping memory_;
  Half& mine_;
  const Half& theirs_;
  Doorbell doorbell_;

  uint64_t written_ = 0;
  uint64_t known_read_ = 0;  // The other side's position, as last seen.
  bool wants_room_ = false;

  uint64_t read_ = 0;
  uint64_t payload_read_ = 0;
  std::optional<Received> arrived_;
  std::string message_;
  std::string_view chunk_;  // In the ring.
};

template <typename Message>
Received Lane::Take(Message& message, DataSink sink) {
  const Received arrived = arrived_.value_or(Received::kMalformed);
  if (arrived == Received::kMalformed) return arrived;
  arrived_.reset();
  if (arrived == Received::kChunk) {
    sink(chunk_);
    Consume(LengthOf({Kind::kChunk, static_cast<uint32_t>(chunk_.size())}));
    return arrived;
  }
  const bool parsed = message.ParseFromString(message_);
  message_.clear();
  if (message_.capacity() > kRingSize) message_.shrink_to_fit();
  return parsed ? TakeAnyChunk(message, sink) : Received::kMalformed;
}

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_LANE_H_
