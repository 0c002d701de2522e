#include "client/transport/grpc_sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include <grpc/support/sync.h>
#include <grpcpp/support/channel_arguments.h>

namespace farcall::client {
namespace {

// ChannelArguments::SetSocketMutator is public, but the header that defines its argument is not
// installed. These two structs have the layout that gRPC reads: a table of callbacks, and a count.
struct SocketHook;

struct SocketHookTable {
  bool (*on_socket)(int fd, SocketHook* hook);
  int (*compare)(SocketHook* a, SocketHook* b);
  void (*destroy)(SocketHook* hook);
  void* on_socket_with_usage;  // If this is null, gRPC calls `on_socket`.
};

struct SocketHook {
  const SocketHookTable* table;
  gpr_refcount references;
  std::weak_ptr<ChannelSockets> sockets;  // gRPC may keep the hook after the link has gone.
};

constexpr SocketHookTable kSocketHookTable = {
    .on_socket =
        [](int fd, SocketHook* hook) {
          const std::shared_ptr<ChannelSockets> sockets = hook->sockets.lock();
          return sockets != nullptr && sockets->Add(fd);
        },
    .compare = [](SocketHook* a, SocketHook* b) { return std::less()(b, a) - std::less()(a, b); },
    .destroy = [](SocketHook* hook) { delete hook; },
    .on_socket_with_usage = nullptr,
};

}  // namespace

void ChannelSockets::Watch(const std::shared_ptr<ChannelSockets>& sockets,
                           grpc::ChannelArguments& arguments) {
  auto* hook = new SocketHook{&kSocketHookTable, {}, sockets};
  gpr_ref_init(&hook->references, 1);  // `arguments` takes this reference.
  arguments.SetSocketMutator(reinterpret_cast<grpc_socket_mutator*>(hook));
}

bool ChannelSockets::Add(int fd) {
  Fd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!own.valid()) return false;
  const absl::MutexLock lock(&mutex_);
  sockets_.push_back(std::move(own));
  return true;
}

bool ChannelSockets::IsFull() {
  const absl::MutexLock lock(&mutex_);
  return std::ranges::any_of(sockets_, [](const Fd& socket) {
    pollfd wanted = {.fd = socket.get(), .events = POLLOUT};
    sockaddr_storage peer;
    socklen_t size = sizeof(peer);
    // An attempt to connect that nobody answered is not writable either.
    return poll(&wanted, 1, /*timeout=*/0) == 0 &&
           getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0;
  });
}

int ChannelSockets::Port() {
  const absl::MutexLock lock(&mutex_);
  sockaddr_in6 own = {};  // IPv4 has its port in the same place.
  socklen_t size = sizeof(own);
  if (sockets_.empty() ||
      getsockname(sockets_.back().get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    return 0;
  }
  return own.sin6_family == AF_UNIX ? 0 : ntohs(own.sin6_port);
}

void ChannelSockets::ShutDown() {
  const absl::MutexLock lock(&mutex_);
  for (const Fd& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

}  // namespace farcall::client
