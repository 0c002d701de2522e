#include "common/wire/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/wire/limits.h"

namespace farcall::wire {
namespace {

constexpr std::string_view kUnix = "unix:";

bool IsLoopback(const sockaddr* address) {
  if (address->sa_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> 24 == 127;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto refuse = [&](const auto&... why) {
    return BadArgument("'", text, "' is not an address: ", why...);
  };
  if (text.starts_with(kUnix)) {
    const std::string_view path = text.substr(kUnix.size());
    if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
      return refuse("a socket's path must have 1 to ", sizeof(sockaddr_un::sun_path) - 1, " bytes");
    }
    return Address{.socket = std::string(path)};
  }
  const bool bracketed = text.starts_with('[');
  const size_t colon = text.find(':', bracketed ? text.find(']') : 0);
  std::string_view host = text.substr(0, colon);
  if (bracketed && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto is_valid = [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  int port = kDefaultPort;
  if (host.empty() || !std::all_of(host.begin(), host.end(), is_valid) ||
      (colon != std::string_view::npos &&
       !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port))) {
    return refuse("write HOST:PORT, [IPV6]:PORT or unix:PATH");
  }
  if (port < 0 || port > UINT16_MAX) return refuse("a port is from 0 to 65535");
  return Address{.host = std::string(host), .port = port};
}

std::string Address::ToString() const {
  if (!socket.empty()) return alias.empty() ? Cat(kUnix, socket) : alias;
  return host.find(':') == std::string::npos ? Cat(host, ":", port) : Cat("[", host, "]:", port);
}

std::string Address::ToTarget() const {
  const std::string escaped =
      absl::StrReplaceAll(socket.empty() ? ToString() : Cat(kUnix, socket),
                          {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}, {" ", "%20"}});
  return socket.empty() ? "dns:///" + escaped : escaped;
}

absl::StatusOr<bool> Address::IsLocal() const {
  if (!socket.empty()) return true;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, nullptr, &found); code != 0) {
    return BadArgument("cannot resolve ", host, ": ", gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    if (!IsLoopback(found->ai_addr)) return false;
  }
  return true;
}

bool Address::IsSurelyLocal() const {
  in_addr v4 = {};
  in6_addr v6 = {};
  return !socket.empty() || host == "localhost" ||
         (inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == 127) ||
         (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

}  // namespace farcall::wire
