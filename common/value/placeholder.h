// Recognises the values that farcall::Placeholder makes. `Preparation` in session.proto has the
// rules.
#ifndef FARCALL_COMMON_VALUE_PLACEHOLDER_H_
#define FARCALL_COMMON_VALUE_PLACEHOLDER_H_

#include <optional>
#include <string>

#include "farcall/containers.h"

namespace farcall {

inline constexpr const char* kPlaceholderKey = "farcall.placeholder";

// "1" for %1, and "x" for %x. It is empty if `value` is no placeholder.
inline std::optional<std::string> PlaceholderName(ArgValue value) {
  if (!value.IsObjectRef<Map>()) return std::nullopt;
  const Map map = value.As<Map>();
  if (map.size() != 1 || map.key(0) != kPlaceholderKey) return std::nullopt;
  const RetValue& name = map.value(0);
  if (name.type_code() != kFarcallString) return std::nullopt;
  return name.As<std::string>();
}

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_PLACEHOLDER_H_
