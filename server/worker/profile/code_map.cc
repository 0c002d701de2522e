#include "server/worker/profile/code_map.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

namespace farcall::server {
namespace {

std::span<const uint8_t> MemoryOf(const dl_phdr_info& library, const ElfW(Phdr) & segment) {
  return {reinterpret_cast<const uint8_t*>(library.dlpi_addr + segment.p_vaddr), segment.p_memsz};
}

std::string BuildIdIn(DwarfReader notes) {
  const auto take_padded = [&](uint32_t size) {
    const std::span<const uint8_t> bytes = notes.Take(size);
    notes.Take(-size % 4);
    return std::string(bytes.begin(), bytes.end());
  };
  while (!notes.empty()) {
    const auto owner_size = notes.Fixed<uint32_t>();
    const auto size = notes.Fixed<uint32_t>();
    const auto type = notes.Fixed<uint32_t>();
    const std::string owner = take_padded(owner_size);
    std::string contents = take_padded(size);
    if (type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) return contents;
  }
  return "";
}

void AddSegments(const dl_phdr_info& library, std::vector<CodeSegment>& all) {
  const std::span<const ElfW(Phdr)> headers(library.dlpi_phdr, library.dlpi_phnum);
  CodeSegment code = {.base = library.dlpi_addr, .path = library.dlpi_name};
  const std::filesystem::path path = code.path;
  const std::string name = path.filename();
  // The runtimes may lie beside our plug-ins, whose names do not start with "lib".
  code.is_own = path.empty() || name.starts_with("libffi.") ||
                (path.parent_path().string().ends_with("/lib/farcall") && !name.starts_with("lib"));
  for (const ElfW(Phdr) & inner : headers) {
    const auto mapped = std::ranges::find_if(headers, [&](const ElfW(Phdr) & outer) {
      return outer.p_type == PT_LOAD && (outer.p_flags & PF_R) != 0 &&
             inner.p_vaddr >= outer.p_vaddr &&
             inner.p_vaddr + inner.p_memsz <= outer.p_vaddr + outer.p_memsz;
    });
    if (mapped == headers.end()) continue;
    if (inner.p_type == PT_GNU_EH_FRAME) {
      code.unwind_table = UnwindTable(MemoryOf(library, *mapped), code.base + inner.p_vaddr);
    } else if (inner.p_type == PT_NOTE && code.build_id.empty()) {
      code.build_id = BuildIdIn(DwarfReader(MemoryOf(library, inner)));
    }
  }
  for (const ElfW(Phdr) & header : headers) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
    code.begin = code.base + header.p_vaddr;
    code.end = code.begin + header.p_memsz;
    code.is_readable = (header.p_flags & PF_R) != 0;
    all.push_back(code);
  }
}

}  // namespace

CodeMap::CodeMap() {
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* all) {
        AddSegments(*library, *static_cast<std::vector<CodeSegment>*>(all));
        return 0;
      },
      &segments_);
  std::ranges::sort(segments_, {}, &CodeSegment::begin);
  for (const CodeSegment& segment : segments_) {
    if (void* handle = dlopen(segment.path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      handles_.emplace_back(handle, dlclose);
    }
  }
}

const CodeSegment* CodeMap::Find(uintptr_t address) const {
  const auto next = std::ranges::upper_bound(segments_, address, {}, &CodeSegment::end);
  return next != segments_.end() && next->begin <= address ? &*next : nullptr;
}

}  // namespace farcall::server
