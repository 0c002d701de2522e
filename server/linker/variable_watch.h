// Tells when the variables of a loaded library have changed, at almost no cost to a call.
//
// A library with few variables is compared with a copy of them. For one with many, the kernel keeps
// the record: the first write to a page is a page fault, and makes the page private. So the watch
// reads /proc/self/pagemap only after the process has had a fault, and copies only the pages that
// have been written. Nothing is write-protected, because `read` into a static buffer must work.
#ifndef FARCALL_SERVER_LINKER_VARIABLE_WATCH_H_
#define FARCALL_SERVER_LINKER_VARIABLE_WATCH_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/posix/file.h"
#include "server/call/module_context.h"
#include "server/linker/elf_file.h"

namespace farcall::server {

// Opens /proc/self/pagemap, which a sandbox may forbid later. Without it, a library with many
// variables counts as changed after every call.
void OpenPageMap();

// The SharedLibrary owns its watch. Only the worker's main thread may use it.
class VariableWatch final : public ChangeDetector {
 public:
  struct Library {
    void* handle;
    char* base;  // What the addresses in the file are relative to.
    const ElfFile& elf;
    std::string_view file;  // It must outlive the watch.
    bool has_threads;       // Its constructors have left some running.
  };

  // Takes the variables as they are now, after the constructors, for unchanged.
  explicit VariableWatch(const Library& library);

  // Once the library has written more pages than are worth comparing, it is true every time.
  bool Poll() override;

 private:
  struct Copy {
    const char* original;
    std::vector<uint64_t> words;
  };

  // Where a page's unchanged contents are.
  enum class Source : uint8_t { kFileOrZeros, kSaved, kCopy };
  struct Pages {
    std::span<char> memory;
    std::string_view file;  // The first of them. The rest start as zeros.
    std::vector<Source> sources;
    Mapping saved;  // What constructors wrote, at the same offsets as in `memory`.
  };

  void WatchPages(std::span<char> memory, std::string_view file, bool has_threads);
  static bool SavePages(Pages& pages, std::span<const size_t> written);
  void AddCopy(const char* original, size_t size, const char* contents);
  void CopyWrittenPages();
  bool Update(Copy& copy) const;
  bool PollThreadLocals();

  void* const handle_;
  std::vector<Copy> copies_;
  size_t copied_bytes_ = 0;
  std::vector<Pages> pages_;
  int64_t faults_ = 0;  // Of the process, when the page map was last read.
  bool has_given_up_ = false;
  std::vector<char> thread_locals_;             // The main thread's.
  std::vector<std::span<const char>> ignored_;  // Variables that are not the user's.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_VARIABLE_WATCH_H_
