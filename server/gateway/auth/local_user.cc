#include "server/gateway/auth/local_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pwd.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

constexpr size_t kUserEntrySize = 16 << 10;

// One end of a TCP connection, in network byte order. IPv4 uses only the first word.
struct TcpEnd {
  static TcpEnd Of(const sockaddr_storage& socket) {
    TcpEnd end;
    if (socket.ss_family == AF_INET) {
      const auto& v4 = reinterpret_cast<const sockaddr_in&>(socket);
      end = {{v4.sin_addr.s_addr}, v4.sin_port};
    } else {
      const auto& v6 = reinterpret_cast<const sockaddr_in6&>(socket);
      std::memcpy(end.address.data(), &v6.sin6_addr, sizeof(v6.sin6_addr));
      end.port = v6.sin6_port;
    }
    return end;
  }

  TcpEnd MappedToIpv6() const { return {{0, 0, htonl(0xffff), address[0]}, port}; }

  // As /proc/net/tcp and tcp6 print it.
  std::string ToString(int family) const {
    std::string text;
    for (int i = 0; i < (family == AF_INET ? 1 : 4); ++i) {
      absl::StrAppendFormat(&text, "%08X", address[i]);
    }
    return text + absl::StrFormat(":%04X", ntohs(port));
  }

  std::array<uint32_t, 4> address = {};
  uint16_t port = 0;
};

// Both ways of looking take only an established socket that some process still has open. The kernel
// reports one that has been closed as root's, and answers with a listener if nothing else matches.
std::optional<uid_t> OwnerByNetlink(int family, const TcpEnd& client, const TcpEnd& server) {
  const Fd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
               {.sdiag_family = static_cast<uint8_t>(family),
                .sdiag_protocol = IPPROTO_TCP,
                .idiag_states = 1 << TCP_ESTABLISHED,
                .id = {.idiag_sport = client.port,
                       .idiag_dport = server.port,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::memcpy(request.body.id.idiag_src, client.address.data(), sizeof(client.address));
  std::memcpy(request.body.id.idiag_dst, server.address.data(), sizeof(server.address));
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply = {};
  // The kernel has queued its answer by the time that `send` returns.
  if (send(kernel.get(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.get(), &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.body.idiag_state != TCP_ESTABLISHED ||
      reply.body.idiag_inode == 0) {
    return std::nullopt;
  }
  return reply.body.idiag_uid;
}

// This reads through every connection of the machine. It is for qemu, and for kernels that were
// built without the module for sock_diag.
std::optional<uid_t> OwnerInProc(int family, const TcpEnd& client, const TcpEnd& server) {
  constexpr size_t kUserColumn = 7;
  constexpr size_t kInodeColumn = 9;
  const std::string wanted = absl::StrFormat(": %s %s %02X ", client.ToString(family),
                                             server.ToString(family), int{TCP_ESTABLISHED});
  const std::string table =
      ReadFile(family == AF_INET ? "/proc/self/net/tcp" : "/proc/self/net/tcp6").value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    if (!absl::StrContains(line, wanted)) continue;
    const std::vector<absl::string_view> columns = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (uid_t user = 0; columns.size() > kInodeColumn && columns[kInodeColumn] != "0" &&
                        absl::SimpleAtoi(columns[kUserColumn], &user)) {
      return user;
    }
  }
  return std::nullopt;
}

// A connection that has ended may have given its ports to a new one, of another user.
bool HasEnded(int connection) {
  pollfd state = {connection, POLLRDHUP};
  return poll(&state, 1, 0) != 0;
}

std::optional<uid_t> UserOverTcp(int connection, const sockaddr_storage& own) {
  sockaddr_storage other = {};
  socklen_t size = sizeof(other);
  if (getpeername(connection, reinterpret_cast<sockaddr*>(&other), &size) != 0) {
    return std::nullopt;
  }
  const int family = own.ss_family;
  const TcpEnd client = TcpEnd::Of(other);
  const TcpEnd server = TcpEnd::Of(own);
  std::optional<uid_t> user = OwnerByNetlink(family, client, server);
  // A reading of /proc can skip a line while other connections come and go.
  constexpr int kMostReadings = 3;
  for (int i = 0; i < kMostReadings && !user && !HasEnded(connection); ++i) {
    user = OwnerInProc(family, client, server);
    if (user || family != AF_INET) continue;
    user = OwnerInProc(AF_INET6, client.MappedToIpv6(), server.MappedToIpv6());
  }
  return HasEnded(connection) ? std::nullopt : user;
}

// In a user namespace, the kernel gives one number for all the users who have none there.
bool StandsForUnmappedUsers(uid_t user) {
  uid_t overflow = 0;
  if (!absl::SimpleAtoi(ReadFile("/proc/sys/kernel/overflowuid").value_or(""), &overflow)) {
    overflow = 65534;
  }
  if (user != overflow) return false;
  const absl::StatusOr<std::string> map = ReadFile("/proc/self/uid_map");
  if (!map.ok()) return !absl::IsNotFound(map.status());  // A kernel may have no namespaces.
  return !absl::StrContains(*map, Cat(" ", UINT32_MAX));
}

}  // namespace

std::optional<uid_t> UserAtOtherEnd(int connection) {
  sockaddr_storage own = {};
  socklen_t size = sizeof(own);
  if (getsockname(connection, reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    return std::nullopt;
  }
  std::optional<uid_t> user;
  if (own.ss_family == AF_UNIX) {
    ucred other = {};
    size = sizeof(other);
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &size) == 0) user = other.uid;
  } else {
    user = UserOverTcp(connection, own);
  }
  return user && !StandsForUnmappedUsers(*user) ? user : std::nullopt;
}

absl::StatusOr<uid_t> ParseUser(const std::string& text) {
  std::vector<char> buffer(kUserEntrySize);
  passwd entry = {};
  passwd* found = nullptr;
  getpwnam_r(text.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr) return found->pw_uid;
  if (uid_t user = 0; absl::SimpleAtoi(text, &user) && user != static_cast<uid_t>(-1)) return user;
  return BadArgument("this machine has no user '", text, "'; give a user's name or number");
}

std::string NameOfUser(uid_t user) {
  std::vector<char> buffer(kUserEntrySize);
  passwd entry = {};
  passwd* found = nullptr;
  getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : Cat(user);
}

}  // namespace farcall::server
