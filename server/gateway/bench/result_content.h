// Says how much a call's results hold that a comparison could tell apart. NaN matches NaN, so two
// functions that both give nothing else would agree, however wrong one of them is.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_RESULT_CONTENT_H_
#define FARCALL_SERVER_GATEWAY_BENCH_RESULT_CONTENT_H_

#include <cstdint>

#include "farcall/containers.h"

namespace farcall::server {

// A plain summary, which holds no reference to the value.
struct ResultContent {
  // `value` may be a list or a map. Its tensors must be contiguous and on the host.
  static ResultContent Of(ArgValue value);

  // Whether other inputs might show much more: most of a result is not finite, or all are zero.
  bool is_poor() const { return has_mostly_non_finite || (has_floats && nonzero == 0); }

  int64_t parts = 0;      // Tensors, numbers and strings. Null does not count.
  int64_t nonzero = 0;    // Finite floats other than zero.
  int64_t unwritten = 0;  // Floats that still hold the poison of an output.
  bool has_floats = false;
  bool has_only_non_finite = false;    // Some floating-point part has no finite number.
  bool has_mostly_non_finite = false;  // In some part, under a quarter of those written are finite.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_RESULT_CONTENT_H_
