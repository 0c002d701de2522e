// How the name of a model's tensor, or of an array in a file, is spelt in a signature.
#ifndef FARCALL_COMMON_TYPES_PARAMETER_NAME_H_
#define FARCALL_COMMON_TYPES_PARAMETER_NAME_H_

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

namespace farcall::types {

// "input.1" becomes "input_1". A long name is a path, whose end says the most.
inline std::string ParameterName(std::string_view wanted) {
  constexpr size_t kLongest = 40;
  std::string name(wanted.substr(wanted.size() - std::min(wanted.size(), kLongest)));
  std::ranges::replace_if(name, std::not_fn(absl::ascii_isalnum), '_');
  if (name.empty() || absl::ascii_isdigit(name[0])) name.insert(0, "x");
  return name;
}

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_PARAMETER_NAME_H_
