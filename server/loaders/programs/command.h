// What starts a program, worked out from the map `how` that a client sends.
#ifndef FARCALL_SERVER_LOADERS_PROGRAMS_COMMAND_H_
#define FARCALL_SERVER_LOADERS_PROGRAMS_COMMAND_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/posix/process.h"
#include "farcall/containers.h"
#include "server/loaders/programs/tree.h"

namespace farcall::server::programs {

// A plain value. Only the worker's main thread may start it. Failure is thrown.
struct Command {
  Command(const Tree& tree, const Map& how);

  // `descriptors` are as in Process::Options.
  Process Start(std::map<int, int> descriptors) const;

  std::string name;  // For messages.
  std::string path;  // From `folder`.
  std::vector<std::string> words;
  std::vector<std::string> environment;
  std::filesystem::path folder;
  // Where crash_handler.c writes its backtrace, if `how` asks for one.
  std::filesystem::path crash_report;
};

}  // namespace farcall::server::programs

#endif  // FARCALL_SERVER_LOADERS_PROGRAMS_COMMAND_H_
