#include "client/compile/own_allocator.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace farcall::compile {

// The offsets are those of ELF's structures, for which a Mac has no header.
OwnAllocators FindOwnAllocators(std::string_view library) {
  constexpr uint64_t kSectionSize = 64;
  constexpr uint64_t kSymbolSize = 24;
  constexpr uint64_t kDynamicSymbols = 11;
  const auto from = [&](uint64_t offset) {
    return library.substr(std::min<uint64_t>(offset, library.size()));
  };
  const auto field = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    if (from(offset).size() >= size) std::memcpy(&value, &library[offset], size);
    return value;
  };
  OwnAllocators found;
  if (!library.starts_with("\177ELF\2\1")) return found;
  const auto section = [&](uint64_t index) { return field(40, 8) + index * kSectionSize; };
  for (uint64_t i = 0; i < field(60, 2); ++i) {
    if (field(section(i) + 4, 4) != kDynamicSymbols) continue;
    const uint64_t begin = field(section(i) + 24, 8);
    const uint64_t size = field(section(i) + 32, 8);
    const uint64_t names = field(section(field(section(i) + 40, 4)) + 24, 8);
    for (uint64_t symbol = begin; symbol < begin + size; symbol += kSymbolSize) {
      if (const bool is_defined = field(symbol + 6, 2) != 0; !is_defined) continue;
      std::string_view name = from(names + field(symbol, 4));
      name = name.substr(0, name.find('\0'));
      found.has_malloc |= name == "malloc" || name == "free";
      if (name.ends_with("St11align_val_t")) name = name.substr(0, name.rfind("St"));
      found.has_new |= name == "_Znwm" || name == "_Znam" || name == "_ZdlPv" || name == "_ZdaPv";
    }
  }
  return found;
}

}  // namespace farcall::compile
