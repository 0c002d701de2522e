#include "client/compile/own_allocator.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace farcall::compile {

// The offsets are those of ELF's structures, for which a Mac has no header.
OwnAllocators FindOwnAllocators(std::string_view library) {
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
  const bool is_wide = library.starts_with("\177ELF\2\1");
  if (!is_wide && !library.starts_with("\177ELF\1\1")) return found;
  const uint64_t word = is_wide ? 8 : 4;
  const auto section = [&](uint64_t index) {
    return field(24 + 2 * word, word) + index * (16 + 6 * word);
  };
  const auto contents = [&](uint64_t index) { return field(section(index) + 8 + 2 * word, word); };
  for (uint64_t i = 0; i < field(36 + 3 * word, 2); ++i) {
    if (field(section(i) + 4, 4) != kDynamicSymbols) continue;
    const uint64_t begin = contents(i);
    const uint64_t size = field(section(i) + 8 + 3 * word, word);
    const uint64_t names = contents(field(section(i) + 8 + 4 * word, 4));
    for (uint64_t symbol = begin; symbol < begin + size; symbol += 8 + 2 * word) {
      if (const bool is_defined = field(symbol + (is_wide ? 6 : 14), 2) != 0; !is_defined) continue;
      std::string_view name = from(names + field(symbol, 4));
      name = name.substr(0, name.find('\0'));
      found.has_malloc |= name == "malloc" || name == "free";
      if (name.ends_with("St11align_val_t")) name = name.substr(0, name.rfind("St"));
      found.has_new |= name == (is_wide ? "_Znwm" : "_Znwj") ||
                       name == (is_wide ? "_Znam" : "_Znaj") || name == "_ZdlPv" ||
                       name == "_ZdaPv";
    }
  }
  return found;
}

}  // namespace farcall::compile
