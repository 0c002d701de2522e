// Runs a program to its end, with no input and no output, for a benchmark.
//
// Only the worker's main thread may call these. Each throws unless the program exits with 0.
#ifndef FARCALL_SERVER_LOADERS_PROGRAMS_TIMING_H_
#define FARCALL_SERVER_LOADERS_PROGRAMS_TIMING_H_

#include <cstdint>

#include "server/loaders/programs/command.h"

namespace farcall::server::programs {

void RunQuietly(const Command& command);

// Gives the most bytes that one of its processes had resident. An error quotes its stderr.
uint64_t MeasurePeakMemory(const Command& command);

}  // namespace farcall::server::programs

#endif  // FARCALL_SERVER_LOADERS_PROGRAMS_TIMING_H_
