// The fast path between memory and gRPC, for both ends.
//
// A chunk goes out as two slices: a few bytes of protobuf framing, and the caller's own memory,
// which the kernel copies to the socket. It comes in as gRPC's read buffers, which are copied once,
// to where the data belongs. What crosses the wire is an ordinary Request or Response with `chunk`
// set.
#ifndef FARCALL_COMMON_WIRE_GRPC_MESSAGE_H_
#define FARCALL_COMMON_WIRE_GRPC_MESSAGE_H_

#include <chrono>
#include <string_view>
#include <utility>
#include <vector>

#include <grpcpp/support/byte_buffer.h>

#include "common/wire/limits.h"
#include "common/wire/stream.h"

namespace farcall::wire {

grpc::ByteBuffer CopyToBuffer(std::string_view serialised);

// A message whose chunk borrows `bytes`, and is counted in `loans` for as long as it does.
grpc::ByteBuffer LendAsChunk(std::string_view bytes, Loans& loans);

// Empties `buffer`. A chunk goes to `sink` in pieces; anything else is parsed into `message`. Both
// Request and Response are taken.
template <typename Message>
Received Unpack(grpc::ByteBuffer& buffer, Message& message, DataSink sink);

// Whether to ask for the next message before this one is dealt with. gRPC 1.51 answers each such
// request with a packet of its own, a window update, which must not go ahead of a short reply.
inline bool ReadsAhead(const grpc::ByteBuffer& message) {
  return message.Length() > kMaxInlineData;
}

// Channel arguments for both ends. A peer that is silent for `keepalive` is pinged, and is dropped
// if it does not answer in twice that.
std::vector<std::pair<const char*, int>> ChannelSettings(std::chrono::milliseconds keepalive,
                                                         int window = kDefaultWindow);

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_GRPC_MESSAGE_H_
