// What DWARF says of one instruction: its function and line, and those that it is inlined in.
#ifndef FARCALL_CLIENT_PROTOTYPES_SOURCE_FRAMES_H_
#define FARCALL_CLIENT_PROTOTYPES_SOURCE_FRAMES_H_

#include <elfutils/libdw.h>

#include <optional>
#include <string>
#include <vector>

namespace farcall::prototypes {

struct SourceFrame {
  std::string symbol;  // Mangled, if the information has that. It may be empty.
  std::string file;    // With the folder that it was compiled in.
  int line = 0;
  std::string name;  // As it was declared, without its scope.
  // Of a call operator: its class's name, or for a lambda, the line where that was written.
  std::string functor;
  int lambda_line = 0;
};

// The innermost first. `function` is the one that holds `address`, if `unit` has an entry for it.
// A function that only wraps an intrinsic is left out.
std::vector<SourceFrame> ReadSourceFrames(Dwarf_Die unit, std::optional<Dwarf_Die> function,
                                          uint64_t address);

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_SOURCE_FRAMES_H_
