// Link::WithLane: a Link whose messages move into shared memory, if the server offers that.
//
// The stream that it wraps stays open. It carries cancellations and pings, and tells how the
// session has ended. session.proto has the handshake.
#include <poll.h>
#include <unistd.h>

#include <atomic>

#include "client/transport/lane_writer.h"
#include "client/transport/link.h"

// Only Linux has abstract sockets, and only there can a server be on the same machine.
#ifdef __linux__

#include "common/posix/descriptor_message.h"

namespace farcall::client {
namespace {

using std::chrono::milliseconds;

// One thread cannot sleep on both the lane and the stream. While it expects something of each, it
// sleeps on the stream for this long at a time.
constexpr milliseconds kSliceOnStream{1};
// Otherwise it looks at the stream this often, so that the server's pings are answered.
constexpr milliseconds kLookInterval{200};

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

class LaneLink final : public Link {
 public:
  LaneLink(std::unique_ptr<Link> stream, wire::Loans& loans, std::string name, Fd listener,
           Pipe alarm)
      : stream_(std::move(stream)),
        writer_(loans),
        name_(std::move(name)),
        listener_(std::move(listener)),
        alarm_(std::move(alarm)) {}

  Event Next(Duration poll, Duration sleep) override {
    if (lane_ == nullptr) return Observe(stream_->Next(poll, sleep));
    // A lane that is never empty must not starve the stream.
    std::optional<Event> event;
    if (ExpectsStream() && !has_ended_) event = SleepOnStream(Duration::zero());
    if (event) return *event;
    const auto look = [&] { return (event = Look()).has_value(); };
    if (look() || lane_->doorbell().PollFor(poll, look)) return event.value_or(Event::kNone);
    const Clock::time_point end = Clock::now() + sleep;
    do {
      const Duration left = std::max<Duration>(end - Clock::now(), Duration::zero());
      event = ExpectsStream() ? SleepOnStream(std::min<Duration>(left, kSliceOnStream))
                              : SleepOnLane(std::min<Duration>(left, kLookInterval));
    } while (!event && !look() && Clock::now() < end);
    return event.value_or(Event::kNone);
  }

  wire::Received Take(v1::Response& response, wire::DataSink sink) override {
    if (lane_ != nullptr) return lane_->Take(response, sink);
    const wire::Received received = stream_->Take(response, sink);
    const Fd listener = std::move(listener_);
    if (response.lane_key().empty() || Join(listener, response.lane_key())) return received;
    failure_ = Failure(
        ErrorKind::kUnavailable, "the client cannot take the shared memory that the ",
        "server has sent; it may be out of file descriptors, and FARCALL_LANE=0 needs fewer");
    Abort();
    return received;
  }

  absl::Status ending() const override { return failure_.ok() ? stream_->ending() : failure_; }

  void Write(std::string_view serialised_request) override {
    if (is_open_) return WriteToLane({serialised_request});
    stream_is_writing_ = true;
    if (name_.empty()) return stream_->Write(serialised_request);
    // Protobuf merges two messages that follow each other.
    v1::Request more;
    more.mutable_hello()->mutable_lane()->set_name(std::exchange(name_, {}));
    more.mutable_hello()->mutable_lane()->set_port(stream_->port());
    stream_->Write(Cat(serialised_request, more.SerializeAsString()));
  }

  void WriteChunk(std::string_view borrowed) override {
    if (is_open_) return WriteToLane({borrowed, /*is_chunk=*/true});
    stream_is_writing_ = true;
    stream_->WriteChunk(borrowed);
  }

  void Wake() override {
    if (!is_open_) return stream_->Wake();
    is_woken_ = true;
    EndSleep();
  }

  void Abort() override {
    is_ending_ = true;
    stream_->Abort();
    EndSleep();
  }

  void StartCancel(const std::string& secret, uint64_t through_id, Duration patience) override {
    stream_->StartCancel(secret, through_id, patience);
    EndSleep();
  }

  bool cancelling() const override { return stream_->cancelling(); }

 private:
  // Any local user can connect to the listener, but only the server knows the key.
  bool Join(const Fd& listener, const std::string& key) {
    for (Fd doorbell;
         (doorbell = Fd(accept4(listener.get(), nullptr, nullptr, kSocketFlags))).valid();) {
      const Fd file = ReceiveDescriptor(doorbell.get(), key);
      constexpr size_t kSize = sizeof(wire::Lane::Memory);
      if (!file.valid() || !std::cmp_equal(lseek(file.get(), 0, SEEK_END), kSize)) continue;
      absl::StatusOr<Mapping> memory = Mapping::Shared(file, kSize);
      if (!memory.ok()) break;
      lane_ = std::make_unique<wire::Lane>(*std::move(memory), wire::Lane::Side::kClient,
                                           std::move(doorbell));
      is_open_ = true;
      return true;
    }
    return false;
  }

  void WriteToLane(wire::Lane::Outgoing outgoing) {
    if (!has_moved_) {
      has_moved_ = stream_is_writing_ = true;
      v1::Request last;
      last.set_to_lane(true);
      stream_->Write(last.SerializeAsString());
    }
    writer_.Start(*lane_, outgoing);
    EndSleep();
  }

  // What has happened on the lane, if anything has.
  std::optional<Event> Look() {
    if (writer_.Continue(*lane_)) return Event::kWritable;
    // After Abort, a server that goes on writing must not put the end off.
    if (!is_ending_ && lane_->Ready()) return Event::kReceived;
    if (has_ended_) return Event::kEnded;
    return is_woken_ && is_woken_.exchange(false) ? std::optional(Event::kNone) : std::nullopt;
  }

  bool ExpectsStream() const {
    return stream_is_writing_ || has_hung_up_ || is_ending_ || stream_->cancelling() ||
           Clock::now() >= next_look_;
  }

  Event Observe(Event event) {
    if (event == Event::kWritable) stream_is_writing_ = false;
    return event;
  }

  std::optional<Event> SleepOnStream(Duration sleep) {
    const bool was_cancelling = stream_->cancelling();
    const bool is_only_a_look =
        !stream_is_writing_ && !has_hung_up_ && !is_ending_ && !was_cancelling;
    next_look_ = Clock::now() + kLookInterval;
    const Event event =
        Observe(stream_->Next(Duration::zero(), is_only_a_look ? Duration::zero() : sleep));
    // What is still in the lane comes before the end.
    has_ended_ = event == Event::kEnded;
    if (event == Event::kReceived) stream_->Abort();  // The server has broken the protocol.
    if (event == Event::kWritable && !has_moved_) return event;
    return was_cancelling && !stream_->cancelling() ? std::optional(Event::kNone) : std::nullopt;
  }

  std::optional<Event> SleepOnLane(Duration sleep) {
    if (sleep == Duration::zero()) return std::nullopt;
    wire::Doorbell& doorbell = lane_->doorbell();
    is_asleep_ = true;
    doorbell.BeginSleep();
    const std::optional<Event> event = Look();
    pollfd watched[] = {{doorbell.fd(), POLLIN}, {alarm_.read_end.get(), POLLIN}};
    if (!event && !ExpectsStream()) {
      sleep = std::min(sleep, writer_.patience());
      poll(watched, 2, static_cast<int>(std::chrono::ceil<milliseconds>(sleep).count()));
    }
    is_asleep_ = false;
    if (char alarms[64]; watched[1].revents != 0)
      std::ignore = read(watched[1].fd, alarms, sizeof(alarms));
    has_hung_up_ = !doorbell.EndSleep();
    return event;
  }

  void EndSleep() {
    if (is_asleep_ && is_asleep_.exchange(false))
      std::ignore = write(alarm_.write_end.get(), "", 1);
  }

  const std::unique_ptr<Link> stream_;
  LaneWriter writer_;
  std::string name_;  // Until the first write, which has the hello.
  Fd listener_;       // Until the first response.
  const Pipe alarm_;
  std::unique_ptr<wire::Lane> lane_;
  std::atomic<bool> is_open_ = false;  // Whether other threads may use `lane_`.

  std::atomic<bool> has_moved_ = false;  // Whether `to_lane` has been sent.
  std::atomic<bool> stream_is_writing_ = false;
  std::atomic<bool> is_asleep_ = false;
  std::atomic<bool> is_woken_ = false;
  std::atomic<bool> is_ending_ = false;

  // These belong to the thread that calls Next.
  Clock::time_point next_look_;
  bool has_hung_up_ = false;
  bool has_ended_ = false;
  absl::Status failure_;
};

}  // namespace

std::unique_ptr<Link> Link::WithLane(std::unique_ptr<Link> stream, wire::Loans& loans) {
  std::string name(wire::Lane::kNameSize, '\0');
  if (getentropy(name.data(), name.size()) != 0) return stream;
  socklen_t size = 0;
  const sockaddr_un address = wire::Lane::AddressOf(name, size);
  Fd listener(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  absl::StatusOr<Pipe> alarm = Pipe::Create();
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 || !alarm.ok()) {
    return stream;
  }
  return std::make_unique<LaneLink>(std::move(stream), loans, std::move(name), std::move(listener),
                                    *std::move(alarm));
}

}  // namespace farcall::client

#else

std::unique_ptr<farcall::client::Link> farcall::client::Link::WithLane(std::unique_ptr<Link> stream,
                                                                       wire::Loans& /*loans*/) {
  return stream;
}

#endif
