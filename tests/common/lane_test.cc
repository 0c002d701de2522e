// Both ends of a lane in one thread, with no network.
#include "common/wire/lane.h"

#include <unistd.h>

#include <deque>
#include <random>

#include <gtest/gtest.h>

#include "common/wire/limits.h"
#include "farcall/v1/session.pb.h"

namespace farcall::wire {
namespace {

class LaneTest : public testing::Test {
 protected:
  static Fd NewMemory() {
    Fd file(dup(fileno(std::unique_ptr<FILE, int (*)(FILE*)>(tmpfile(), fclose).get())));
    EXPECT_EQ(ftruncate(file.get(), sizeof(Lane::Memory)), 0);
    return file;
  }

  Mapping Map() const { return ValueOrThrow(Mapping::Shared(file_, sizeof(Lane::Memory))); }
  Lane::Half& clients_half() const { return reinterpret_cast<Lane::Memory*>(raw_.data())->client; }

  Received TakeOne(v1::Request& request, std::string& chunks) {
    EXPECT_TRUE(server_.Ready());
    return server_.Take(request, [&](std::string_view piece) { chunks += piece; });
  }

  const Fd file_ = NewMemory();
  const Mapping raw_ = Map();
  Lane client_{Map(), Lane::Side::kClient, Fd()};
  Lane server_{Map(), Lane::Side::kServer, Fd()};
};

TEST_F(LaneTest, MessagesAndChunksOfAnySizeArriveWholeAndInOrder) {
  std::mt19937 random(1);
  std::deque<std::string> messages;
  std::string chunks_sent;
  std::string chunks;
  const auto read_some = [&](bool all) {
    while ((all || random() % 3 != 0) && server_.Ready()) {
      v1::Request request;
      if (TakeOne(request, chunks) == Received::kChunk) continue;
      ASSERT_FALSE(messages.empty());
      EXPECT_TRUE(request.SerializeAsString() == messages.front());
      messages.pop_front();
    }
  };
  for (int i = 0; i < 3000; ++i) {
    const size_t most = i % 500 == 0 ? kMaxMessageSize - 64 : i % 20 == 0 ? kChunkSize : 300;
    std::string bytes(1 + random() % most, static_cast<char>(i));
    const bool is_chunk = random() % 2 == 0;
    if (is_chunk) {
      chunks_sent += bytes;
    } else {
      v1::Request request;
      request.add_operations()->set_data(bytes);
      bytes = messages.emplace_back(request.SerializeAsString());
    }
    for (Lane::Outgoing outgoing = {bytes, is_chunk}; !client_.Write(outgoing);) read_some(false);
    read_some(false);
  }
  read_some(true);
  EXPECT_TRUE(messages.empty());
  EXPECT_TRUE(chunks == chunks_sent);
}

TEST_F(LaneTest, AReaderThatDoesNotReadHoldsTheWriterUp) {
  const std::string bytes(2 * Lane::kRingSize, 'x');
  Lane::Outgoing outgoing = {bytes, /*is_chunk=*/true};
  EXPECT_FALSE(client_.Write(outgoing));
  EXPECT_GE(outgoing.bytes.size(), Lane::kRingSize);
}

TEST_F(LaneTest, AMessageOverTheLimitIsRefused) {
  const std::string bytes(kMaxMessageSize + 1, 'x');
  for (Lane::Outgoing outgoing = {bytes}; !client_.Write(outgoing);) ASSERT_FALSE(server_.Ready());
  v1::Request request;
  std::string chunks;
  EXPECT_EQ(TakeOne(request, chunks), Received::kMalformed);
}

TEST_F(LaneTest, APositionPastTheRingIsRefused) {
  Lane::Outgoing empty;
  ASSERT_TRUE(client_.Write(empty));
  clients_half().written = Lane::kRingSize + 64;
  v1::Request request;
  std::string chunks;
  EXPECT_EQ(TakeOne(request, chunks), Received::kMalformed);
}

TEST_F(LaneTest, AMessageThatHasArrivedNoLongerChanges) {
  v1::Request request;
  request.add_operations()->set_id(7);
  const std::string bytes = request.SerializeAsString();
  Lane::Outgoing outgoing = {bytes};
  ASSERT_TRUE(client_.Write(outgoing) && server_.Ready());
  std::ranges::fill(clients_half().ring, '\xff');
  std::string chunks;
  ASSERT_EQ(TakeOne(request, chunks), Received::kMessage);
  EXPECT_EQ(request.operations(0).id(), 7);
}

}  // namespace
}  // namespace farcall::wire
