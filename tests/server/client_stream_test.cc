// The gateway's end of a stream, over a list of messages in place of the network.
#include "server/gateway/session/client_stream.h"

#include <unistd.h>

#include <deque>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/wire/codec.h"
#include "common/wire/limits.h"

namespace farcall::server {
namespace {

using testing::HasSubstr;

class FakeTransport final : public Transport {
 public:
  wire::Received Read(v1::Request& request, wire::DataSink sink) override {
    if (incoming.empty()) return wire::Received::kEnd;
    const v1::Request next = std::move(incoming.front());
    incoming.pop_front();
    if (next.chunk().empty()) {
      request = next;
      return wire::Received::kMessage;
    }
    sink(next.chunk());
    return wire::Received::kChunk;
  }
  void Write(std::string_view serialised) override {
    ASSERT_LE(serialised.size(), wire::kMaxMessageSize);
    ASSERT_TRUE(written.emplace_back().ParseFromString(std::string(serialised)));
  }
  void WriteChunk(std::string_view bytes) override {
    written.emplace_back().set_chunk(std::string(bytes));
  }
  void AwaitWrites() override {}
  void StepAside() override {}
  bool broken() const override { return false; }
  int alarm() const override { return -1; }
  void Wake() override {}
  void Stop(const absl::Status&) override {}

  std::deque<v1::Request> incoming;
  std::vector<v1::Response> written;
};

class ClientStreamTest : public testing::Test {
 protected:
  // Begins an operation that has "head" as its data, and announces `more` bytes of chunks.
  void Begin(uint64_t more, const std::vector<std::string>& chunks) {
    operation_.set_data("head");
    operation_.set_more_data(more);
    for (const std::string& chunk : chunks) transport_.incoming.emplace_back().set_chunk(chunk);
    stream_.BeginData(operation_);
  }

  absl::StatusOr<std::string> ReadData(int chunks_allowed = 1000) {
    std::string data;
    FARCALL_RETURN_IF_ERROR(
        stream_.ReadData([&](std::string_view piece) { data += piece; }, Allow(chunks_allowed)));
    return data;
  }

  static std::function<absl::Status()> Allow(int chunks) {
    return [chunks]() mutable {
      return chunks-- > 0 ? absl::OkStatus() : Failure(ErrorKind::kCancelled, "stopped");
    };
  }

  static v1::Reply ReplyTo(uint64_t id) {
    v1::Reply reply;
    reply.set_id(id);
    return reply;
  }

  FakeTransport transport_;
  ClientStream stream_{transport_};
  v1::Operation operation_;
  v1::Request request_;
};

TEST_F(ClientStreamTest, RepliesGatherUntilTheNextRead) {
  for (const uint64_t id : {1, 2, 3}) stream_.Send(ReplyTo(id));
  EXPECT_TRUE(transport_.written.empty());
  EXPECT_FALSE(stream_.Read(request_));
  ASSERT_EQ(transport_.written.size(), 1);
  EXPECT_EQ(transport_.written[0].replies(2).id(), 3);
  EXPECT_TRUE(stream_.fault().ok());
}

TEST_F(ClientStreamTest, OutputComesNoLaterThanTheReplyThatFollowsIt) {
  stream_.SendOutput(STDOUT_FILENO, "out");
  stream_.SendOutput(STDERR_FILENO, "err");
  stream_.Send(ReplyTo(1));
  stream_.Flush();
  ASSERT_EQ(transport_.written.size(), 2);
  EXPECT_EQ(transport_.written[0].standard_output(), "out");
  EXPECT_EQ(transport_.written[0].standard_error(), "err");
  EXPECT_EQ(transport_.written[1].replies_size(), 1);
}

TEST_F(ClientStreamTest, DataIsTheOperationsOwnAndThenItsChunks) {
  Begin(5, {"ab", "cde"});
  EXPECT_EQ(stream_.data_size(), 9);
  EXPECT_EQ(ReadData().value(), "headabcde");
  EXPECT_EQ(stream_.data_received(), 9);
}

TEST_F(ClientStreamTest, AStoppedUploadIsSkippedAndTheSessionGoesOn) {
  Begin(6, {"ab", "cd", "ef"});
  transport_.incoming.emplace_back().add_operations()->set_id(7);
  EXPECT_TRUE(absl::IsCancelled(ReadData(1).status()));
  stream_.SkipData();
  ASSERT_TRUE(stream_.Read(request_));
  EXPECT_EQ(request_.operations(0).id(), 7);
}

TEST_F(ClientStreamTest, TheClientsDataErrorFailsOnlyItsOperation) {
  Begin(6, {"ab"});
  wire::Encode(BadArgument("the file shrank"),
               transport_.incoming.emplace_back().mutable_data_error());
  EXPECT_EQ(ReadData().status().message(), "the file shrank");
  EXPECT_FALSE(stream_.ended());
}

TEST_F(ClientStreamTest, MoreDataThanWasAnnouncedEndsTheSession) {
  Begin(3, {"abcd"});
  EXPECT_THAT(Cat(ReadData().status().message()), HasSubstr("more data than it announced"));
  EXPECT_TRUE(stream_.ended());
}

TEST_F(ClientStreamTest, LessDataThanWasAnnouncedEndsTheSession) {
  Begin(3, {"ab"});
  EXPECT_THAT(Cat(ReadData().status().message()), HasSubstr("less data than it announced"));
  EXPECT_TRUE(stream_.ended());
}

TEST_F(ClientStreamTest, AChunkThatNothingAnnouncedEndsTheSession) {
  transport_.incoming.emplace_back().set_chunk("stray");
  EXPECT_FALSE(stream_.Read(request_));
  EXPECT_THAT(Cat(stream_.fault().message()), HasSubstr("no operation had announced"));
}

TEST_F(ClientStreamTest, ReceiptsCountTheChunksThatWereRead) {
  stream_.GiveReceipts();
  const std::string half(wire::kReceiptInterval / 2, 'x');
  Begin(5 * half.size(), {half, half, half, half, half});
  ASSERT_TRUE(ReadData().ok());
  ASSERT_EQ(transport_.written.size(), 2);
  EXPECT_EQ(transport_.written[0].chunk_bytes_read(), wire::kReceiptInterval);
  EXPECT_EQ(transport_.written[1].chunk_bytes_read(), 2 * wire::kReceiptInterval);
}

TEST_F(ClientStreamTest, SmallDataGoesInTheReplyAndLargeDataInChunks) {
  v1::Reply small = ReplyTo(1);
  stream_.Send(small, "abc", Allow(0));
  const std::string data = std::string(wire::kChunkSize, 'x') + "y";
  v1::Reply large = ReplyTo(2);
  stream_.Send(large, data, Allow(2));
  ASSERT_EQ(transport_.written.size(), 3);
  EXPECT_EQ(transport_.written[0].replies(0).data(), "abc");
  EXPECT_EQ(transport_.written[0].replies(1).more_data(), data.size());
  EXPECT_EQ(transport_.written[1].chunk() + transport_.written[2].chunk(), data);
}

TEST_F(ClientStreamTest, AStoppedDownloadEndsInADataError) {
  v1::Reply reply = ReplyTo(1);
  stream_.Send(reply, std::string(3 * wire::kChunkSize, 'x'), Allow(1));
  ASSERT_EQ(transport_.written.size(), 3);
  EXPECT_EQ(transport_.written[2].data_error().message(), "stopped");
}

}  // namespace
}  // namespace farcall::server
