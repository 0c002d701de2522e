// How a worker has the gateway decide on its calls of sched_setaffinity.
//
// A seccomp filter cannot tell the id of one of the worker's own threads from that of another
// process. So the worker's filter passes such calls to a listener, and the worker sends that
// listener to the gateway, over the socket below. It closes both before it runs anyone's code.
#ifndef FARCALL_SERVER_IPC_AFFINITY_H_
#define FARCALL_SERVER_IPC_AFFINITY_H_

#include <sys/socket.h>

#include <cstring>

#include "common/posix/file.h"

namespace farcall::ipc {

// One of the descriptors that a worker starts with, after those of channel.h.
inline constexpr int kAffinityFd = 6;

// A datagram that carries one descriptor.
class DescriptorMessage {
 public:
  static bool Send(int socket, const Fd& descriptor) {
    DescriptorMessage message;
    const int number = descriptor.get();
    cmsghdr* header = CMSG_FIRSTHDR(&message.header_);
    header->cmsg_len = CMSG_LEN(sizeof(number));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &number, sizeof(number));
    return sendmsg(socket, &message.header_, MSG_NOSIGNAL) >= 0;
  }

  // It does not wait. The result is not valid if no descriptor came.
  static Fd Receive(int socket) {
    DescriptorMessage message;
    if (recvmsg(socket, &message.header_, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) return {};
    const cmsghdr* header = CMSG_FIRSTHDR(&message.header_);
    int number = -1;
    if (header != nullptr && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len >= CMSG_LEN(sizeof(number))) {
      std::memcpy(&number, CMSG_DATA(header), sizeof(number));
    }
    return Fd(number);
  }

 private:
  DescriptorMessage() {
    header_.msg_iov = &data_;
    header_.msg_iovlen = 1;
    header_.msg_control = control_;
    header_.msg_controllen = sizeof(control_);
  }

  char byte_ = 0;
  iovec data_ = {&byte_, 1};
  alignas(cmsghdr) char control_[CMSG_SPACE(sizeof(int))] = {};
  msghdr header_ = {};
};

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_AFFINITY_H_
