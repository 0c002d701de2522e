// The sockets under one gRPC channel.
//
// gRPC does not close a connection while a write to it is blocked, and sends no ping behind such a
// write either. A peer that stops reading would so hold the writer, and the memory that it has
// lent, for ever. Shutting the socket down is the one way to end that write.
#ifndef FARCALL_CLIENT_TRANSPORT_GRPC_SOCKETS_H_
#define FARCALL_CLIENT_TRANSPORT_GRPC_SOCKETS_H_

#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "common/posix/file.h"

namespace grpc {
class ChannelArguments;
}  // namespace grpc

namespace farcall::client {

// A link owns it. Any thread may call it.
class ChannelSockets {
 public:
  // Has the channel that is made with `arguments` tell `sockets` of each one that it opens.
  static void Watch(const std::shared_ptr<ChannelSockets>& sockets,
                    grpc::ChannelArguments& arguments);

  // Keeps a descriptor of its own, because gRPC may close `fd` at any time.
  bool Add(int fd);
  // Whether a write to one of them would block.
  bool IsFull();
  // This end's port, of the one that is connected over TCP, or else 0.
  int Port();
  // Fails every read and write, those that are blocked too.
  void ShutDown();

 private:
  absl::Mutex mutex_;
  std::vector<Fd> sockets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_TRANSPORT_GRPC_SOCKETS_H_
