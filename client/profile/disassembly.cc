#include "client/profile/disassembly.h"

#include <gelf.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/posix/file.h"
#include "common/posix/process.h"

namespace farcall::profile {
namespace {

template <typename T>
std::string_view BytesOfStruct(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// An ELF file whose one section is the code, since LLVM's objdump reads no raw bytes.
template <typename Header, typename Section>
std::string WrapInElf(const MachineCode& code, uint16_t machine, uint32_t flags) {
  constexpr char kNames[] = "\0.text\0.shstrtab";
  Section sections[3] = {};
  Section& names = sections[2];
  names.sh_name = sizeof("\0.text");
  names.sh_type = SHT_STRTAB;
  names.sh_offset = sizeof(Header) + sizeof(sections);
  names.sh_size = sizeof(kNames);
  Section& text = sections[1];
  text.sh_name = 1;
  text.sh_type = SHT_PROGBITS;
  text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
  text.sh_addr = code.address;
  text.sh_offset = names.sh_offset + names.sh_size;
  text.sh_size = code.bytes.size();
  Header header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3,
                    sizeof(Header) == sizeof(Elf64_Ehdr) ? ELFCLASS64 : ELFCLASS32, ELFDATA2LSB,
                    EV_CURRENT}};
  header.e_type = ET_EXEC;
  header.e_machine = machine;
  header.e_version = EV_CURRENT;
  header.e_flags = flags;
  header.e_shoff = header.e_ehsize = sizeof(Header);
  header.e_shentsize = sizeof(Section);
  header.e_shnum = 3;
  header.e_shstrndx = 2;
  return Cat(BytesOfStruct(header), BytesOfStruct(sections), BytesOfStruct(kNames), code.bytes);
}

struct Target {
  std::string file;
  std::vector<std::vector<std::string>> programs;  // Those that may read it, the best first.
};

// Only a name from this table ever becomes a command, and never the server's own triple.
std::optional<Target> TargetOf(const MachineCode& code) {
  const auto wide = [&](uint16_t machine, uint32_t flags, const char* gnu, const char* features) {
    return Target{WrapInElf<Elf64_Ehdr, Elf64_Shdr>(code, machine, flags),
                  {{gnu}, {"llvm-objdump", features}, {"objdump"}}};
  };
  if (code.triple.starts_with("x86_64")) {
    return wide(EM_X86_64, 0, "x86_64-linux-gnu-objdump", "--x86-asm-syntax=att");
  }
  if (code.triple.starts_with("aarch64")) {
    return wide(EM_AARCH64, 0, "aarch64-linux-gnu-objdump", "--mattr=+v8.6a,+fullfp16,+sve2");
  }
  if (code.triple.starts_with("riscv64")) {
    return wide(EM_RISCV, EF_RISCV_RVC, "riscv64-linux-gnu-objdump", "--mattr=+m,+a,+f,+d,+c,+v");
  }
  if (!code.triple.starts_with("arm")) return std::nullopt;
  const char* gnu_mode = code.is_thumb ? "-Mforce-thumb" : "-Mno-force-thumb";
  return Target{WrapInElf<Elf32_Ehdr, Elf32_Shdr>(code, EM_ARM, EF_ARM_EABI_VER5),
                {{"arm-linux-gnueabihf-objdump", gnu_mode},
                 {"llvm-objdump", code.is_thumb ? "--triple=thumbv7a" : "--triple=armv7a"},
                 {"objdump", gnu_mode}}};
}

std::optional<uint64_t> ParseHex(absl::string_view text) {
  absl::ConsumePrefix(&text, "0x");
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// The four instruction sets name their branches alike enough for one rule.
Instruction::Flow FlowOf(std::string_view mnemonic, bool has_target) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, mnemonic) != 0;
  };
  if (is_among({"call", "callq", "bl", "blx", "jal"})) return Instruction::Flow::kCalls;
  if (is_among({"jmp", "jmpq", "ret", "retq", "b", "b.n", "b.w", "br", "bx", "j", "jr"})) {
    return Instruction::Flow::kJumps;
  }
  const bool is_branch =
      std::ranges::any_of(std::initializer_list<std::string_view>{"j", "b", "cb", "tb", "loop"},
                          [&](std::string_view prefix) { return mnemonic.starts_with(prefix); });
  return is_branch && has_target ? Instruction::Flow::kMayJump : Instruction::Flow::kGoesOn;
}

// From "  1139:\tjne    0x1120 <.text+0x20>  # comment". Other lines give null.
std::optional<Instruction> ParseInstruction(absl::string_view line) {
  for (const char* comment : {" <", "# ", "//", "@ ", "; "}) {
    line = line.substr(0, line.find(comment));
  }
  std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (words.size() < 2 || !absl::ConsumeSuffix(&words[0], ":")) return std::nullopt;
  const std::optional<uint64_t> address = ParseHex(words[0]);
  if (!address) return std::nullopt;
  // With no symbols in the file, both programs write a target with its "0x".
  const absl::string_view last = words.back().substr(words.back().rfind(',') + 1);
  const auto target = absl::StartsWith(last, "0x") ? ParseHex(last) : std::nullopt;
  const Instruction::Flow flow = FlowOf(Cat(words[1]), target.has_value());
  return Instruction{*address, absl::StrJoin(words.begin() + 1, words.end(), " "), flow,
                     flow == Instruction::Flow::kGoesOn ? std::nullopt : target};
}

}  // namespace

absl::StatusOr<std::vector<Instruction>> Disassemble(const MachineCode& code) {
  std::optional<Target> target = TargetOf(code);
  if (!target) return Failure(ErrorKind::kUnsupported, "this client does not know ", code.triple);
  FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  const std::filesystem::path file = folder.path() / "code";
  FARCALL_RETURN_IF_ERROR(WriteFile(file, target->file));
  for (std::vector<std::string>& command : target->programs) {
    command.insert(command.end(), {"-d", "--no-show-raw-insn", file.string()});
    const absl::StatusOr<Finished> finished = RunCommand(command);
    if (!finished.ok() || !finished->exit.ok()) continue;
    std::vector<Instruction> instructions;
    for (const absl::string_view line : absl::StrSplit(finished->output, '\n')) {
      if (auto parsed = ParseInstruction(line)) instructions.push_back(*std::move(parsed));
    }
    if (!instructions.empty()) return instructions;
  }
  return Failure(ErrorKind::kNotFound, "this machine has neither ", target->programs[0][0],
                 " nor llvm-objdump; install binutils for the target, or llvm");
}

}  // namespace farcall::profile
