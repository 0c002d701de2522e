// Sections 6.4 and 2.5 of DWARF 5 specify the two small languages that are interpreted here.
#include "server/worker/profile/unwinder.h"

#include "absl/debugging/internal/address_is_readable.h"

namespace farcall::server {
namespace {

// DW_CFA_*. The first three have an operand in their low six bits.
enum class CfaOp : uint8_t {
  kAdvance = 0x40,
  kOffset = 0x80,
  kRestore = 0xc0,
  kNop = 0x00,
  kAdvance1 = 0x02,
  kAdvance2 = 0x03,
  kAdvance4 = 0x04,
  kOffsetExtended = 0x05,
  kRestoreExtended = 0x06,
  kUndefined = 0x07,
  kSameValue = 0x08,
  kRegister = 0x09,
  kRememberState = 0x0a,
  kRestoreState = 0x0b,
  kDefCfa = 0x0c,
  kDefCfaRegister = 0x0d,
  kDefCfaOffset = 0x0e,
  kDefCfaExpression = 0x0f,
  kExpression = 0x10,
  kOffsetExtendedSigned = 0x11,
  kNegateReturnState = 0x2d,
  kArgumentsSize = 0x2e,
};

// DW_OP_*: those that compilers use for a realigned stack, and linkers for the PLT.
enum class ExpressionOp : uint8_t {
  kDeref = 0x06,
  kAnd = 0x1a,
  kPlus = 0x22,
  kPlusConstant = 0x23,
  kShiftLeft = 0x24,
  kAtLeast = 0x2a,
  kFirstLiteral = 0x30,
  kFirstRegister = 0x70,
};

// Where the caller's value of a register is. The CFA is the caller's stack pointer.
struct RegisterRule {
  enum class Kind : uint8_t { kSame, kUndefined, kAtCfaOffset, kInRegister, kAtExpression };

  Kind kind = Kind::kSame;
  int32_t number = 0;  // The offset, the register, or the expression's size.
  const uint8_t* expression = nullptr;
};

struct FrameRules {
  uint64_t cfa_register = 0;
  uint64_t cfa_offset = 0;
  std::span<const uint8_t> cfa_expression;  // If there is one, it takes their place.
  std::array<RegisterRule, Registers::kCount> registers;
};

// Runs a function's program as far as one address.
class RuleFinder {
 public:
  RuleFinder(const UnwindEntry& entry, uintptr_t pc) : entry_(entry), pc_(pc), at_(entry.begin) {}

  // Null if the program is damaged, or uses what compilers do not write.
  const FrameRules* Find() {
    if (!Run(entry_.common_program)) return nullptr;
    initial_ = now_;
    return Run(entry_.program) ? &now_ : nullptr;
  }

 private:
  using enum RegisterRule::Kind;

  bool Run(DwarfReader program) {
    while (!program.empty() && at_ <= pc_) {
      const auto byte = program.Fixed<uint8_t>();
      const auto op = static_cast<CfaOp>(byte < 0x40 ? byte : byte & 0xc0);
      if (!MoveOrSetCfa(op, byte & 0x3f, program) && !SetRegister(op, byte & 0x3f, program)) {
        return false;
      }
    }
    return program.ok();
  }

  bool MoveOrSetCfa(CfaOp op, uint8_t low_bits, DwarfReader& program) {
    const auto advance = [this](uint64_t steps) {
      at_ += steps * entry_.code_scale;
      return true;
    };
    switch (op) {
      case CfaOp::kAdvance:
        return advance(low_bits);
      case CfaOp::kAdvance1:
        return advance(program.Fixed<uint8_t>());
      case CfaOp::kAdvance2:
        return advance(program.Fixed<uint16_t>());
      case CfaOp::kAdvance4:
        return advance(program.Fixed<uint32_t>());
      case CfaOp::kDefCfa:
      case CfaOp::kDefCfaRegister:
        now_.cfa_expression = {};
        now_.cfa_register = program.Unsigned();
        if (op == CfaOp::kDefCfa) now_.cfa_offset = program.Unsigned();
        return true;
      case CfaOp::kDefCfaOffset:
        now_.cfa_offset = program.Unsigned();
        return true;
      case CfaOp::kDefCfaExpression:
        now_.cfa_expression = program.Take(program.Unsigned());
        return true;
      case CfaOp::kRememberState:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = now_;
        return true;
      case CfaOp::kRestoreState:
        if (depth_ == 0) return false;
        now_ = remembered_[--depth_];
        return true;
      case CfaOp::kArgumentsSize:
        program.Unsigned();
        return true;
      default:
        return op == CfaOp::kNop || op == CfaOp::kNegateReturnState;
    }
  }

  bool SetRegister(CfaOp op, uint8_t low_bits, DwarfReader& program) {
    const uint64_t index = op >= CfaOp::kAdvance ? low_bits : program.Unsigned();
    const auto at_offset = [this](uint64_t steps) {
      return RegisterRule{kAtCfaOffset, static_cast<int32_t>(steps * entry_.data_scale)};
    };
    RegisterRule rule;
    if (op == CfaOp::kOffset || op == CfaOp::kOffsetExtended) {
      rule = at_offset(program.Unsigned());
    } else if (op == CfaOp::kOffsetExtendedSigned) {
      rule = at_offset(program.Signed());
    } else if (op == CfaOp::kRestore || op == CfaOp::kRestoreExtended) {
      rule = initial_.registers[index % Registers::kCount];
    } else if (op == CfaOp::kUndefined) {
      rule = {kUndefined};
    } else if (op == CfaOp::kRegister) {
      rule = {kInRegister, static_cast<int32_t>(program.Unsigned() % Registers::kCount)};
    } else if (op == CfaOp::kExpression) {
      const std::span<const uint8_t> bytes = program.Take(program.Unsigned());
      rule = {kAtExpression, static_cast<int32_t>(bytes.size()), bytes.data()};
    } else if (op != CfaOp::kSameValue) {
      return false;
    }
    // The others are floating-point registers, on which no frame's place depends.
    if (index < Registers::kCount) now_.registers[index] = rule;
    return true;
  }

  const UnwindEntry& entry_;
  const uintptr_t pc_;
  uintptr_t at_;
  FrameRules now_;
  FrameRules initial_;
  std::array<FrameRules, 2> remembered_;
  size_t depth_ = 0;
};

// Goes from one frame's registers to its caller's.
class FrameStepper {
 public:
  // False if the caller cannot be found. The thread's first frame has the return address 0.
  bool Step(const UnwindEntry& entry, uintptr_t pc, Registers& registers) {
    RuleFinder finder(entry, pc);
    const FrameRules* rules = finder.Find();
    if (rules == nullptr || rules->cfa_register >= Registers::kCount ||
        entry.return_register >= Registers::kCount) {
      return false;
    }
    const Registers own = registers;
    const uintptr_t cfa = rules->cfa_expression.empty()
                              ? own.values[rules->cfa_register] + rules->cfa_offset
                              : Evaluate(rules->cfa_expression, own, 0);
    registers.values[kStackPointer] = cfa;
    for (size_t i = 0; i < Registers::kCount; ++i) {
      const RegisterRule& rule = rules->registers[i];
      if (rule.kind == RegisterRule::Kind::kSame) continue;
      // In an epilogue, a rule may go on naming a slot through a register that has been restored.
      const bool could_read = is_ok_;
      registers.values[i] = Recover(rule, own, cfa);
      if (i != entry.return_register && !is_ok_) {
        registers.values[i] = own.values[i];
        is_ok_ = could_read;
      }
    }
    registers.pc = CodeAddress(registers.values[entry.return_register]);
    return is_ok_ && cfa >= own.values[kStackPointer];
  }

 private:
  // No CPU has smaller pages.
  static constexpr uintptr_t kPageBytes = 4096;

  uintptr_t Recover(const RegisterRule& rule, const Registers& own, uintptr_t cfa) {
    switch (rule.kind) {
      case RegisterRule::Kind::kAtCfaOffset:
        return Read(cfa + rule.number);
      case RegisterRule::Kind::kInRegister:
        return own.values[rule.number];
      case RegisterRule::Kind::kAtExpression:
        return Read(Evaluate({rule.expression, static_cast<size_t>(rule.number)}, own, cfa));
      default:
        return 0;
    }
  }

  __attribute__((no_sanitize("address", "thread"))) uintptr_t Read(uintptr_t address) {
    const auto* word = reinterpret_cast<const uintptr_t*>(address);
    if (address % sizeof(uintptr_t) != 0 || (address / kPageBytes != readable_page_ &&
                                             !absl::debugging_internal::AddressIsReadable(word))) {
      is_ok_ = false;
      return 0;
    }
    readable_page_ = address / kPageBytes;
    return *word;
  }

  uintptr_t Evaluate(std::span<const uint8_t> expression, const Registers& own, uintptr_t first) {
    std::array<uintptr_t, 8> stack = {first};
    size_t top = 0;
    for (DwarfReader program(expression); !program.empty() && is_ok_;) {
      const auto byte = program.Fixed<uint8_t>();
      const auto op = static_cast<ExpressionOp>(byte);
      const unsigned literal = byte - static_cast<unsigned>(ExpressionOp::kFirstLiteral);
      const unsigned index = byte - static_cast<unsigned>(ExpressionOp::kFirstRegister);
      if ((literal < 32 || index < Registers::kCount) && top + 1 < stack.size()) {
        stack[++top] = literal < 32 ? literal : own.values[index] + program.Signed();
      } else if (op == ExpressionOp::kDeref) {
        stack[top] = Read(stack[top]);
      } else if (op == ExpressionOp::kPlusConstant) {
        stack[top] += program.Unsigned();
      } else if (top > 0) {
        --top;
        stack[top] = Combine(op, stack[top], stack[top + 1]);
      } else {
        is_ok_ = false;
      }
    }
    return stack[top];
  }

  uintptr_t Combine(ExpressionOp op, uintptr_t a, uintptr_t b) {
    if (op == ExpressionOp::kAnd) return a & b;
    if (op == ExpressionOp::kPlus) return a + b;
    if (op == ExpressionOp::kAtLeast) return a >= b ? 1 : 0;
    if (op == ExpressionOp::kShiftLeft && b < 32) return a << b;
    is_ok_ = false;
    return 0;
  }

  bool is_ok_ = true;
  uintptr_t readable_page_ = UINTPTR_MAX;
};

}  // namespace

Unwound Unwind(const CodeMap& code, Registers registers, uintptr_t outermost, CallSite known_entry,
               std::span<uintptr_t> addresses) {
  FrameStepper stepper;
  size_t depth = 0;
  CallSite first_own;
  for (uintptr_t pc = registers.pc; depth < addresses.size(); pc = registers.pc - 1) {
    const CodeSegment* segment = code.Find(pc);
    // What a wrong table gives for a return address is seldom in any library.
    if (segment == nullptr && depth > 0) break;
    addresses[depth++] = pc;
    const uintptr_t inner = registers.values[kStackPointer];
    if (segment == nullptr || !segment->is_own) {
      first_own = {};
    } else if (depth > 1) {
      if (first_own.pc == 0) first_own = {pc, inner};
      if (known_entry == CallSite{pc, inner}) return {depth, true, first_own};
    }
    const auto entry = segment != nullptr ? segment->unwind_table.Find(pc) : std::nullopt;
    if (!entry || !stepper.Step(*entry, pc, registers)) break;
    const bool is_outermost = inner <= outermost && outermost < registers.values[kStackPointer];
    if (registers.pc == 0 || is_outermost) return {depth, true, first_own};
  }
  return {depth, false, {}};
}

}  // namespace farcall::server
