// Values that travel with their tensors, as InlineValues in session.proto. Decoding trusts nothing.
#ifndef FARCALL_COMMON_WIRE_INLINE_VALUES_H_
#define FARCALL_COMMON_WIRE_INLINE_VALUES_H_

#include <span>
#include <string>
#include <vector>

#include "common/wire/codec.h"
#include "farcall/v1/session.pb.h"

namespace farcall::wire {

// The data that goes with the message. It shares the tensors, and does not copy them.
struct InlineData {
  uint64_t size() const;
  // `out` has that size.
  void CopyTo(std::span<char> out) const;

  std::string strings;
  std::vector<Tensor> tensors;
};

// It fails for any object but a local tensor.
absl::StatusOr<InlineData> EncodeInline(std::span<const RetValue> values, v1::InlineValues* out);

// `allocate` is asked for no more than `data` can fill, and for the tensors in depth-first order.
using AllocateTensor = absl::FunctionRef<absl::StatusOr<Tensor>(const Layout&)>;
absl::StatusOr<std::vector<RetValue>> DecodeInline(const v1::InlineValues& sent,
                                                   std::string_view data, AllocateTensor allocate);

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_INLINE_VALUES_H_
