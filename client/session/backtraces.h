// Adds source lines to the backtrace of a crash. The device needs no debugger for that.
#ifndef FARCALL_CLIENT_SESSION_BACKTRACES_H_
#define FARCALL_CLIENT_SESSION_BACKTRACES_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "client/session/declarations.h"

namespace farcall::client {

// A Connection owns it, and any thread may call it.
class Backtraces {
 public:
  // The library is known for as long as something else keeps it alive.
  void AddLibrary(const std::shared_ptr<const SourceLines>& library);
  // Those that are alive.
  std::vector<std::shared_ptr<const SourceLines>> Libraries();

  // Turns each "  at f (conv.c+0x1139)" into "  at f (conv.c+0x1139) conv.c:12".
  std::string WithSourceLines(const std::string& message);

 private:
  absl::Mutex mutex_;
  std::vector<std::weak_ptr<const SourceLines>> libraries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_BACKTRACES_H_
