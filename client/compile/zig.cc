#include "client/compile/zig.h"

#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/compile/toolchain.h"

namespace farcall::compile {

std::optional<std::string> FindZig() {
  // The extension is in site-packages/farcall, and the CLI in its bin.
  const std::filesystem::path above = OwnFolder().parent_path();
  for (const std::filesystem::path& packages : {above, above.parent_path()}) {
    const std::filesystem::path zig = packages / "ziglang/zig";
    if (access(zig.c_str(), X_OK) == 0) return zig;
  }
  // The second is what the ziglang package calls it.
  for (const char* name : {"zig", "python-zig"}) {
    if (FindProgram(name)) return name;
  }
  return std::nullopt;
}

bool IsPlainZig(const Command& command) {
  if (command.empty() || std::filesystem::path(command[0]).filename() != "zig") return false;
  return command.size() == 1 ||
         (command.size() == 2 && (command[1] == "cc" || command[1] == "c++"));
}

std::string ZigTarget(const ServerInfo& server) {
  const std::vector<std::string> words = absl::StrSplit(server.libc, absl::ByAnyChar(" ."));
  unsigned minor = 0;
  const bool is_glibc = words.size() >= 3 && words[0] == "glibc" && words[1] == "2" &&
                        absl::SimpleAtoi(words[2], &minor);
  return is_glibc ? Cat(server.triple, ".2.", minor) : server.triple;
}

std::string ZigCpuFlag(const std::vector<std::string>& features) {
  // Where LLVM's name is not GCC's.
  constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
      {"fp16", "fullfp16"}, {"vfpv4", "vfp4"}, {"idiv", "hwdiv+hwdiv_arm"}};
  std::string flag = "-mcpu=baseline";
  for (const std::string& feature : features) {
    std::string name = absl::StrReplaceAll(feature, {{".", "_"}, {"-", "_"}});
    for (const auto& [in_gcc, in_llvm] : kRenamed) {
      if (feature == in_gcc) name = in_llvm;
    }
    flag += "+" + name;
  }
  return flag;
}

Command ZigTuningFlags(const std::string& model) {
  return {"-Xclang", "-tune-cpu", "-Xclang", model};
}

Command ZigPlainFlags(const Command& flags) {
  std::string level;
  for (const std::string& flag : flags) {
    if (flag.starts_with("-O")) level = flag;
  }
  Command plain = {"-UNDEBUG", "-Wno-date-time", "-fno-sanitize=undefined", "-fno-stack-protector"};
  if (level != "-O0") plain.emplace_back("-fomit-frame-pointer");
  // It would make each of these -O2.
  if (level == "-Ofast") return plain + Command{"-ffast-math", "-Xclang", "-O3"};
  return level == "-O1" || level == "-O3" ? plain + Command{"-Xclang", level} : plain;
}

}  // namespace farcall::compile
