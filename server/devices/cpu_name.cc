#include "server/devices/cpu_name.h"

#include <sys/utsname.h>

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

// A core that is not one of Arm's own well-known designs is named by its numbers.
std::string NameOfArmCore(const std::string& implementer, const std::string& part) {
  constexpr std::pair<const char*, const char*> kArmParts[] = {
      {"0xc05", "Cortex-A5"},    {"0xc07", "Cortex-A7"},   {"0xc08", "Cortex-A8"},
      {"0xc09", "Cortex-A9"},    {"0xc0e", "Cortex-A17"},  {"0xc0f", "Cortex-A15"},
      {"0xd03", "Cortex-A53"},   {"0xd04", "Cortex-A35"},  {"0xd05", "Cortex-A55"},
      {"0xd07", "Cortex-A57"},   {"0xd08", "Cortex-A72"},  {"0xd09", "Cortex-A73"},
      {"0xd0a", "Cortex-A75"},   {"0xd0b", "Cortex-A76"},  {"0xd0c", "Neoverse-N1"},
      {"0xd0d", "Cortex-A77"},   {"0xd40", "Neoverse-V1"}, {"0xd41", "Cortex-A78"},
      {"0xd42", "Cortex-A78AE"}, {"0xd44", "Cortex-X1"},   {"0xd46", "Cortex-A510"},
      {"0xd47", "Cortex-A710"},  {"0xd48", "Cortex-X2"},   {"0xd49", "Neoverse-N2"},
      {"0xd4d", "Cortex-A715"},  {"0xd4e", "Cortex-X3"},   {"0xd4f", "Neoverse-V2"},
      {"0xd80", "Cortex-A520"},  {"0xd81", "Cortex-A720"}, {"0xd82", "Cortex-X4"}};
  for (const auto& [number, name] : kArmParts) {
    if (implementer == "0x41" && part == number) return name;
  }
  return Cat("core ", implementer, "/", part);
}

// The device tree lists "MAKER,MODEL" for the board first, and for its chip last. Servers have no
// device tree, and containers usually hide it.
std::string NameOfChip() {
  const std::string names = ReadFile("/sys/firmware/devicetree/base/compatible").value_or("");
  const std::vector<std::string> all = absl::StrSplit(names, '\0', absl::SkipEmpty());
  return all.empty() ? "" : absl::StrReplaceAll(all.back(), {{",", " "}});
}

}  // namespace

std::string CpuName() {
  std::string model;
  std::string implementer;
  std::map<std::string, int> cores;
  const std::string cpuinfo = ReadFile("/proc/cpuinfo").value_or("");
  for (const absl::string_view line : absl::StrSplit(cpuinfo, '\n')) {
    std::pair<std::string, std::string> field = absl::StrSplit(line, absl::MaxSplits(':', 1));
    auto& [key, value] = field;
    absl::StripAsciiWhitespace(&key);
    absl::StripAsciiWhitespace(&value);
    if (key == "model name" && model.empty()) model = value;
    if (key == "CPU implementer") implementer = value;
    if (key == "CPU part") ++cores[NameOfArmCore(implementer, value)];
    if (key == "uarch") ++cores[value];  // RISC-V.
  }
  // Where an Arm kernel does give a model, it is only "ARMv8 Processor".
  if (cores.empty() && !model.empty()) return model;
  utsname system = {};
  uname(&system);
  const std::string chip = NameOfChip();
  if (cores.empty()) return chip.empty() ? system.machine : chip;
  const std::string counted = absl::StrJoin(cores, ", ", [](std::string* out, const auto& kind) {
    *out += Cat(kind.second, "x ", kind.first);
  });
  return chip.empty() ? counted : Cat(chip, " (", counted, ")");
}

}  // namespace farcall::server
