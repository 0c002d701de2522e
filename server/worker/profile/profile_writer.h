// Turns a log of samples into the message that the client gets.
#ifndef FARCALL_SERVER_WORKER_PROFILE_PROFILE_WRITER_H_
#define FARCALL_SERVER_WORKER_PROFILE_PROFILE_WRITER_H_

#include <cstdint>

#include "farcall/v1/profile.pb.h"
#include "server/worker/profile/code_map.h"
#include "server/worker/profile/sample_log.h"

namespace farcall::server {

// Writes the stacks, and the libraries, functions and code that they name, in less than 1 MiB. The
// frames of Farcall's own that led to the function are left out. The samples of the threads that
// came later share `late_cpu_ns` equally. Only the worker's main thread may call it.
void WriteStacks(const SampleLog& log, const CodeMap& code, uint64_t late_cpu_ns,
                 v1::CodeProfile& out);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_PROFILE_WRITER_H_
