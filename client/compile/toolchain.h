// Finds a compiler for a server's machine, and the flags that aim it at that machine.
#ifndef FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_
#define FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_

#include <string>
#include <vector>

#include "client/compile/compile.h"

namespace farcall::compile {

// What a build needs of a compiler driver.
enum class Driver {
  kC,
  kCxx,
  kCxxOrC,  // For objects, whose language is unknown.
};

struct Toolchain {
  Command driver;        // The program, with its target and sysroot.
  std::string identity;  // Changes when the compiler does.
  bool is_clang = false;
};

absl::StatusOr<Toolchain> FindToolchain(Driver driver, const ServerInfo& server,
                                        const Options& options);

// Flags that use the server's CPU features and tune for its model, as far as the compiler knows
// them.
Command CpuFlags(const Toolchain& toolchain, const ServerInfo& server);

// The words of `first`, and then those of `second`.
Command operator+(Command first, const Command& second);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_
