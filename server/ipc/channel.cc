#include "server/ipc/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/wire/limits.h"

namespace farcall::ipc {
namespace {

struct Header {
  uint64_t number;  // Counted from 1, so that stray bytes seldom pass for a message.
  uint32_t message_size;
  uint32_t data_size;
};

// Empties a buffer, and gives its memory back if one large message made it grow.
void Reset(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > wire::kMaxMessageSize) buffer.shrink_to_fit();
}

}  // namespace

void Channel::Queue(const google::protobuf::MessageLite& message, std::string_view data) {
  const Header header = {++queued_, static_cast<uint32_t>(message.ByteSizeLong()),
                         static_cast<uint32_t>(data.size())};
  const size_t start = outgoing_.size();
  outgoing_.resize(start + sizeof(header) + header.message_size);
  std::memcpy(&outgoing_[start], &header, sizeof(header));
  message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(&outgoing_[start + sizeof(header)]));
  outgoing_.append(data);
}

// Whatever the other side has stored, these two stay within a ring.
uint64_t Channel::Room() const {
  return Lane::kRingSize - std::min<uint64_t>(written_ - theirs_.read, Lane::kRingSize);
}

uint64_t Channel::Waiting() const {
  return std::min<uint64_t>(theirs_.written - read_, Lane::kRingSize);
}

bool Channel::Push() {
  if (pushed_all()) return false;
  const size_t count = std::min<uint64_t>(Room(), outgoing_.size() - pushed_);
  if (count == 0) return false;
  const size_t at = written_ % Lane::kRingSize;
  const size_t before_wrap = std::min(count, Lane::kRingSize - at);
  std::memcpy(mine_.ring + at, &outgoing_[pushed_], before_wrap);
  std::memcpy(mine_.ring, &outgoing_[pushed_ + before_wrap], count - before_wrap);
  mine_.written = written_ += count;
  pushed_ += count;
  if (pushed_ == outgoing_.size()) {
    Reset(outgoing_);
    pushed_ = 0;
  }
  WakePeer();
  return true;
}

bool Channel::Pull() {
  if (taken_ == incoming_.size()) {
    Reset(incoming_);
    taken_ = 0;
  }
  const size_t count = Waiting();
  if (count == 0) return false;
  incoming_.erase(0, std::exchange(taken_, 0));
  const size_t at = read_ % Lane::kRingSize;
  const size_t before_wrap = std::min(count, Lane::kRingSize - at);
  incoming_.append(theirs_.ring + at, before_wrap).append(theirs_.ring, count - before_wrap);
  const uint64_t read_before = std::exchange(read_, read_ + count);
  mine_.read = read_;
  // Only a peer that found its ring full can be waiting for this.
  if (theirs_.written - read_before >= Lane::kRingSize) WakePeer();
  return true;
}

absl::StatusOr<bool> Channel::Next(google::protobuf::MessageLite& message, std::string_view& data) {
  std::string_view rest = std::string_view{incoming_}.substr(taken_);
  Header header;
  if (rest.size() < sizeof(header)) return false;
  std::memcpy(&header, rest.data(), sizeof(header));
  rest.remove_prefix(sizeof(header));
  if (header.number != received_ + 1 || header.message_size > wire::kMaxMessageSize ||
      header.data_size > wire::kMaxStringData) {
    return Failure(ErrorKind::kInternal, "a message has a damaged header");
  }
  if (rest.size() < header.message_size + header.data_size) return false;
  if (!message.ParseFromArray(rest.data(), static_cast<int>(header.message_size))) {
    return Failure(ErrorKind::kInternal, "a message is malformed");
  }
  data = rest.substr(header.message_size, header.data_size);
  ++received_;
  taken_ += sizeof(header) + header.message_size + header.data_size;
  return true;
}

// Each side stores and then loads, in sequential consistency, so one of them sees the other.
bool Channel::BeginSleep() {
  mine_.asleep = ++sleeps_;
  return Waiting() == 0 && (pushed_all() || Room() == 0);
}

bool Channel::EndSleep() {
  mine_.asleep = 0;
  char rings[1024];
  const ssize_t count = recv(doorbell(), rings, sizeof(rings), MSG_DONTWAIT);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void Channel::WakePeer() {
  // One sleep gets one ring, however much is sent during it.
  const uint64_t sleep = theirs_.asleep;
  if (sleep != 0 && std::exchange(rung_for_, sleep) != sleep) {
    send(doorbell(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

}  // namespace farcall::ipc
