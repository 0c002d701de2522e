// Leaves the cause of a crash, and a backtrace, where the gateway can read them.
#ifndef FARCALL_SERVER_WORKER_CRASH_REPORT_H_
#define FARCALL_SERVER_WORKER_CRASH_REPORT_H_

#include <span>

namespace farcall::server {

// Call it once, on the main thread. On a fatal signal, `page` gets one line of detail, which may be
// empty, and then a line for each frame; the process still dies of that signal.
void WriteCrashReportsTo(std::span<char> page, const char* program);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_CRASH_REPORT_H_
