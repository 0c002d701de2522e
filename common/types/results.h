// Takes a call's results apart, by the names that its signature gives them.
#ifndef FARCALL_COMMON_TYPES_RESULTS_H_
#define FARCALL_COMMON_TYPES_RESULTS_H_

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "farcall/containers.h"

namespace farcall::types {

// The `out` and `inout` parameters that a call with these arguments returns, in order.
std::vector<size_t> ReturnedParameters(const Signature& signature,
                                       std::span<const RetValue> arguments);

// What a call returned.
struct Results {
  // `signature` is null if the function has none.
  static Results Of(const Signature* signature, std::span<const RetValue> arguments,
                    ArgValue returned);

  RetValue own;  // The function's own result. It is null if there is none.
  std::vector<std::pair<std::string, RetValue>> parameters;  // The `out` and `inout` ones.
};

// Picks what a check looks at. A result is named by its parameter, by "result" if it is the
// function's own, or by its position. It is immutable, and so thread-safe.
class ResultFilter {
 public:
  // Leaves everything as it is.
  ResultFilter() = default;

  // `skip` names the results to leave out. For an output that is only partly written, `lengths`
  // names the result that says how many of its elements count. `signature` may be empty.
  static absl::StatusOr<ResultFilter> Create(const std::string& signature,
                                             std::span<const RetValue> arguments,
                                             const std::vector<std::string>& skip,
                                             const std::map<std::string, std::string>& lengths);

  // Cuts each such output to its length, without copying it. The tensors must be local and
  // contiguous. A length that the output cannot have is kWrongResult.
  absl::StatusOr<RetValue> Trim(ArgValue returned) const;
  // Leaves out the skipped results. As a call does, it gives one bare, and several as a tuple.
  absl::StatusOr<RetValue> Skip(ArgValue returned) const;

 private:
  struct Length {
    size_t output;
    size_t source;
    std::string output_name;
    std::string source_name;
  };

  absl::StatusOr<std::vector<RetValue>> Split(ArgValue returned) const;

  std::set<size_t> skipped_;
  std::vector<Length> lengths_;
  size_t needed_ = 0;  // How many results there must be.
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_RESULTS_H_
