#include "tests/fuzz/rig.h"

#include <sys/timerfd.h>

#include <deque>
#include <iostream>
#include <span>

#include "server/gateway/session/session.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

// An input may ask for a benchmark of any length, so the client hangs up after this. It is short
// for a fuzzer, and long for a test on a busy machine.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr std::chrono::milliseconds kPatience{150};
#else
constexpr std::chrono::milliseconds kPatience{20'000};
#endif

// It also checks the rules of session.proto on what the server writes.
class ScriptedClient final : public server::Transport {
 public:
  explicit ScriptedClient(std::span<const std::string> requests) : requests_(requests) {
    const itimerspec once = {{}, {kPatience.count() / 1000, kPatience.count() % 1000 * 1'000'000}};
    timerfd_settime(timer_.get(), 0, &once, nullptr);
  }

  wire::Received Read(v1::Request& request, wire::DataSink sink) override {
    if (requests_.empty() || broken()) return wire::Received::kEnd;
    const bool parsed = request.ParseFromString(requests_.front());
    requests_ = requests_.subspan(1);
    if (!parsed) return wire::Received::kMalformed;
    if (request.chunk().empty()) {
      for (const v1::Operation& operation : request.operations()) {
        if (!operation.has_answer()) due_.push_back(operation.id());
      }
      return wire::Received::kMessage;
    }
    sink(request.chunk());
    request.Clear();
    return wire::Received::kChunk;
  }

  void Write(std::string_view serialised) override {
    v1::Response response;
    Demand(serialised.size() <= wire::kMaxMessageSize &&
               response.ParseFromArray(serialised.data(), static_cast<int>(serialised.size())),
           "a client can read every response");
    for (const v1::Reply& reply : response.replies()) {
      Demand(!due_.empty() && due_.front() == reply.id(), "replies come in order");
      if (reply.has_question()) continue;  // The operation's own reply is yet to come.
      due_.pop_front();
      failed_ |= reply.has_error();
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
      if (reply.has_error()) std::cerr << reply.id() << ": " << reply.error().message() << "\n";
#endif
    }
  }

  void WriteChunk(std::string_view bytes) override { last_chunk_ = bytes; }  // Reads all of it.
  void AwaitWrites() override {}
  void StepAside() override {}
  bool broken() const override { return Clock::now() >= end_; }
  int alarm() const override { return timer_.get(); }
  void Wake() override {}
  void Stop(const absl::Status&) override {}

  bool answered() const { return due_.empty(); }
  bool failed() const { return failed_; }

 private:
  std::span<const std::string> requests_;
  const Clock::time_point end_ = Clock::now() + kPatience;
  const Fd timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  std::deque<uint64_t> due_;
  std::string last_chunk_;
  bool failed_ = false;
};

}  // namespace

Rig::Rig(server::Config config) {
  config.cache_folder = folder_.path();
  config.max_memory = 4 << 20;
  config.max_worker_memory = 1 << 30;
  config.max_cache = config.max_disk = 64 << 10;
  config.max_handles = 24;
  config.poll = Duration::zero();
  gateway_ = ValueOrThrow(server::Gateway::Create(std::move(config)));
}

bool Rig::Serve(const std::vector<std::string>& requests) {
  ScriptedClient client(requests);
  const absl::Status ending = server::Session::Serve(*gateway_, client, {});
  Demand(!ending.ok() || client.broken() || client.answered(), "each operation gets a reply");
  Demand(gateway_->tensor_bytes() == 0 && gateway_->sessions().size() == 0,
         "a session frees all that it held");
  return ending.ok() && client.answered() && !client.failed();
}

}  // namespace farcall::fuzz
