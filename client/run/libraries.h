// Finds the shared libraries that must go to the device with a program.
#ifndef FARCALL_CLIENT_RUN_LIBRARIES_H_
#define FARCALL_CLIENT_RUN_LIBRARIES_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "farcall/session.h"

namespace farcall::run {

// The libraries that an ELF file itself names. Any other file needs none.
std::vector<std::string> NeededBy(const std::filesystem::path& file);

// Gives the file for each name. Those that the program's own search path or LD_LIBRARY_PATH leads
// to always go, and those of the system only if the device lacks them. It throws if the program is
// for another CPU, or needs a library that neither machine has.
std::map<std::string, std::filesystem::path> FindLibraries(Session& session, const Module& programs,
                                                           const std::filesystem::path& program,
                                                           const std::filesystem::path& sysroot);

}  // namespace farcall::run

#endif  // FARCALL_CLIENT_RUN_LIBRARIES_H_
