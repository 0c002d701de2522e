#include "common/wire/grpc_message.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpc/grpc.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/wire/codec.h"
#include "farcall/v1/session.pb.h"

namespace farcall::wire {
namespace {

constexpr int kChunkField = v1::Request::kChunkFieldNumber;
static_assert(kChunkField == v1::Response::kChunkFieldNumber);
constexpr uint8_t kChunkTag = LengthDelimitedTag(kChunkField);

// Where gRPC starts a window that it fits to the link.
constexpr int kFirstWindow = 4 << 20;

// If the message is one chunk and nothing else, gives it to `sink`.
bool StreamChunk(grpc::ByteBuffer& buffer, DataSink sink) {
  grpc::ProtoBufferReader reader(&buffer);
  google::protobuf::io::CodedInputStream input(&reader);
  uint32_t size = 0;
  if (input.ReadTag() != kChunkTag || !input.ReadVarint32(&size) || size == 0 ||
      input.CurrentPosition() + size_t{size} != buffer.Length()) {
    return false;
  }
  const void* piece = nullptr;
  for (int count = 0; input.GetDirectBufferPointer(&piece, &count); input.Skip(count)) {
    sink(std::string_view(static_cast<const char*>(piece), count));
  }
  return true;
}

template <typename Message>
Received Parse(grpc::ByteBuffer& buffer, Message& message, DataSink sink) {
  if (StreamChunk(buffer, sink)) return Received::kChunk;
  grpc::ProtoBufferReader reader(&buffer);
  if (!message.ParseFromZeroCopyStream(&reader)) return Received::kMalformed;
  return TakeAnyChunk(message, sink);
}

}  // namespace

grpc::ByteBuffer CopyToBuffer(std::string_view serialised) {
  const grpc::Slice slice(serialised.data(), serialised.size());
  return {&slice, 1};
}

grpc::ByteBuffer LendAsChunk(std::string_view bytes, Loans& loans) {
  uint8_t header[6] = {kChunkTag};
  const uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(
      static_cast<uint32_t>(bytes.size()), header + 1);
  ++loans;
  const grpc::Slice slices[] = {
      {header, static_cast<size_t>(end - header)},
      {const_cast<char*>(bytes.data()), bytes.size(),
       [](void* count) { --*static_cast<Loans*>(count); }, &loans},
  };
  return {slices, 2};
}

template <typename Message>
Received Unpack(grpc::ByteBuffer& buffer, Message& message, DataSink sink) {
  const Received received = Parse(buffer, message, sink);
  buffer.Clear();
  return received;
}

template Received Unpack(grpc::ByteBuffer&, v1::Request&, DataSink);
template Received Unpack(grpc::ByteBuffer&, v1::Response&, DataSink);

std::vector<std::pair<const char*, int>> ChannelSettings(std::chrono::milliseconds keepalive,
                                                         int window) {
  const int keepalive_ms = static_cast<int>(keepalive.count());
  const bool adapts = window >= kDefaultWindow;
  return {
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageSize},
      // Without the probe, only about 1 MiB crosses in a round trip, whatever the window is.
      {GRPC_ARG_HTTP2_BDP_PROBE, adapts ? 1 : 0},
      {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, adapts ? kFirstWindow : window},
      {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxMessageSize},
      {GRPC_ARG_TCP_READ_CHUNK_SIZE, kChunkSize},
      {GRPC_ARG_ENABLE_CHANNELZ, 0},
      // A call may be silent for hours, so neither end may limit the other's pings.
      {GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * keepalive_ms},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
  };
}

}  // namespace farcall::wire
