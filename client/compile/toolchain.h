// Finds a compiler for a server's machine, and the flags that aim it at that machine.
#ifndef FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_
#define FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_

#include <filesystem>
#include <optional>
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
  std::string name;      // With its version, for people: "cc (Debian 12.2.0-14) 12.2.0".
  bool is_clang = false;
  bool is_zig = false;  // Zig's cc is a clang too.
};

absl::StatusOr<Toolchain> FindToolchain(Driver driver, const ServerInfo& server,
                                        const Options& options);

// Flags that use the server's CPU features and tune for its model, as far as the compiler knows
// them.
Command CpuFlags(const Toolchain& toolchain, const ServerInfo& server);

// Where PATH has the program, or `name` itself if that is a path to one.
std::optional<std::filesystem::path> FindProgram(const std::string& name);

// The words of `first`, and then those of `second`.
Command operator+(Command first, const Command& second);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_TOOLCHAIN_H_
