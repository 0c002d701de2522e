// A server that stops reading costs the session, and never the client's thread.
#include <csignal>

#include "client/session/connection.h"
#include "common/posix/process.h"
#include "tests/client/test_session.h"

namespace farcall::client {
namespace {

class StoppedServer : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(WithLane, StoppedServer, testing::Bool());

TEST_P(StoppedServer, AnUploadOverAUnixSocketGivesUp) {
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const wire::Address address = {.socket = folder.path() / "socket"};
  Pipe output = ValueOrThrow(Pipe::Create());
  const Process server =
      ValueOrThrow(Process::Start({{OwnFolder().parent_path() / "bin/farcall-server", "--listen",
                                    address.ToString(), "--cache-dir", folder.path() / "cache"},
                                   {{STDOUT_FILENO, output.write_end.get()}}}));
  output.write_end = Fd();
  for (char next = 0; next != '\n';) ASSERT_EQ(read(output.read_end.get(), &next, 1), 1);

  const auto open = [&](wire::Loans& loans) {
    auto stream = Link::Open(address, {}, loans, /*keepalive=*/std::chrono::seconds(1));
    return GetParam() ? Link::WithLane(std::move(stream), loans) : std::move(stream);
  };
  const std::shared_ptr<Connection> connection = ValueOrThrow(Connection::Open(open, {}));
  EXPECT_TRUE(connection->AwaitInfo().ok());
  server.Signal(SIGSTOP);
  v1::Operation upload;
  upload.mutable_put_file()->set_name("large");
  const auto pending = std::make_shared<PendingReply>();
  EXPECT_TRUE(
      connection->Send(upload, std::string(32 << 20, 'x'), pending, Connection::Pace::kWaiting)
          .ok());
  EXPECT_THAT([&] { ThrowIfError(connection->Wait(*pending)); },
              Fails(ErrorKind::kUnavailable, "has ended"));
  connection->Close();
}

}  // namespace
}  // namespace farcall::client
