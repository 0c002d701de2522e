// Takes prototypes from headers. Farcall parses no C: the compiler describes them, as DWARF.
#ifndef FARCALL_CLIENT_PROTOTYPES_HEADERS_H_
#define FARCALL_CLIENT_PROTOTYPES_HEADERS_H_

#include <filesystem>
#include <vector>

#include "client/compile/compile.h"
#include "client/prototypes/cxx_name.h"

namespace farcall::prototypes {

// Gives a prototype to each of the functions that has none, if the headers declare it, and the
// symbol that a program would call for it. A header
// that does not compile is thrown as kBadModule.
void ReadFromHeaders(const std::vector<std::filesystem::path>& headers, const ServerInfo& server,
                     compile::Options options, std::vector<Function>& functions);

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_HEADERS_H_
