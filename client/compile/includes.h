// Puts a source's headers in place of its #include lines, for a compiler on another machine.
//
// It evaluates no conditions, since those depend on that compiler's own macros. So every header
// that can be found is put in, between the conditions that stood around it, and one that cannot is
// left for the compiler to skip or to miss. #line keeps the compiler's messages true.
#ifndef FARCALL_CLIENT_COMPILE_INCLUDES_H_
#define FARCALL_CLIENT_COMPILE_INCLUDES_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/value/status.h"

namespace farcall::compile {

struct IncludeSearch {
  std::vector<std::filesystem::path> folders;  // Of -I.
  std::vector<std::filesystem::path> first;    // The files of -include.
  std::map<std::string, std::string> macros;   // Of -D, for `#include NAME`.
};

struct ExpandedSource {
  std::string text;
  std::vector<std::filesystem::path> headers;
};

// Any thread may call it.
absl::StatusOr<ExpandedSource> ExpandIncludes(const std::filesystem::path& source,
                                              const IncludeSearch& search);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_INCLUDES_H_
