// The libraries that the worker has loaded, as a signal handler can look them up.
#ifndef FARCALL_SERVER_WORKER_PROFILE_CODE_MAP_H_
#define FARCALL_SERVER_WORKER_PROFILE_CODE_MAP_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/worker/profile/unwind_table.h"

namespace farcall::server {

// One library's executable segment.
struct CodeSegment {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t base = 0;  // What the addresses in the library's file are relative to.
  bool is_readable = false;
  bool is_own = false;  // It is the worker's, a plug-in's or libffi's.
  std::string path;     // Empty for the worker itself.
  std::string build_id;
  UnwindTable unwind_table;
};

// It keeps the libraries loaded for as long as it lives, and does not see those that come later. It
// never changes, and any thread or signal handler may call Find.
class CodeMap {
 public:
  CodeMap();

  // Null if no library has code there.
  const CodeSegment* Find(uintptr_t address) const;

 private:
  std::vector<CodeSegment> segments_;  // In order.
  std::vector<std::shared_ptr<void>> handles_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_CODE_MAP_H_
