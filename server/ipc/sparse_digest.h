// A digest of a few bytes from all over a tensor, which catches a function that leaves a thread at
// work. The worker takes it the instant that a call returns, and the gateway takes it again later.
// If the two differ, something went on writing. Any thread may call these functions.
#ifndef FARCALL_SERVER_IPC_SPARSE_DIGEST_H_
#define FARCALL_SERVER_IPC_SPARSE_DIGEST_H_

#include <cstdint>
#include <span>

#include "common/value/elements.h"
#include "farcall/containers.h"

namespace farcall::ipc {

// Adds `tensor` to `digest`. It must be quick enough to win a race with the writer, so it reads
// little, and the end first.
inline uint64_t SparseDigest(const Tensor& tensor, uint64_t digest) {
  if (!IsOnHost(tensor)) return digest;
  constexpr int64_t kProbes = 256;
  constexpr uint64_t kFnvPrime = 0x100000001b3;
  const std::span<char> bytes = BytesOf(tensor);
  const auto size = static_cast<int64_t>(bytes.size());
  const auto add = [&](int64_t at) {
    digest = (digest ^ static_cast<uint8_t>(bytes[at])) * kFnvPrime;
  };
  // An odd step meets each byte of an element in turn.
  for (int64_t at = size - 1; at >= 0; at -= (size / kProbes) | 1) add(at);
  for (int64_t at = 0; at < std::min<int64_t>(size, 8); ++at) add(at);
  return digest;
}

// The same for a result that is a tensor, or a list of them.
inline uint64_t SparseDigestOfResult(ArgValue result, uint64_t digest) {
  if (result.IsObjectRef<List>()) {
    for (const RetValue& item : result.As<List>()) digest = SparseDigestOfResult(item, digest);
  }
  if (!result.IsObjectRef<Tensor>() || !IsOnHost(result.As<Tensor>())) return digest;
  return SparseDigest(Contiguous(result.As<Tensor>()), digest);
}

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_SPARSE_DIGEST_H_
