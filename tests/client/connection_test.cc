// The client's connection, against a server that the test plays. There is no network or process.
#include "client/session/connection.h"

#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/wire/codec.h"
#include "tests/client/fake_link.h"

namespace farcall::client {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Scope = UnseenErrors::Scope;
using Received = FakeServer::Received;

class DataReply final : public PendingReply {
 public:
  std::string data;

 private:
  absl::Status OnData(const v1::Reply&, std::string_view piece) override {
    data += piece;
    return absl::OkStatus();
  }
};

class ConnectionTest : public testing::Test {
 protected:
  ~ConnectionTest() override {
    if (connection_ != nullptr) connection_->Close();
  }

  Connection& connection() {
    const auto open = [&](wire::Loans&) { return std::make_unique<FakeLink>(server_); };
    if (connection_ == nullptr) connection_ = ValueOrThrow(Connection::Open(open, options_));
    return *connection_;
  }

  std::shared_ptr<DataReply> Send(v1::Operation operation = Call(), std::string_view data = {}) {
    auto pending = std::make_shared<DataReply>();
    ThrowIfError(connection().Send(operation, data, pending, Connection::Pace::kPipelined));
    return pending;
  }

  static v1::Operation Call() {
    v1::Operation operation;
    operation.mutable_call();
    return operation;
  }

  void Reply(uint64_t id, const absl::Status& status = absl::OkStatus()) {
    v1::Response response;
    response.add_replies()->set_id(id);
    if (!status.ok()) wire::Encode(status, response.mutable_replies(0)->mutable_error());
    server_.Respond(response);
  }

  // Sends an operation that succeeds, and gives what waiting for it does.
  absl::Status RoundTrip(Scope scope = Scope::kRelated, v1::Operation operation = Call()) {
    const auto pending = Send(std::move(operation));
    Reply(pending->id());
    return connection().Wait(*pending, scope);
  }

  Received AwaitOperations(size_t count) {
    return server_.Await([&](const Received& seen) { return seen.operations.size() >= count; });
  }

  static std::string TextOf(const absl::Status& status) { return Cat(status.message()); }

  const absl::Status crash_ = Failure(ErrorKind::kCrashed, "f crashed");
  FakeServer server_;
  SessionOptions options_;

 private:
  std::shared_ptr<Connection> connection_;
};

TEST_F(ConnectionTest, WritesEachOperationOnceInOrderAndBatchesThoseThatPileUp) {
  server_.SetStalled(true);
  for (int i = 0; i < 100; ++i) Send();
  server_.SetStalled(false);
  const Received received = AwaitOperations(100);
  EXPECT_EQ(received.messages, 1);
  ASSERT_EQ(received.operations.size(), 100);
  for (size_t i = 0; i < 100; ++i) EXPECT_EQ(received.operations[i].id(), i + 1);
}

TEST_F(ConnectionTest, AReleaseTravelsWithTheNextOperation) {
  connection().Release(7, 2);
  Send();
  Send();
  const Received received = AwaitOperations(2);
  ASSERT_EQ(received.operations[0].release_size(), 1);
  EXPECT_EQ(received.operations[0].release(0).handle(), 7);
  EXPECT_EQ(received.operations[0].release(0).part(), 2);
  EXPECT_EQ(received.operations[1].release_size(), 0);
}

TEST_F(ConnectionTest, LargeDataGoesAndComesAsChunks) {
  const std::string data = std::string(wire::kChunkSize, 'a') + "tail";
  const auto pending = Send(Call(), data);
  const Received received = AwaitOperations(1);
  EXPECT_EQ(received.operations[0].more_data(), data.size());
  EXPECT_EQ(received.chunks, data);

  v1::Response response;
  response.add_replies()->set_id(1);
  response.mutable_replies(0)->set_data("ab");
  response.mutable_replies(0)->set_more_data(3);
  server_.Respond(response);
  server_.RespondWithChunk("c");
  server_.RespondWithChunk("de");
  EXPECT_TRUE(connection().Wait(*pending).ok());
  EXPECT_EQ(pending->data, "abcde");
}

TEST_F(ConnectionTest, AnUploadStaysWithinItsWindowAndAnInterruptAbandonsTheRest) {
  options_.interrupted = [&] {
    return server_.Await([](const Received&) { return true; }).chunks.size() >=
           wire::kSmallestSendWindow;
  };
  Send(Call(), std::string(wire::kSmallestSendWindow + wire::kChunkSize, 'a'));
  const Received received =
      server_.Await([](const Received& seen) { return seen.data_errors != 0; });
  EXPECT_EQ(received.chunks.size(), wire::kSmallestSendWindow);
  EXPECT_THAT(received.cancelled_through, ElementsAre(1));
}

// The window's size after a gigabyte has gone over a link with this delay and rate.
uint64_t SettledWindow(Duration round_trip, double bytes_per_second) {
  SendWindow window;
  const Duration per_chunk(static_cast<int64_t>(1e9 * wire::kChunkSize / bytes_per_second));
  std::deque<Clock::time_point> receipts;
  Clock::time_point now;
  Clock::time_point link_free;
  for (uint64_t read = 0; read < 1 << 30; receipts.pop_front()) {
    for (; window.is_open(); window.OnChunk(wire::kChunkSize, now)) {
      link_free = std::max(link_free, now) + per_chunk;
      receipts.push_back(link_free + round_trip);
    }
    now = receipts.front();
    window.OnReceipt(read += wire::kChunkSize, now);
  }
  return window.size();
}

TEST(SendWindow, GrowsOnlyAsFarAsItsLinkNeeds) {
  using std::chrono::milliseconds;
  EXPECT_EQ(SettledWindow(milliseconds(1), 1e8), wire::kSmallestSendWindow);
  EXPECT_NEAR(SettledWindow(milliseconds(50), 4e8), 2 * 0.05 * 4e8, 1e6);
  EXPECT_EQ(SettledWindow(milliseconds(200), 1e9), wire::kLargestSendWindow);
}

TEST_F(ConnectionTest, ALostServerFailsWhatIsUnansweredAndNothingIsSentAgain) {
  const auto first = Send();
  const auto second = Send();
  AwaitOperations(2);
  Reply(1);
  server_.HangUp();
  EXPECT_EQ(TextOf(connection().Wait(*second)), "it hung up");
  EXPECT_TRUE(connection().Wait(*first).ok());
  EXPECT_THROW(Send(), Error);
  EXPECT_EQ(AwaitOperations(2).operations.size(), 2);
}

TEST_F(ConnectionTest, AReplyOutOfOrderEndsTheSession) {
  const auto first = Send();
  Send();
  Reply(2);
  EXPECT_THAT(TextOf(connection().Wait(*first)), HasSubstr("broken the protocol"));
}

TEST_F(ConnectionTest, TheNextWaitThrowsTheErrorsThatNobodyCanAskForOnce) {
  Send();
  Send();
  Reply(1, crash_);
  Reply(2, BadArgument("g was refused"));
  const absl::Status status = RoundTrip();
  EXPECT_EQ(KindOf(status), ErrorKind::kCrashed);
  EXPECT_THAT(TextOf(status), AllOf(HasSubstr("f crashed"), HasSubstr("g was refused"),
                                    HasSubstr("nobody waited for")));
  EXPECT_TRUE(RoundTrip(Scope::kAll).ok());
}

TEST_F(ConnectionTest, AnErrorThatCanStillBeAskedForIsKeptForItsOwner) {
  auto held = Send();
  Reply(1, crash_);
  EXPECT_TRUE(RoundTrip(Scope::kAll).ok());
  held.reset();
  EXPECT_EQ(KindOf(RoundTrip()), ErrorKind::kCrashed);
}

TEST_F(ConnectionTest, AnErrorThatWasSeenOrAskedForIsNotRepeated) {
  auto seen = Send();
  auto heir = Send();
  Send();
  Reply(1, crash_);
  Reply(2, crash_);
  Reply(3, Failure(ErrorKind::kCancelled, "cancelled by the client"));
  EXPECT_EQ(connection().Wait(*seen), crash_);
  seen.reset();
  heir.reset();
  EXPECT_TRUE(RoundTrip(Scope::kAll).ok());

  Reply(Send()->id(), crash_);  // The same words, but a new failure.
  EXPECT_EQ(KindOf(RoundTrip()), ErrorKind::kCrashed);
}

TEST_F(ConnectionTest, AnotherThreadsErrorReachesOnlySyncOrAReadOfItsTensor) {
  v1::Operation write;
  write.mutable_write_tensor()->mutable_tensor()->set_handle(9);
  std::thread([&] {
    Send(write);
    Send();
  }).join();
  Reply(1, BadArgument("the copy failed"));
  Reply(2, crash_);
  EXPECT_TRUE(RoundTrip().ok());
  v1::Operation read;
  read.mutable_read_tensor()->mutable_tensor()->set_handle(9);
  EXPECT_EQ(KindOf(RoundTrip(Scope::kRelated, read)), ErrorKind::kBadArgument);
  EXPECT_EQ(KindOf(RoundTrip(Scope::kAll)), ErrorKind::kCrashed);
}

TEST_F(ConnectionTest, ManyUnseenErrorsAreCountedAndWhatIsLeftIsPrinted) {
  for (int i = 0; i < 100; ++i) Send();
  for (int i = 1; i <= 100; ++i) Reply(i, BadArgument("failure ", i));
  EXPECT_TRUE(RoundTrip(Scope::kNone).ok());
  testing::internal::CaptureStderr();
  connection().Close();
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("farcall: failure 1 "), HasSubstr("84 more failed")));
}

TEST_F(ConnectionTest, ACallbackThatThrowsOrUsesTheSessionFailsTheNextWait) {
  options_.on_stdout = [](std::string_view) { throw std::runtime_error("the disk is full"); };
  options_.on_stderr = [&](std::string_view) { Send(); };
  v1::Response output;
  output.set_standard_output("a");
  output.set_standard_error("b");
  server_.Respond(output);
  EXPECT_THAT(TextOf(RoundTrip()), AllOf(HasSubstr("on_stdout threw: the disk is full"),
                                         HasSubstr("cannot be used in its own callback")));
  EXPECT_TRUE(RoundTrip().ok());
}

}  // namespace
}  // namespace farcall::client
