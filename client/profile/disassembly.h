// Disassembles a device's machine code with the objdump of its toolchain, which knows every
// instruction that its compiler does. Any thread may call it.
#ifndef FARCALL_CLIENT_PROFILE_DISASSEMBLY_H_
#define FARCALL_CLIENT_PROFILE_DISASSEMBLY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/value/status.h"

namespace farcall::profile {

struct MachineCode {
  std::string triple;
  uint64_t address = 0;
  std::string_view bytes;
  bool is_thumb = false;  // It matters only for 32-bit Arm.
};

struct Instruction {
  enum class Flow { kGoesOn, kCalls, kMayJump, kJumps };

  uint64_t address = 0;
  std::string text;
  Flow flow = Flow::kGoesOn;
  std::optional<uint64_t> target;  // Of a call or a jump, if the instruction holds it.
};

// The error says what to install.
absl::StatusOr<std::vector<Instruction>> Disassemble(const MachineCode& code);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_DISASSEMBLY_H_
