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
#include "server/linker/heap_watch.h"

namespace farcall::server {

// Opens /proc/self/pagemap, which a sandbox may forbid later. Without it, a library with many
// variables counts as possibly changed after every call.
void OpenPageMap();

// The SharedLibrary owns its watch. Only the worker's main thread may use it.
class VariableWatch final : public ChangeDetector {
 public:
  struct Library {
    void* handle;
    char* base;  // What the addresses in the file are relative to.
    const ElfFile& elf;
    std::string_view file;             // It must outlive the watch.
    bool has_threads;                  // Its constructors have left some running.
    const AllocationLog& allocations;  // Of its constructors.
  };

  // Takes the variables as they are now, after the constructors, for unchanged.
  explicit VariableWatch(const Library& library);

  // A change is only kPossible if it is to thread-local variables, or if a function has initialised
  // a static one of its own. Those are usually scratch data and tables. After that, or once the
  // library has written more pages than are worth comparing, it is at least kPossible every time.
  Change Poll() override;

  // From now on, a change to `memory` does not count.
  void Ignore(std::span<const char> memory) { ignored_.push_back(memory); }

 private:
  struct Copy {
    const char* original;
    std::vector<uint64_t> words;
  };

  // A function's static variable, which is initialised when the function first gets to it.
  struct LazyVariable {
    std::span<const char> guard;  // Its first byte is zero until then.
    std::span<const char> memory;
  };

  // Where a page's unchanged contents are.
  enum class Source : uint8_t { kFileOrZeros, kSaved, kCopy, kNowhere };
  struct Pages {
    std::span<char> memory;
    std::string_view file;  // The first of them. The rest start as zeros.
    std::vector<Source> sources;
    Mapping saved;  // What constructors wrote, at the same offsets as in `memory`.
  };

  void ReadSymbols(const Library& library);
  bool IgnoreNewlyInitialised();
  // Gives the pages that have been written already.
  std::vector<size_t> WatchPages(std::span<char> memory, std::string_view file, bool has_threads);
  static bool SavePages(Pages& pages, std::span<const size_t> written);
  void AddCopy(const char* original, size_t size, const char* contents);
  bool CopyWrittenPages();
  bool IsIgnored(const char* place) const;
  bool Update(Copy& copy) const;
  std::span<const char> ThreadLocals() const;
  bool PollThreadLocals();

  void* const handle_;
  std::vector<Copy> copies_;
  size_t copied_bytes_ = 0;
  std::vector<Pages> pages_;
  int64_t faults_ = 0;       // Of the process, when the page map was last read.
  bool is_partial_ = false;  // Some variables could change unseen.
  HeapWatch heap_;
  std::vector<LazyVariable> uninitialised_;
  std::vector<char> thread_locals_;             // The main thread's.
  std::vector<std::span<const char>> ignored_;  // Variables that are not the user's.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_VARIABLE_WATCH_H_
