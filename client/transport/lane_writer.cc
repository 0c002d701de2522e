#include "client/transport/lane_writer.h"

#include "common/wire/limits.h"

namespace farcall::client {
namespace {

// A gateway that is reading makes room many times in this long.
constexpr std::chrono::milliseconds kLongestWaitForRoom{2};

}  // namespace

LaneWriter::~LaneWriter() {
  if (state_ == State::kWaitingForRoom && outgoing_.is_chunk) --loans_;
}

void LaneWriter::Start(wire::Lane& lane, wire::Lane::Outgoing outgoing) {
  if (!has_backlog_ && lane.Write(outgoing)) {
    state_ = State::kDone;
    return;
  }
  if (outgoing.is_chunk) ++loans_;
  outgoing_ = outgoing.is_chunk ? outgoing : wire::Lane::Outgoing{message_.assign(outgoing.bytes)};
  state_ = State::kWaitingForRoom;
}

bool LaneWriter::Continue(wire::Lane& lane) {
  while (!backlog_.empty()) {
    Copy& copy = backlog_.front();
    wire::Lane::Outgoing rest = {std::string_view{copy.bytes}.substr(copy.written), copy.is_chunk};
    if (!Write(lane, rest)) {
      copy.written = copy.bytes.size() - rest.bytes.size();
      break;
    }
    backlog_bytes_ -= copy.bytes.size();
    backlog_.pop_front();
    has_backlog_ = !backlog_.empty();
  }
  if (state_ == State::kWaitingForRoom) {
    if (!backlog_.empty() || !Write(lane, outgoing_)) {
      if (!MayCopy() || Clock::now() - full_since_.value_or(Clock::now()) < kLongestWaitForRoom)
        return false;
      backlog_.push_back({std::string(outgoing_.bytes), outgoing_.is_chunk});
      backlog_bytes_ += outgoing_.bytes.size();
      has_backlog_ = true;
    }
    if (outgoing_.is_chunk) --loans_;
    state_ = State::kDone;
  }
  if (state_ != State::kDone) return false;
  state_ = State::kIdle;
  return true;
}

Duration LaneWriter::patience() const {
  return state_ == State::kWaitingForRoom && MayCopy() ? kLongestWaitForRoom : Duration::max();
}

bool LaneWriter::Write(wire::Lane& lane, wire::Lane::Outgoing& outgoing) {
  const size_t before = outgoing.bytes.size();
  const bool is_whole = lane.Write(outgoing);
  if (is_whole || outgoing.bytes.size() != before) full_since_.reset();
  if (!is_whole && !full_since_) full_since_ = Clock::now();
  return is_whole;
}

bool LaneWriter::MayCopy() const { return backlog_bytes_ < wire::kSmallestSendWindow; }

}  // namespace farcall::client
