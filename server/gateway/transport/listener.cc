#include "server/gateway/transport/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "common/posix/threads.h"
#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
// New connections leave this many descriptors for the sessions that are already open.
constexpr rlim_t kDescriptorsKeptFree = 32;
// After `accept` has failed, which it would do again at once.
constexpr int kAcceptPauseMs = 50;

void SetOption(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

absl::Status CannotListen(const wire::Address& address, int error) {
  const std::string why = error == EADDRINUSE      ? "it is in use"
                          : error == EADDRNOTAVAIL ? "it is not an address of this machine"
                                                   : std::generic_category().message(error);
  return Failure(ErrorKind::kUnavailable, "cannot listen on ", address.ToString(), ": ", why);
}

// A new descriptor has the lowest number that is free, so all below it are in use.
bool LeavesEnoughDescriptors(int newest) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return newest + kDescriptorsKeptFree < files.rlim_cur;
}

void LogUnaccepted(const std::string& why) {
  LogSparingly(Level::kWarning, "refused", {{"message", Cat("cannot take a connection: ", why)}});
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(wire::Address address,
                                                         bool for_other_users, Duration patience) {
  FARCALL_ASSIGN_OR_RETURN(Pipe stop, Pipe::Create());
  std::unique_ptr<Listener> listener(new Listener(std::move(address), std::move(stop)));
  FARCALL_RETURN_IF_ERROR(listener->address_.socket.empty() ? listener->OpenTcp(patience)
                                                            : listener->OpenUnix(for_other_users));
  return listener;
}

Listener::~Listener() {
  stop_.write_end = Fd();
  if (thread_.joinable()) thread_.join();
  if (!address_.socket.empty() && !sockets_.empty()) unlink(address_.socket.c_str());
}

absl::Status Listener::OpenUnix(bool for_other_users) {
  const char* path = address_.socket.c_str();
  sockaddr_un name = {AF_UNIX};
  address_.socket.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const auto* as_address = reinterpret_cast<const sockaddr*>(&name);
  // A socket that nobody listens on is what a killed server left.
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (struct stat about = {}; connect(probe.get(), as_address, sizeof(name)) != 0 &&
                              errno == ECONNREFUSED && stat(path, &about) == 0 &&
                              S_ISSOCK(about.st_mode)) {
    unlink(path);
  }
  Fd listening(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (bind(listening.get(), as_address, sizeof(name)) != 0) return CannotListen(address_, errno);
  sockets_.push_back(std::move(listening));
  if ((for_other_users && chmod(path, 0666) != 0) || listen(sockets_[0].get(), SOMAXCONN) != 0) {
    return CannotListen(address_, errno);
  }
  return absl::OkStatus();
}

absl::Status Listener::OpenTcp(Duration patience) {
  // Either wildcard stands for IPv6 and IPv4 together, or for IPv4 on a machine that has no other.
  const bool is_wildcard = address_.host == "0.0.0.0" || address_.host == "::";
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  const bool has_ipv6 = Fd(socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0)).valid();
  const std::string host = !is_wildcard ? address_.host : has_ipv6 ? "::" : "0.0.0.0";
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, &hints, &found); code != 0) {
    return BadArgument("cannot resolve ", host, ": ", gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::set<std::string> seen;  // /etc/hosts may give an address twice.
  for (; found != nullptr; found = found->ai_next) {
    if (!seen.emplace(reinterpret_cast<char*>(found->ai_addr), found->ai_addrlen).second) continue;
    // IPv6 has its port in the same place.
    in_port_t& port = reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_port;
    port = htons(address_.port);
    Fd listening(socket(found->ai_family, SOCK_STREAM | kSocketFlags, 0));
    // Connections inherit these.
    if (found->ai_family == AF_INET6) SetOption(listening, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    SetOption(listening, SOL_SOCKET, SO_REUSEADDR, 1);
    SetOption(listening, IPPROTO_TCP, TCP_NODELAY, 1);
    SetOption(listening, IPPROTO_TCP, TCP_USER_TIMEOUT,
              static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count()));
    if (bind(listening.get(), found->ai_addr, found->ai_addrlen) != 0 ||
        listen(listening.get(), SOMAXCONN) != 0) {
      // "localhost" names ::1 even where IPv6 is off.
      if (errno == EADDRNOTAVAIL || (found->ai_family == AF_INET6 && !has_ipv6)) continue;
      return CannotListen(address_, errno);
    }
    getsockname(listening.get(), found->ai_addr, &found->ai_addrlen);
    address_.port = ntohs(port);
    sockets_.push_back(std::move(listening));
  }
  return sockets_.empty() ? CannotListen(address_, EADDRNOTAVAIL) : absl::OkStatus();
}

absl::Status Listener::Start(Handler handler) {
  FARCALL_ASSIGN_OR_RETURN(thread_,
                           StartThread([this, handler = std::move(handler)] { Run(handler); }));
  return absl::OkStatus();
}

void Listener::Run(const Handler& handler) const {
  pthread_setname_np(pthread_self(), "listener");
  std::vector<pollfd> watched = {{stop_.read_end.get(), POLLIN}};
  for (const Fd& socket : sockets_) watched.push_back({socket.get(), POLLIN});
  while (poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
    for (size_t i = 0; i < sockets_.size(); ++i) {
      if (watched[i + 1].revents == 0) continue;
      const int connection = accept4(sockets_[i].get(), nullptr, nullptr, kSocketFlags);
      if (connection < 0) {
        if (errno == EAGAIN || errno == ECONNABORTED) continue;
        LogUnaccepted(std::generic_category().message(errno));
        poll(watched.data(), 1, kAcceptPauseMs);
      } else if (LeavesEnoughDescriptors(connection)) {
        handler(sockets_[i], connection);
      } else {
        close(connection);
        LogUnaccepted("the server has too few file descriptors left (ulimit -n)");
      }
    }
  }
}

}  // namespace farcall::server
