// An array of strings. No tensor can hold one, so it travels as lists that nest as deep as its
// rank.
#ifndef FARCALL_COMMON_VALUE_STRINGS_H_
#define FARCALL_COMMON_VALUE_STRINGS_H_

#include <optional>
#include <string>
#include <vector>

#include "farcall/containers.h"
#include "farcall/tensor.h"

namespace farcall {

// It is a plain value.
struct Strings {
  // Empty unless `value` is a string, or lists of strings whose lengths agree at each depth. An
  // empty list hides the axes below it, so those are added, up to `rank`, with the size 0.
  static std::optional<Strings> Of(ArgValue value, size_t rank = 0) {
    Strings strings;
    for (RetValue first(value); first.IsObjectRef<List>();) {
      const auto list = first.As<List>();
      strings.shape.push_back(static_cast<int64_t>(list.size()));
      first = list.size() == 0 ? RetValue() : list[0];
    }
    if (!strings.Take(value, 0)) return std::nullopt;
    if (strings.items.empty() && strings.shape.size() < rank) strings.shape.resize(rank);
    return strings;
  }

  // There must be as many items as the shape holds.
  RetValue ToValue() const {
    size_t next = 0;
    return Nest(0, next);
  }

  Shape shape;
  std::vector<std::string> items;  // In row-major order.

 private:
  bool Take(ArgValue value, size_t axis) {
    if (axis == shape.size()) {
      const std::optional<std::string_view> text = internal::ReadBytes(value);
      if (text) items.emplace_back(*text);
      return text.has_value();
    }
    if (!value.IsObjectRef<List>()) return false;
    const auto list = value.As<List>();
    return std::cmp_equal(list.size(), shape[axis]) &&
           std::all_of(list.begin(), list.end(),
                       [&](const RetValue& item) { return Take(item, axis + 1); });
  }

  RetValue Nest(size_t axis, size_t& next) const {
    if (axis == shape.size()) return items[next++];
    std::vector<RetValue> list(shape[axis]);
    for (RetValue& item : list) item = Nest(axis + 1, next);
    return List::Of(std::move(list));
  }
};

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_STRINGS_H_
