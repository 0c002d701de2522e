#include "server/linker/variable_watch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>

// A sanitizer would object to reading the gaps between variables, or those that a thread is using.
#define FARCALL_UNCHECKED __attribute__((no_sanitize("address", "thread")))

namespace farcall::server {
namespace {

using AnyWord = uint64_t __attribute__((may_alias));

const size_t kPageSize = getpagesize();
// Comparing this much takes about a microsecond.
const size_t kMostCopiedBytes = std::max<size_t>(32 << 10, 2 * kPageSize);

int page_map = -1;

// Which pages of `memory` the process has written, or null if the kernel does not say. The kernel's
// Documentation/admin-guide/mm/pagemap.rst describes the bits.
std::optional<std::vector<size_t>> WrittenPages(std::span<const char> memory) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kSwapped = uint64_t{1} << 62;
  constexpr uint64_t kFromFile = uint64_t{1} << 61;
  constexpr uint64_t kExclusive = uint64_t{1} << 56;  // The shared page of zeros is not.
  const size_t first = reinterpret_cast<uintptr_t>(memory.data()) / kPageSize;
  const size_t count = memory.size() / kPageSize;
  std::vector<size_t> written;
  std::array<uint64_t, 2048> rows;
  for (size_t done = 0; done < count; done += rows.size()) {
    const size_t wanted = std::min(rows.size(), count - done);
    const ssize_t bytes = pread(page_map, rows.data(), wanted * sizeof(uint64_t),
                                static_cast<off_t>((first + done) * sizeof(uint64_t)));
    if (std::cmp_not_equal(bytes, wanted * sizeof(uint64_t))) return std::nullopt;
    for (size_t i = 0; i < wanted; ++i) {
      const uint64_t bits = rows[i] & (kPresent | kSwapped | kFromFile | kExclusive);
      if (bits == (kPresent | kExclusive) || (bits & (kSwapped | kFromFile)) == kSwapped) {
        written.push_back(done + i);
      }
    }
  }
  return written;
}

int64_t CountPageFaults() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

// `memory`, grown at both ends to a multiple of `unit`.
std::span<char> Widen(std::span<char> memory, size_t unit) {
  const size_t before = reinterpret_cast<uintptr_t>(memory.data()) % unit;
  return {memory.data() - before, (before + memory.size() + unit - 1) / unit * unit};
}

// Counters for coverage, and what the C++ library's and TVM's headers cache in static variables.
// "_ZGV" begins the name of such a variable's guard.
bool IsRuntimeVariable(std::string_view name) {
  if (name.starts_with("__gcov") || name.starts_with("__profc_")) return true;
  if (!name.starts_with("_Z")) return false;
  name.remove_prefix(std::min(name.find_first_not_of("_ZGVNK"), name.size()));
  return name.starts_with("St") || name.starts_with("9__gnu_cxx") || name.starts_with("3tvm3ffi");
}

FARCALL_UNCHECKED void CopyWords(const char* from, std::span<uint64_t> to) {
  const auto* words = reinterpret_cast<const volatile AnyWord*>(from);  // Else it calls memcpy.
  for (size_t i = 0; i < to.size(); ++i) to[i] = words[i];
}

// Writes the pages to the file at `offset`, and maps that part of it in their place.
bool MoveToFile(std::span<char> pages, const Fd& file, size_t offset) {
  constexpr int kRights = PROT_READ | PROT_WRITE;
  constexpr int kFlags = MAP_PRIVATE | MAP_FIXED;
  const size_t size = pages.size();
#if defined(__arm__)  // Its system calls take an offset in other forms.
  return std::cmp_equal(pwrite(file.get(), pages.data(), size, offset), size) &&
         mmap(pages.data(), size, kRights, kFlags, file.get(), offset) != MAP_FAILED;
#else  // These go around a sanitizer's wrappers.
  return std::cmp_equal(syscall(SYS_pwrite64, file.get(), pages.data(), size, offset), size) &&
         syscall(SYS_mmap, pages.data(), size, kRights, kFlags, file.get(), offset) != -1;
#endif
}

}  // namespace

void OpenPageMap() {
  page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  // Under an emulator, the file may describe other addresses.
  char* just_written = reinterpret_cast<char*>(&page_map);
  const auto written = WrittenPages(Widen({just_written, 1}, kPageSize));
  if (!written || written->empty()) const Fd closed(std::exchange(page_map, -1));
}

VariableWatch::VariableWatch(const Library& library) : handle_(library.handle) {
  const std::vector<ElfW(Phdr)>& segments = library.elf.segments;
  const auto relro = std::ranges::find(segments, PT_GNU_RELRO, &ElfW(Phdr)::p_type);
  std::vector<std::span<const char>> written;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_TLS) {
      const char* image = library.base + segment.p_vaddr;
      thread_locals_.assign(image, image + std::min(segment.p_filesz, segment.p_memsz));
      thread_locals_.resize(segment.p_memsz);
    }
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    size_t begin = segment.p_vaddr;
    const size_t end = begin + segment.p_memsz;
    if (relro != segments.end() && relro->p_vaddr >= begin && relro->p_vaddr < end) {
      begin = std::min(relro->p_vaddr + relro->p_memsz, end);
    }
    const std::span<char> memory(library.base + begin, end - begin);
    if (copied_bytes_ + memory.size() <= kMostCopiedBytes / 2) {
      const std::span<char> words = Widen(memory, sizeof(uint64_t));
      AddCopy(words.data(), words.size(), words.data());
      written.emplace_back(words);
      continue;
    }
    const std::span<char> pages = Widen(memory, kPageSize);
    const size_t file_end = segment.p_offset + segment.p_filesz;
    const size_t offset = segment.p_offset + (pages.data() - library.base) - segment.p_vaddr;
    const std::string_view file =
        library.file.substr(0, file_end).substr(std::min(offset, file_end));
    for (const size_t index : WatchPages(pages, file, library.has_threads)) {
      written.emplace_back(&pages[index * kPageSize], kPageSize);
    }
  }
  PollThreadLocals();
  ReadSymbols(library);
  const std::span<const char> own = ThreadLocals();
  if (reinterpret_cast<uintptr_t>(own.data()) % alignof(void*) == 0) written.push_back(own);
  heap_ = HeapWatch(
      library.allocations,
      {std::move(written), [this](const char* place) { return IsIgnored(place); },
       library.elf.undefined.contains("mmap") || library.elf.undefined.contains("mmap64")});
}

void VariableWatch::ReadSymbols(const Library& library) {
  constexpr std::string_view kGuard = "_ZGVZ";
  constexpr std::string_view kLocal = "_ZZ";
  std::map<std::string_view, LazyVariable> lazy;
  ForEachStaticSymbol(library.file, [&](std::string_view name, const ElfW(Sym) & symbol) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF) return;
    const std::span<const char> memory(library.base + symbol.st_value, symbol.st_size);
    if (IsRuntimeVariable(name)) {
      ignored_.push_back(memory);
    } else if (name.starts_with(kGuard)) {
      lazy[name.substr(kGuard.size())].guard = memory;
    } else if (name.starts_with(kLocal)) {
      lazy[name.substr(kLocal.size())].memory = memory;
    }
  });
  for (const auto& [name, variable] : lazy) {
    if (!variable.guard.empty() && variable.guard[0] == 0) uninitialised_.push_back(variable);
  }
}

// Says whether there were any.
bool VariableWatch::IgnoreNewlyInitialised() {
  return std::erase_if(uninitialised_, [this](const LazyVariable& variable) {
           if (variable.guard[0] == 0) return false;
           ignored_.insert(ignored_.end(), {variable.guard, variable.memory});
           return true;
         }) != 0;
}

std::vector<size_t> VariableWatch::WatchPages(std::span<char> memory, std::string_view file,
                                              bool has_threads) {
  Pages pages = {memory, file, std::vector(memory.size() / kPageSize, Source::kFileOrZeros)};
  std::optional<std::vector<size_t>> written = WrittenPages(memory);
  if (!written) {
    is_partial_ = true;
    return {};
  }
  if (copied_bytes_ + written->size() * kPageSize <= kMostCopiedBytes / 2) {
    for (const size_t index : *written) {
      const char* page = &memory[index * kPageSize];
      AddCopy(page, kPageSize, page);
      pages.sources[index] = Source::kCopy;
    }
  } else if (has_threads || !SavePages(pages, *written)) {
    // Another thread's write would be lost while the pages are moved.
    is_partial_ = true;
    return {};
  }
  pages_.push_back(std::move(pages));
  return *std::move(written);
}

// Constructors have written these pages, so writing them again would be no fault. This moves their
// contents to a file in memory, and maps that in their place.
bool VariableWatch::SavePages(Pages& pages, std::span<const size_t> written) {
  // Each run of pages is a mapping, and a process may have only so many.
  constexpr int kMostRuns = 64;
  rlimit file_size = {};
  getrlimit(RLIMIT_FSIZE, &file_size);
  const Fd file(memfd_create("farcall-variables", MFD_CLOEXEC));
  if (pages.memory.size() > file_size.rlim_cur ||
      ftruncate(file.get(), static_cast<off_t>(pages.memory.size())) != 0) {
    return false;
  }
  absl::StatusOr<Mapping> saved = Mapping::Shared(file, pages.memory.size());
  if (!saved.ok()) return false;
  pages.saved = *std::move(saved);
  for (int runs = 0; !written.empty(); ++runs) {
    size_t count = 1;
    while (count < written.size() && written[count] == written[0] + count) ++count;
    const size_t offset = written[0] * kPageSize;
    const size_t size = count * kPageSize;
    if (runs == kMostRuns || !MoveToFile(pages.memory.subspan(offset, size), file, offset)) {
      return false;
    }
    std::fill_n(&pages.sources[written[0]], count, Source::kSaved);
    written = written.subspan(count);
  }
  return true;
}

// Null `contents` stand for zeros.
void VariableWatch::AddCopy(const char* original, size_t size, const char* contents) {
  Copy& copy = copies_.emplace_back(Copy{original, std::vector<uint64_t>(size / sizeof(uint64_t))});
  if (contents != nullptr) CopyWords(contents, copy.words);
  copied_bytes_ += size;
}

// A page that there is no room for is compared only this once. Says whether such a page differed.
bool VariableWatch::CopyWrittenPages() {
  bool changed = false;
  for (Pages& pages : pages_) {
    const std::optional<std::vector<size_t>> written = WrittenPages(pages.memory);
    is_partial_ |= !written;
    for (const size_t index : written.value_or(std::vector<size_t>())) {
      const Source source = pages.sources[index];
      if (source == Source::kCopy || source == Source::kNowhere) continue;
      const bool has_room = copied_bytes_ + kPageSize <= kMostCopiedBytes;
      pages.sources[index] = has_room ? Source::kCopy : Source::kNowhere;
      is_partial_ |= !has_room;
      if (!has_room && changed) continue;
      const size_t offset = index * kPageSize;
      AddCopy(&pages.memory[offset], kPageSize,
              source == Source::kSaved     ? pages.saved.data() + offset
              : offset < pages.file.size() ? pages.file.data() + offset
                                           : nullptr);
      if (has_room) continue;
      changed = Update(copies_.back());
      copies_.pop_back();
      copied_bytes_ -= kPageSize;
    }
  }
  return changed;
}

bool VariableWatch::IsIgnored(const char* place) const {
  return std::ranges::any_of(ignored_, [place](std::span<const char> variable) {
    return place >= variable.data() && place < variable.data() + variable.size();
  });
}

// Brings the copy up to date, and says whether one of the user's variables differed.
FARCALL_UNCHECKED bool VariableWatch::Update(Copy& copy) const {
  const auto* now = reinterpret_cast<const AnyWord*>(copy.original);
  uint64_t* const before = copy.words.data();
  bool changed = false;
  for (size_t i = 0, count = copy.words.size(); i < count; ++i) {
    if (now[i] == before[i]) [[likely]] {
      continue;
    }
    const uint64_t difference = now[i] ^ before[i];
    before[i] ^= difference;
    for (size_t byte = 0; byte < sizeof(uint64_t) && !changed; ++byte) {
      const char* place = copy.original + i * sizeof(uint64_t) + byte;
      changed = static_cast<uint8_t>(difference >> 8 * byte) != 0 && !IsIgnored(place);
    }
  }
  return changed;
}

// A thread gets its block when it first uses one of them. Until then, this is empty.
std::span<const char> VariableWatch::ThreadLocals() const {
  char* now = nullptr;
  if (thread_locals_.empty() || dlinfo(handle_, RTLD_DI_TLS_DATA, &now) != 0 || now == nullptr) {
    return {};
  }
  return {now, thread_locals_.size()};
}

bool VariableWatch::PollThreadLocals() {
  const std::span<const char> now = ThreadLocals();
  if (now.empty() || std::memcmp(now.data(), thread_locals_.data(), now.size()) == 0) return false;
  std::ranges::copy(now, thread_locals_.begin());
  return true;
}

Change VariableWatch::Poll() {
  const size_t always_ignored = ignored_.size();
  is_partial_ |= IgnoreNewlyInitialised();  // What they point to is not watched.
  if (PollThreadLocals()) {
    is_partial_ = true;
    thread_locals_ = {};
  }
  bool changed = false;
  if (!pages_.empty()) {
    if (const int64_t faults = CountPageFaults(); std::exchange(faults_, faults) != faults) {
      changed = CopyWrittenPages();
    }
  }
  for (Copy& copy : copies_) changed |= Update(copy);
  ignored_.resize(always_ignored);
  if (changed) return Change::kCertain;
  return std::max(is_partial_ ? Change::kPossible : Change::kNone, heap_.Poll());
}

}  // namespace farcall::server
