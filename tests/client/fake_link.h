// A Link whose other end is the test, so that a Connection can be tried with no network.
#ifndef FARCALL_TESTS_CLIENT_FAKE_LINK_H_
#define FARCALL_TESTS_CLIENT_FAKE_LINK_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/transport/link.h"

namespace farcall::client {

// What a FakeLink has been given, and will give. The test and the link share it, on any threads.
class FakeServer {
 public:
  struct Received {
    std::vector<v1::Operation> operations;
    size_t messages = 0;
    std::string chunks;
    size_t data_errors = 0;
    std::vector<uint64_t> cancelled_through;
  };

  FakeServer() {
    v1::Response first;
    first.mutable_welcome()->mutable_info()->set_version("fake");
    Respond(first);
  }

  void Respond(const v1::Response& response) { Push({Link::Event::kReceived, response, {}}); }
  void RespondWithChunk(const std::string& chunk) { Push({Link::Event::kReceived, {}, chunk}); }
  void HangUp() { Push({Link::Event::kEnded, {}, {}}); }

  // While this is set, no write completes.
  void SetStalled(bool stalled) {
    const absl::MutexLock lock(&mutex_);
    stalled_ = stalled;
  }

  // What has come, once `enough` holds for it.
  template <typename Enough>
  Received Await(Enough enough) {
    const auto holds = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return enough(received_); };
    const absl::MutexLock lock(&mutex_, absl::Condition(&holds));
    return received_;
  }

 private:
  friend class FakeLink;

  struct Step {
    Link::Event event;
    v1::Response response;
    std::string chunk;
  };

  void Push(Step step) {
    const absl::MutexLock lock(&mutex_);
    steps_.push_back(std::move(step));
  }

  absl::Mutex mutex_;
  std::deque<Step> steps_ ABSL_GUARDED_BY(mutex_);
  Received received_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = true;  // Opening counts as the first write.
  bool stalled_ ABSL_GUARDED_BY(mutex_) = false;
};

class FakeLink final : public Link {
 public:
  explicit FakeLink(FakeServer& server) : server_(server) {}

  Event Next(Duration /*poll*/, Duration sleep) override {
    const auto can_write = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      return server_.writing_ && !server_.stalled_;
    };
    const auto has_event = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      return can_write() || !server_.steps_.empty();
    };
    const absl::MutexLock lock(&server_.mutex_);
    if (!server_.mutex_.AwaitWithTimeout(absl::Condition(&has_event), absl::FromChrono(sleep))) {
      return Event::kNone;
    }
    if (can_write()) {
      server_.writing_ = false;
      return Event::kWritable;
    }
    current_ = std::move(server_.steps_.front());
    server_.steps_.pop_front();
    return current_.event;
  }

  wire::Received Take(v1::Response& response, wire::DataSink sink) override {
    response = current_.response;
    if (current_.chunk.empty()) return wire::Received::kMessage;
    sink(current_.chunk);
    return wire::Received::kChunk;
  }

  absl::Status ending() const override { return Failure(ErrorKind::kUnavailable, "it hung up"); }

  void Write(std::string_view serialised_request) override {
    v1::Request request;
    request.ParseFromString(std::string(serialised_request));
    const absl::MutexLock lock(&server_.mutex_);
    server_.writing_ = true;
    ++server_.received_.messages;
    server_.received_.data_errors += request.has_data_error() ? 1 : 0;
    for (const v1::Operation& operation : request.operations()) {
      server_.received_.operations.push_back(operation);
    }
  }

  void WriteChunk(std::string_view borrowed) override {
    const absl::MutexLock lock(&server_.mutex_);
    server_.writing_ = true;
    server_.received_.chunks += borrowed;
  }

  void Wake() override { server_.Push({Event::kNone, {}, {}}); }
  void Abort() override { server_.HangUp(); }

  void StartCancel(const std::string& /*secret*/, uint64_t through_id, Duration) override {
    const absl::MutexLock lock(&server_.mutex_);
    server_.received_.cancelled_through.push_back(through_id);
  }

  bool cancelling() const override { return false; }

 private:
  FakeServer& server_;
  FakeServer::Step current_ = {};
};

}  // namespace farcall::client

#endif  // FARCALL_TESTS_CLIENT_FAKE_LINK_H_
