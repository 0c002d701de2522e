#include "server/ipc/channel.h"

#include <algorithm>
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
  return Ring::kSize - std::min<uint64_t>(written_ - theirs_.read, Ring::kSize);
}

uint64_t Channel::Waiting() const {
  return std::min<uint64_t>(theirs_.written - read_, Ring::kSize);
}

bool Channel::Push() {
  if (pushed_all()) return false;
  const size_t count = std::min<uint64_t>(Room(), outgoing_.size() - pushed_);
  if (count == 0) return false;
  const size_t at = written_ % Ring::kSize;
  const size_t before_wrap = std::min(count, Ring::kSize - at);
  std::memcpy(mine_.bytes + at, &outgoing_[pushed_], before_wrap);
  std::memcpy(mine_.bytes, &outgoing_[pushed_ + before_wrap], count - before_wrap);
  mine_.written = written_ += count;
  pushed_ += count;
  if (pushed_ == outgoing_.size()) {
    Reset(outgoing_);
    pushed_ = 0;
  }
  doorbell_.Ring();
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
  const size_t at = read_ % Ring::kSize;
  const size_t before_wrap = std::min(count, Ring::kSize - at);
  incoming_.append(theirs_.bytes + at, before_wrap).append(theirs_.bytes, count - before_wrap);
  const uint64_t read_before = std::exchange(read_, read_ + count);
  mine_.read = read_;
  // Only a peer that found its ring full can be waiting for this.
  if (theirs_.written - read_before >= Ring::kSize) doorbell_.Ring();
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

bool Channel::BeginSleep() {
  doorbell_.BeginSleep();
  return Waiting() == 0 && (pushed_all() || Room() == 0);
}

}  // namespace farcall::ipc
