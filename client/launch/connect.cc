// Session::Connect and Session::Local: the ways to reach a server, or to start one.
#include <cstdlib>

#include "client/launch/local_server.h"
#include "client/launch/ssh_server.h"
#include "client/session/connection.h"

namespace farcall {
namespace {

// A socket with an alias leads through ssh.
bool MayHaveLane(const wire::Address& address) {
  const char* wanted = std::getenv("FARCALL_LANE");
  return address.IsSurelyLocal() && address.alias.empty() &&
         (wanted == nullptr || std::string_view(wanted) != "0");
}

// The connection keeps `started`, a server of its own, until it closes.
std::shared_ptr<client::Connection> ConnectTo(const wire::Address& address,
                                              const client::Credentials& credentials,
                                              SessionOptions options,
                                              std::shared_ptr<void> started = {}) {
  const auto open = [&](wire::Loans& loans) {
    std::unique_ptr<client::Link> stream = client::Link::Open(address, credentials, loans);
    return MayHaveLane(address) ? client::Link::WithLane(std::move(stream), loans)
                                : std::move(stream);
  };
  return ValueOrThrow(client::Connection::Open(open, std::move(options), std::move(started)));
}

}  // namespace

Session Session::Connect(const std::string& address, SessionOptions options) {
  if (address.starts_with(client::kSshScheme)) {
    const auto started = ValueOrThrow(client::SshServer::Start(address, options.interrupted));
    return Session(ConnectTo(started->address(), {}, std::move(options), started));
  }
  const wire::Address server = ValueOrThrow(wire::Address::Parse(address));
  const auto credentials = ValueOrThrow(client::Credentials::Read(options.credentials, server));
  return Session(ConnectTo(server, credentials, std::move(options)));
}

Session Session::Local(SessionOptions options, const std::filesystem::path& server) {
  const auto started = ValueOrThrow(client::LocalServer::Start(server, options.interrupted));
  return Session(ConnectTo(started->address(), {}, std::move(options), started));
}

}  // namespace farcall
