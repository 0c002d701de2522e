// Lists and string-keyed maps of values. Both are immutable, so neither can hold itself.
// std::vector<T> and std::map<std::string, T> convert to and from them.
#ifndef FARCALL_CONTAINERS_H_
#define FARCALL_CONTAINERS_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "farcall/value.h"

namespace farcall {
namespace internal {

inline FarcallList* NewList(const char* type_key, std::vector<RetValue> items) {
  auto* box = new Box<FarcallList, std::vector<RetValue>>(type_key, std::move(items));
  box->items = reinterpret_cast<const FarcallValue*>(box->state.data());
  box->size = box->state.size();
  return box;
}

inline std::span<const RetValue> Items(const FarcallList& list) {
  return {reinterpret_cast<const RetValue*>(list.items), list.size};
}

}  // namespace internal

class List : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  static List Of(std::vector<RetValue> items) {
    return List(kFarcallList, internal::NewList("farcall.List", std::move(items)));
  }

  // A list that Python sees as a tuple. A function's several results come as one.
  static List Tuple(std::vector<RetValue> items) {
    return List(kFarcallList, internal::NewList("farcall.Tuple", std::move(items)));
  }
  bool is_tuple() const { return type_key() == "farcall.Tuple"; }

  size_t size() const { return items().size(); }
  const RetValue* begin() const { return items().data(); }
  const RetValue* end() const { return begin() + size(); }

  const RetValue& operator[](size_t index) const {
    if (index >= size()) {
      throw Error(ErrorKind::kBadArgument, "index " + std::to_string(index) +
                                               " is past the end of a list of " +
                                               std::to_string(size()));
    }
    return items()[index];
  }

  static std::string TypeName() { return "List[any]"; }
  static bool Holds(const FarcallValue& value) { return value.type_code == kFarcallList; }

 private:
  std::span<const RetValue> items() const { return internal::Items(abi<FarcallList>()); }
};

// Entries are in the byte order of their keys.
class Map : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  static Map Of(std::map<std::string, RetValue> entries) {
    std::vector<RetValue> items;
    items.reserve(2 * entries.size());
    for (auto& entry : entries) {
      items.emplace_back(entry.first);
      items.push_back(std::move(entry.second));
    }
    return Map(kFarcallMap, internal::NewList("farcall.Map", std::move(items)));
  }

  size_t size() const { return items().size() / 2; }
  // `index` must be below size().
  std::string_view key(size_t index) const { return items()[2 * index].As<std::string_view>(); }
  const RetValue& value(size_t index) const { return items()[2 * index + 1]; }

  // Null if the key is absent.
  const RetValue* find(std::string_view wanted) const {
    for (size_t low = 0, high = size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      const int order = key(middle).compare(wanted);
      if (order == 0) return &value(middle);
      order < 0 ? low = middle + 1 : high = middle;
    }
    return nullptr;
  }

  const RetValue& operator[](std::string_view wanted) const {
    if (const RetValue* found = find(wanted)) return *found;
    throw Error(ErrorKind::kNotFound, "the map has no key '" + std::string(wanted) + "'");
  }

  static std::string TypeName() { return "Map[any]"; }
  static bool Holds(const FarcallValue& value) { return value.type_code == kFarcallMap; }

 private:
  std::span<const RetValue> items() const { return internal::Items(abi<FarcallList>()); }
};

namespace internal {

template <Readable T>
struct Convert<std::vector<T>> {
  static std::string Name() { return "List[" + Convert<T>::Name() + "]"; }
  static std::optional<std::vector<T>> Read(ArgValue from) {
    if (!from.IsObjectRef<List>()) return std::nullopt;
    std::vector<T> items;
    for (const RetValue& item : Items(*from.ptr<FarcallList>())) {
      std::optional<T> read = Convert<T>::Read(item);
      if (!read) return std::nullopt;
      items.push_back(*std::move(read));
    }
    return items;
  }
  static FarcallValue Write(std::vector<T> from) {
    std::vector<RetValue> items;
    items.reserve(from.size());
    for (auto&& item : from) items.emplace_back(static_cast<T>(std::move(item)));
    return Detach(List::Of(std::move(items)));
  }
};

template <Readable T>
struct Convert<std::map<std::string, T>> {
  static std::string Name() { return "Map[" + Convert<T>::Name() + "]"; }
  static std::optional<std::map<std::string, T>> Read(ArgValue from) {
    if (!from.IsObjectRef<Map>()) return std::nullopt;
    const Map map = from.As<Map>();
    std::map<std::string, T> entries;
    for (size_t i = 0; i < map.size(); ++i) {
      std::optional<T> read = Convert<T>::Read(map.value(i));
      if (!read) return std::nullopt;
      entries.emplace(map.key(i), *std::move(read));
    }
    return entries;
  }
  static FarcallValue Write(std::map<std::string, T> from) {
    std::map<std::string, RetValue> entries;
    for (auto& [key, value] : from) entries.emplace(key, std::move(value));
    return Detach(Map::Of(std::move(entries)));
  }
};

}  // namespace internal
}  // namespace farcall

#endif  // FARCALL_CONTAINERS_H_
