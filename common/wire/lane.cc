#include "common/wire/lane.h"

#include <bit>
#include <cstddef>
#include <cstring>

#include "absl/strings/escaping.h"
#include "common/wire/limits.h"

namespace farcall::wire {
namespace {

constexpr size_t kCacheLine = 64;
// Small enough that the receiver starts soon, and large enough that a frame's cost is its copying.
constexpr size_t kLargestPayload = 128 << 10;
// A session that only makes calls goes back to the start from here, and so stays in the cache.
constexpr size_t kEarlyWrap = 16 << 10;

Lane::Half& HalfOf(const Mapping& memory, bool of_client) {
  auto& both = *reinterpret_cast<Lane::Memory*>(memory.data());
  return of_client ? both.client : both.server;
}

}  // namespace

sockaddr_un Lane::AddressOf(std::string_view name, socklen_t& size) {
  const std::string text = Cat("farcall-lane-", absl::BytesToHexString(Cat(name)));
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  // A path that begins with a zero is abstract.
  size = offsetof(sockaddr_un, sun_path) + 1 +
         text.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return address;
}

Lane::Lane(Mapping memory, Side side, Fd doorbell)
    : memory_(std::move(memory)),
      mine_(HalfOf(memory_, side == Side::kClient)),
      theirs_(HalfOf(memory_, side != Side::kClient)),
      doorbell_(mine_.presence, theirs_.presence, std::move(doorbell)) {}

size_t Lane::PayloadOffset(Kind kind) { return kind == Kind::kChunk ? kCacheLine : sizeof(Header); }

size_t Lane::LengthOf(Header header) {
  return (PayloadOffset(header.kind) + header.size + kCacheLine - 1) / kCacheLine * kCacheLine;
}

bool Lane::Write(Outgoing& outgoing) {
  do {
    const std::string_view payload = outgoing.bytes.substr(0, kLargestPayload);
    const Kind kind = outgoing.is_chunk                         ? Kind::kChunk
                      : payload.size() == outgoing.bytes.size() ? Kind::kMessageEnd
                                                                : Kind::kMessagePart;
    if (!WriteFrame(kind, payload)) {
      if (!std::exchange(wants_room_, true)) mine_.wants_room = 1;
      return false;
    }
    outgoing.bytes.remove_prefix(payload.size());
  } while (!outgoing.bytes.empty());
  if (std::exchange(wants_room_, false)) mine_.wants_room = 0;
  return true;
}

bool Lane::WriteFrame(Kind kind, std::string_view payload) {
  const Header header = {kind, static_cast<uint32_t>(payload.size())};
  const size_t length = LengthOf(header);
  const size_t at = written_ % kRingSize;
  const size_t rest = kRingSize - at;
  if (length > rest || (at >= kEarlyWrap && length <= kEarlyWrap && HasRoom(kRingSize))) {
    if (!HasRoom(rest)) return false;
    const Header wrap = {Kind::kWrap, 0};
    std::memcpy(mine_.ring + at, &wrap, sizeof(wrap));
    Publish(rest);
  }
  if (!HasRoom(length)) return false;
  char* const frame = mine_.ring + written_ % kRingSize;
  std::memcpy(frame, &header, sizeof(header));
  payload.copy(frame + PayloadOffset(kind), payload.size());
  Publish(length);
  return true;
}

// A position that makes no sense leaves no room, which holds up only the side that has stored it.
bool Lane::HasRoom(size_t length) {
  const auto fits = [&] { return written_ - known_read_ <= kRingSize - length; };
  if (!fits()) known_read_ = theirs_.read;
  return fits();
}

void Lane::Publish(size_t length) {
  mine_.written = written_ += length;
  doorbell_.Ring();
}

void Lane::Consume(size_t length) {
  mine_.read = read_ += length;
  if (theirs_.wants_room != 0) doorbell_.Ring();
}

bool Lane::Ready() {
  // One look takes a ring's worth at most, however fast the other side writes empty frames.
  for (const uint64_t written = theirs_.written; !arrived_ && read_ != written;) {
    const size_t at = read_ % kRingSize;
    const char* const frame = theirs_.ring + at;
    const uint64_t word = *reinterpret_cast<const volatile uint64_t*>(frame);
    const auto header = std::bit_cast<Header>(word);
    const size_t length = header.kind == Kind::kWrap ? kRingSize - at : LengthOf(header);
    const uint64_t waiting = written - read_;
    if (header.size > kLargestPayload || length > kRingSize - at || length > waiting ||
        waiting > kRingSize || message_.size() + header.size > kMaxMessageSize) {
      arrived_ = Received::kMalformed;
      break;
    }
    const std::string_view payload(frame + PayloadOffset(header.kind), header.size);
    if (header.kind != Kind::kWrap) payload_read_ += header.size;
    if (header.kind == Kind::kChunk && message_.empty() && !payload.empty()) {
      chunk_ = payload;
      arrived_ = Received::kChunk;
    } else if (header.kind == Kind::kMessagePart || header.kind == Kind::kMessageEnd) {
      message_.append(payload);
      Consume(length);
      if (header.kind == Kind::kMessageEnd) arrived_ = Received::kMessage;
    } else if (header.kind == Kind::kWrap) {
      Consume(length);
    } else {
      arrived_ = Received::kMalformed;
    }
  }
  return arrived_.has_value();
}

}  // namespace farcall::wire
