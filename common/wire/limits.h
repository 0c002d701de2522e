// The numbers that both ends of the wire must agree on. docs/sandbox.md lists them for users.
#ifndef FARCALL_COMMON_WIRE_LIMITS_H_
#define FARCALL_COMMON_WIRE_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace farcall::wire {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr int kDefaultPort = 9470;

// gRPC's default limit, so that stock clients and proxies need no settings.
inline constexpr size_t kMaxMessageSize = 4 << 20;
// Small enough to stay in a core's own cache between the socket and the tensor.
inline constexpr size_t kChunkSize = 256 << 10;
// Up to this, copying data into a message costs less than sending a further one.
inline constexpr size_t kMaxInlineData = 64 << 10;
// A batch is closed at this size, which leaves room in a message for one largest operation.
inline constexpr size_t kBatchSize = 256 << 10;
// A client stays within so many bytes of the server's last receipt, as its link needs.
inline constexpr uint64_t kSmallestSendWindow = 12 << 20;
inline constexpr uint64_t kLargestSendWindow = 64 << 20;
inline constexpr uint64_t kReceiptInterval = 2 << 20;
// Stands for a window that gRPC fits to the link. A smaller one is fixed.
inline constexpr int kDefaultWindow = 32 << 20;

// The values of one call or one result, without their long strings.
inline constexpr size_t kMaxValueSize = 3 << 20;
// Their long strings.
inline constexpr size_t kMaxStringData = 1 << 30;
// A map takes three of protobuf's 100 levels.
inline constexpr int kMaxValueDepth = 24;
inline constexpr size_t kMaxErrorSize = 2 << 20;

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_LIMITS_H_
