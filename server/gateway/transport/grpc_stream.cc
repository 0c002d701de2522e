#include "server/gateway/transport/grpc_stream.h"

#include <sys/eventfd.h>

#include "common/wire/grpc_message.h"
#include "server/gateway/transport/grpc_authenticator.h"

namespace farcall::server {
namespace {

// A client that has not taken the end of a stopped stream by then is cut off.
constexpr std::chrono::seconds kTimeToHear{1};

}  // namespace

GrpcStream::GrpcStream(Reactor& reactor, Metrics& metrics, Duration max_idle_time)
    : reactor_(reactor), metrics_(metrics), max_idle_time_(max_idle_time) {
  for (Slot* slot : {&read_, &write_, &ended_}) {
    slot->completion = [this, slot](bool ok) { OnCompleted(*slot, ok); };
  }
  call_->context.AsyncNotifyWhenDone(Start(ended_));
}

void GrpcStream::OnCompleted(Slot& slot, bool ok) {
  std::function<void()> done;
  {
    const absl::MutexLock lock(&mutex_);
    slot.ok = ok;
    slot.pending = false;
    if (broken()) Wake();
    completed_.NotifyAll();
    if (!write_.pending && !ended_.pending) done.swap(on_refused_);
  }
  if (done) done();
}

void* GrpcStream::Start(Slot& slot) {
  slot.pending = true;
  return &slot.completion;
}

bool GrpcStream::AwaitUnlessIdle(const Slot& slot, bool unless_stopped) {
  const auto done = [&] { return !slot.pending || (unless_stopped && stopped_); };
  if (done()) return true;
  const bool is_read = &slot == &read_;
  if (reactor_.PollUntil(done, is_read ? read_poll_.next() : reactor_.usual_poll())) {
    if (is_read) read_poll_.OnPolled();
    return true;
  }
  const Clock::time_point began = Clock::now();
  const absl::MutexLock lock(&mutex_);
  while (!done() && completed_.WaitUntil(mutex_, began + max_idle_time_)) {
  }
  if (is_read) read_poll_.OnSlept(Clock::now() - began);
  return done();
}

void GrpcStream::Await(const Slot& slot) {
  // A client that does not read cannot be told why.
  while (!AwaitUnlessIdle(slot)) call_->context.TryCancel();
}

absl::Status GrpcStream::Begin() {
  const absl::MutexLock lock(&mutex_);
  alarm_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (alarm_.valid()) return absl::OkStatus();
  return Failure(ErrorKind::kOverQuota,
                 "the server has run out of file descriptors; try again later");
}

void GrpcStream::End(const absl::Status& status) {
  if (call_ == nullptr) return;
  Await(write_);
  call_->stream.Finish(ToGrpc(stopped_ ? stop_reason_ : status), Start(write_));
  for (const Slot* slot : {&write_, &read_, &ended_}) Await(*slot);
  StepAside();
  // With the mutex, the last completion has returned, and Stop is not using the call.
  absl::ReleasableMutexLock lock(&mutex_);
  const std::unique_ptr<Call> ended = std::move(call_);
  lock.Release();
}

void GrpcStream::Refuse(const absl::Status& why, std::function<void()> done) {
  void* tag = nullptr;
  {
    const absl::MutexLock lock(&mutex_);
    on_refused_ = std::move(done);
    tag = Start(write_);
  }
  call_->stream.Finish(ToGrpc(why), tag);
}

wire::Received GrpcStream::Read(v1::Request& request, wire::DataSink sink) {
  if (!read_.ok || broken()) return wire::Received::kEnd;
  if (!reading_ahead_) call_->stream.Read(&incoming_, Start(read_));
  if (!AwaitUnlessIdle(read_, /*unless_stopped=*/true)) Stop(IdleForTooLong(max_idle_time_));
  if (!read_.ok || broken()) return wire::Received::kEnd;
  grpc::ByteBuffer message;
  message.Swap(&incoming_);
  metrics_.received_bytes.Add(message.Length());
  reading_ahead_ = wire::ReadsAhead(message);
  if (reading_ahead_) call_->stream.Read(&incoming_, Start(read_));
  return wire::Unpack(message, request, sink);
}

void GrpcStream::Write(const grpc::ByteBuffer& message) {
  Await(write_);
  if (broken()) return;
  metrics_.sent_bytes.Add(message.Length());
  call_->stream.Write(message, Start(write_));
}

void GrpcStream::Write(std::string_view serialised_response) {
  Write(wire::CopyToBuffer(serialised_response));
}

void GrpcStream::WriteChunk(std::string_view bytes) { Write(wire::LendAsChunk(bytes, loans_)); }

void GrpcStream::AwaitWrites() {
  Await(write_);
  // A broken call keeps its unsent bytes until it is destroyed.
  if (broken()) End(absl::CancelledError());
  wire::AwaitReturn(loans_);
}

void GrpcStream::Wake() { eventfd_write(alarm_.get(), 1); }

void GrpcStream::Stop(const absl::Status& why) {
  const absl::MutexLock lock(&mutex_);
  if (stopped_) {
    if (call_ != nullptr && Clock::now() > stop_time_ + kTimeToHear) call_->context.TryCancel();
    return;
  }
  stop_reason_ = why;
  stop_time_ = Clock::now();
  stopped_ = true;
  Wake();
  completed_.NotifyAll();
}

}  // namespace farcall::server
