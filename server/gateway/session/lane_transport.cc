#include "server/gateway/session/lane_transport.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "absl/cleanup/cleanup.h"
#include "common/posix/descriptor_message.h"
#include "server/gateway/state/arena.h"

namespace farcall::server {
namespace {

constexpr uint64_t kLaneBytes = sizeof(wire::Lane::Memory);

}  // namespace

LaneTransport::~LaneTransport() {
  if (lane_) bytes_in_lanes -= kLaneBytes;
}

// Only a process of this machine can listen on the lane's socket, so the address need not be looked
// at.
bool LaneTransport::IsDirectAndLocal(const v1::LaneRequest& request) const {
  return request.name().size() == wire::Lane::kNameSize &&
         (peer_.starts_with("unix") ? request.port() == 0
                                    : peer_.ends_with(Cat(":", request.port())));
}

absl::Status LaneTransport::Open(const v1::LaneRequest& request) {
  absl::Cleanup refund = [] { bytes_in_lanes -= kLaneBytes; };
  // gRPC's buffers need the rest.
  if (bytes_in_lanes.fetch_add(kLaneBytes) + kLaneBytes > config_.max_total_in_flight / 2) {
    return Failure(ErrorKind::kOverQuota, "there is no room for another lane");
  }
  socklen_t size = 0;
  const sockaddr_un address = wire::Lane::AddressOf(request.name(), size);
  Fd doorbell(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(doorbell.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) {
    return ErrnoFailure("cannot reach the client's socket");
  }
  FARCALL_ASSIGN_OR_RETURN(const Fd file, MakeSealedMemory("farcall-lane", kLaneBytes));
  FARCALL_ASSIGN_OR_RETURN(Mapping memory, Mapping::Shared(file, kLaneBytes));
  v1::Response offer;
  std::string& key = *offer.mutable_lane_key();
  key.resize(wire::Lane::kNameSize);
  if (getrandom(key.data(), key.size(), 0) < 0 || !SendDescriptor(doorbell.get(), file, key)) {
    return ErrnoFailure("cannot send the lane");
  }
  stream_.Write(offer.SerializeAsString());
  lane_.emplace(std::move(memory), wire::Lane::Side::kServer, std::move(doorbell));
  std::move(refund).Cancel();
  return absl::OkStatus();
}

wire::Received LaneTransport::Read(v1::Request& request, wire::DataSink sink) {
  if (!lane_ || !reads_lane_) {
    const wire::Received received = stream_.Read(request, sink);
    const bool is_first = !std::exchange(has_read_, true);
    if (received != wire::Received::kMessage) return received;
    // Without a lane, the session simply stays on its stream.
    if (is_first && IsDirectAndLocal(request.hello().lane())) {
      Open(request.hello().lane()).IgnoreError();
    }
    if (!request.to_lane()) return received;
    request.clear_to_lane();
    if (!lane_ || request.ByteSizeLong() != 0) return wire::Received::kMalformed;
    reads_lane_ = true;
    stream_.StepAside();
  }
  wire::Lane& lane = *lane_;
  const uint64_t before = lane.payload_read();
  if (broken() || !Await(lane, [&] { return lane.Ready(); })) return wire::Received::kEnd;
  metrics_.received_bytes.Add(lane.payload_read() - before);
  return lane.Take(request, sink);
}

void LaneTransport::Write(std::string_view serialised_response) {
  lane_ ? Write(*lane_, {serialised_response}) : stream_.Write(serialised_response);
}

void LaneTransport::WriteChunk(std::string_view bytes) {
  lane_ ? Write(*lane_, {bytes, /*is_chunk=*/true}) : stream_.WriteChunk(bytes);
}

void LaneTransport::Write(wire::Lane& lane, wire::Lane::Outgoing outgoing) {
  if (broken()) return;
  metrics_.sent_bytes.Add(outgoing.bytes.size());
  Await(lane, [&] { return lane.Write(outgoing); });
}

// The lane borrows nothing.
void LaneTransport::AwaitWrites() {
  if (!lane_) stream_.AwaitWrites();
}

void LaneTransport::StepAside() {
  if (!reads_lane_) stream_.StepAside();
}

bool LaneTransport::Await(wire::Lane& lane, absl::FunctionRef<bool()> done) {
  if (done()) return true;
  wire::Doorbell& doorbell = lane.doorbell();
  if (doorbell.PollFor(poll_.next(), done)) {
    poll_.OnPolled();
    return true;
  }
  StepAside();
  const Clock::time_point began = Clock::now();
  const absl::Cleanup note = [&] { poll_.OnSlept(Clock::now() - began); };
  for (const Clock::time_point deadline = began + config_.max_idle_time; !broken();) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) {
      Stop(IdleForTooLong(config_.max_idle_time));
      break;
    }
    doorbell.BeginSleep();
    const bool was_done = done();
    pollfd watched[] = {{doorbell.fd(), POLLIN}, {alarm(), POLLIN}};
    if (!was_done) poll(watched, 2, static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX)));
    if (eventfd_t count = 0; watched[1].revents != 0) eventfd_read(alarm(), &count);
    has_hung_up_ = !doorbell.EndSleep();
    if (was_done || done()) return true;
  }
  return false;
}

}  // namespace farcall::server
