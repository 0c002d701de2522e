// All that the profiler knows of each CPU: its registers, by their numbers in DWARF. A signal
// handler may call everything here.
#ifndef FARCALL_SERVER_WORKER_PROFILE_REGISTERS_H_
#define FARCALL_SERVER_WORKER_PROFILE_REGISTERS_H_

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace farcall::server {

// The integer registers of one frame.
struct Registers {
  static constexpr size_t kCount = 32;

  std::array<uintptr_t, kCount> values = {};
  uintptr_t pc = 0;
};

#if defined(__x86_64__)

inline constexpr size_t kStackPointer = 7;

inline Registers RegistersOf(const mcontext_t& machine) {
  constexpr int kOrder[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                            REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                            REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Registers registers = {.pc = static_cast<uintptr_t>(machine.gregs[REG_RIP])};
  for (size_t i = 0; i < std::size(kOrder); ++i) registers.values[i] = machine.gregs[kOrder[i]];
  return registers;
}

#elif defined(__aarch64__)

inline constexpr size_t kStackPointer = 31;

inline Registers RegistersOf(const mcontext_t& machine) {
  Registers registers = {.pc = machine.pc};
  std::copy_n(machine.regs, kStackPointer, registers.values.begin());
  registers.values[kStackPointer] = machine.sp;
  return registers;
}

#elif defined(__riscv)

inline constexpr size_t kStackPointer = 2;

// The place of x0, which is always zero, holds the program counter.
inline Registers RegistersOf(const mcontext_t& machine) {
  Registers registers = {.pc = machine.__gregs[0]};
  std::copy_n(machine.__gregs + 1, Registers::kCount - 1, registers.values.begin() + 1);
  return registers;
}

#elif defined(__arm__)

inline constexpr size_t kStackPointer = 13;

// Its libraries have no DWARF unwind tables, so a sample has no callers and needs nothing more.
inline Registers RegistersOf(const mcontext_t& machine) { return {.pc = machine.arm_pc}; }

#else
#error "Add this CPU's registers."
#endif

// Takes off the bits that are no part of a return address or a symbol's value.
inline uintptr_t CodeAddress(uintptr_t pointer) {
#if defined(__aarch64__)
  // XPACLRI removes a pointer's signature. A CPU that signs nothing ignores it.
  asm("mov x30, %0\n hint #7\n mov %0, x30" : "+r"(pointer) : : "x30");
#elif defined(__arm__)
  pointer &= ~uintptr_t{1};  // It marks Thumb code.
#endif
  return pointer;
}

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_REGISTERS_H_
