// std::filesystem::path is the standard library's one converter between UTF-8 and UTF-32.
#include "client/workload/npy_strings.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "client/workload/refuse.h"
#include "common/wire/limits.h"

namespace farcall::workload {
namespace {

// A value takes two bytes at least when it is sent.
constexpr int64_t kMostStrings = wire::kMaxValueSize / 2;

std::string Utf8Of(std::string element, bool big_endian) {
  std::u32string wide(element.size() / sizeof(char32_t), 0);
  for (auto at = element.begin(); big_endian && at != element.end(); at += sizeof(char32_t)) {
    std::reverse(at, at + sizeof(char32_t));
  }
  std::memcpy(wide.data(), element.data(), element.size());
  try {
    const std::u8string text = std::filesystem::path(wide).u8string();
    return {text.begin(), text.end()};
  } catch (const std::system_error&) {
    Refuse("one of its strings is not Unicode");
  }
}

std::optional<std::vector<std::string>> Utf32Of(const std::vector<std::string>& items) {
  std::vector<std::string> converted;
  try {
    for (const std::string& item : items) {
      const std::u32string wide =
          std::filesystem::path(std::u8string(item.begin(), item.end())).u32string();
      converted.emplace_back(reinterpret_cast<const char*>(wide.data()),
                             wide.size() * sizeof(char32_t));
    }
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  return converted;
}

// Where the element that is `index` in row-major order lies in column-major order.
size_t FortranPlace(size_t index, const Shape& shape) {
  size_t place = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    place = place * shape[axis] + index % shape[axis];
  return place;
}

}  // namespace

bool IsStringDescr(std::string_view descr) {
  return descr.size() > 2 && (descr[1] == 'U' || descr[1] == 'S');
}

Strings ReadNpyStrings(std::string_view descr, Shape shape, bool fortran_order,
                       std::string_view data) {
  uint32_t length = 0;
  if (!absl::SimpleAtoi(Cat(descr.substr(2)), &length))
    Refuse("its header is damaged: a string has no length");
  const bool is_wide = descr[1] == 'U';
  const uint64_t size = length * uint64_t{is_wide ? sizeof(char32_t) : 1};
  Shape lists = shape;
  std::ranges::replace(lists, 0, 1);
  if (internal::CheckedByteSize(lists, DataTypeOf<uint8_t>()) > kMostStrings) {
    Refuse("it has more strings than the ", kMostStrings, " that can be sent");
  }
  const uint64_t count = internal::CheckedByteSize(shape, DataTypeOf<uint8_t>());
  if (data.size() != count * size) {
    Refuse(data.size() < count * size ? "it is truncated" : "it is too long", ": its strings take ",
           count * size, " bytes, but it has ", data.size());
  }
  Strings strings = {std::move(shape)};
  for (size_t i = 0; i < count; ++i) {
    std::string item(
        data.substr(size * (fortran_order ? FortranPlace(i, strings.shape) : i), size));
    if (is_wide) item = Utf8Of(std::move(item), descr[0] == '>');
    item.erase(item.find_last_not_of('\0') + 1);
    strings.items.push_back(std::move(item));
  }
  return strings;
}

NpyStrings FormatNpyStrings(const Strings& strings) {
  const std::optional<std::vector<std::string>> wide = Utf32Of(strings.items);
  const size_t unit = wide ? sizeof(char32_t) : 1;
  size_t size = unit;
  for (const std::string& item : wide ? *wide : strings.items) size = std::max(size, item.size());
  NpyStrings formatted = {Cat(wide ? "<U" : "|S", size / unit)};
  for (const std::string& item : wide ? *wide : strings.items)
    formatted.data.append(item).append(size - item.size(), '\0');
  return formatted;
}

}  // namespace farcall::workload
