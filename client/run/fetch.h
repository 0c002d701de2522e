// Brings a program's files back from the device.
#ifndef FARCALL_CLIENT_RUN_FETCH_H_
#define FARCALL_CLIENT_RUN_FETCH_H_

#include <filesystem>

#include "client/run/staged_program.h"

namespace farcall::run {

// Writes the file, or the folder's files, to `path`. Each file is replaced whole, and others stay.
// Whatever the server says, nothing is written outside `path`. It gives false if the device has
// nothing there, and throws any other failure. A folder comes without the program itself.
bool Fetch(Session& session, const StagedProgram& staged, const std::filesystem::path& path);

// Where an entry that the server names is to go, or a failure if that would be outside `top`.
std::filesystem::path DestinationOf(const std::filesystem::path& top,
                                    const std::filesystem::path& relative);

}  // namespace farcall::run

#endif  // FARCALL_CLIENT_RUN_FETCH_H_
