// Session::Connect and Session::Local: the ways to reach a server, or to start one.
#include "client/launch/local_server.h"
#include "client/launch/ssh_server.h"
#include "client/session/connection.h"

namespace farcall {
namespace {

// The connection keeps `started`, a server of its own, until it closes.
std::shared_ptr<client::Connection> ConnectTo(const wire::Address& address,
                                              const client::Credentials& credentials,
                                              SessionOptions options,
                                              std::shared_ptr<void> started = {}) {
  const auto open = [&](wire::Loans& loans) {
    return client::Link::Open(address, credentials, loans);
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
