// Passes a descriptor to another process, over a Unix socket. It is only for Linux.
#ifndef FARCALL_COMMON_POSIX_DESCRIPTOR_MESSAGE_H_
#define FARCALL_COMMON_POSIX_DESCRIPTOR_MESSAGE_H_

#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "common/posix/file.h"

namespace farcall {
namespace internal {

struct DescriptorMessage {
  explicit DescriptorMessage(std::span<char> bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof(control);
  }

  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {};
};

}  // namespace internal

// A descriptor cannot go without some bytes.
inline bool SendDescriptor(int socket, const Fd& descriptor, std::string bytes = ".") {
  internal::DescriptorMessage message(bytes);
  const int number = descriptor.get();
  cmsghdr* header = CMSG_FIRSTHDR(&message.header);
  header->cmsg_len = CMSG_LEN(sizeof(number));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &number, sizeof(number));
  return sendmsg(socket, &message.header, MSG_NOSIGNAL) >= 0;
}

// It does not wait. The result is not valid unless a descriptor came, with just these bytes.
inline Fd ReceiveDescriptor(int socket, const std::string& expected = ".") {
  std::string bytes(expected.size(), '\0');
  internal::DescriptorMessage message(bytes);
  const ssize_t count = recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* header = count < 0 ? nullptr : CMSG_FIRSTHDR(&message.header);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return {};
  // The padding has room for a second one, which must not stay open.
  int numbers[] = {-1, -1};
  std::memcpy(numbers, CMSG_DATA(header),
              std::min<size_t>(header->cmsg_len - CMSG_LEN(0), sizeof(numbers)));
  Fd first(numbers[0]);
  const Fd second(numbers[1]);
  return bytes == expected ? std::move(first) : Fd();
}

}  // namespace farcall

#endif  // FARCALL_COMMON_POSIX_DESCRIPTOR_MESSAGE_H_
