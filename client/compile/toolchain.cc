#include "client/compile/toolchain.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/compile/object_cache.h"
#include "client/compile/zig.h"
#include "common/posix/process.h"
#include "common/wire/sha256.h"

namespace farcall::compile {
namespace {

namespace fs = std::filesystem;

// A server's words become part of a program's name or of a flag, so they must be mere names.
bool IsName(const std::string& text) {
  return !text.empty() && absl::ascii_isalnum(text[0]) && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  });
}

// 32-bit Arm is spelt arm, armv7 or armv7l.
std::string ArchitectureOf(const std::string& triple) {
  return triple.starts_with("armv") ? "arm" : triple.substr(0, triple.find('-'));
}

// Vendors spell one target in many ways: x86_64-linux-gnu, x86_64-redhat-linux.
bool SameTarget(const std::string& a, const std::string& b) {
  const auto agree = [&](const char* part) {
    return absl::StrContains(a, part) == absl::StrContains(b, part);
  };
  return ArchitectureOf(a) == ArchitectureOf(b) && agree("linux") && agree("musl");
}

absl::StatusOr<std::string> OutputOf(const Command& command) {
  FARCALL_ASSIGN_OR_RETURN(const Finished finished, RunCommand(command));
  std::string output(absl::StripAsciiWhitespace(finished.output));
  if (finished.exit.ok()) return output;
  return BadArgument("`", JoinWords(command), "` failed", output.empty() ? "" : ": ", output);
}

// What a compiler says of itself.
struct Compiler {
  static absl::StatusOr<Compiler> Ask(const Command& command) {
    FARCALL_ASSIGN_OR_RETURN(std::string version, OutputOf(command + Command{"--version"}));
    FARCALL_ASSIGN_OR_RETURN(std::string triple, OutputOf(command + Command{"-dumpmachine"}));
    return Compiler{command, std::move(version), std::move(triple)};
  }

  static absl::StatusOr<Compiler> AskZig(const std::string& zig, bool cxx) {
    FARCALL_ASSIGN_OR_RETURN(const std::string own, OutputOf({zig, "version"}));
    const Command command = {zig, cxx ? "c++" : "cc"};
    FARCALL_ASSIGN_OR_RETURN(const std::string clang, OutputOf(command + Command{"--version"}));
    return Compiler{command, Cat("zig ", own, ", ", clang), "", /*is_zig=*/true};
  }

  // One clang builds for every target.
  bool is_clang() const { return absl::StrContains(version, "clang"); }

  Command command;
  std::string version;
  std::string triple;
  bool is_zig = false;
};

constexpr char kInstallZig[] = "pip install ziglang";

absl::StatusOr<Compiler> Pick(bool cxx, const std::string& triple, bool has_sysroot) {
  const std::string gnu = cxx ? "g++" : "gcc";
  for (const std::string& name : {std::string(cxx ? "c++" : "cc"), Cat(triple, "-", gnu)}) {
    absl::StatusOr<Compiler> compiler = Compiler::Ask({name});
    if (compiler.ok() && SameTarget(compiler->triple, triple)) return compiler;
  }
  // Clang has no headers or libraries for another target, unless it is given them.
  absl::StatusOr<Compiler> clang = Compiler::Ask({cxx ? "clang++" : "clang"});
  if (clang.ok() && (has_sysroot || SameTarget(clang->triple, triple))) return clang;
  if (const std::optional<std::string> zig = FindZig()) return Compiler::AskZig(*zig, cxx);
  if (clang.ok()) return clang;
  std::string package = Cat(gnu, "-", triple);
  std::ranges::replace(package, '_', '-');
  return Failure(ErrorKind::kNotFound, "no ", cxx ? "C++" : "C", " compiler for ", triple,
                 " is on PATH; get one for every target with ", kInstallZig,
                 ", install the system's (on Debian and Ubuntu: apt install ", package,
                 "), or name one with --cc");
}

absl::StatusOr<Compiler> Choose(Driver driver, const std::string& triple, const Options& options) {
  const Command& given = options.compiler;
  if (given.empty()) {
    const bool has_sysroot = !options.sysroot.empty();
    absl::StatusOr<Compiler> picked = Pick(driver != Driver::kC, triple, has_sysroot);
    return picked.ok() || driver != Driver::kCxxOrC ? picked : Pick(false, triple, has_sysroot);
  }
  if (IsPlainZig(given)) {
    const std::optional<std::string> zig = given[0] == "zig" ? FindZig() : given[0];
    if (zig) return Compiler::AskZig(*zig, driver != Driver::kC);
    return Failure(ErrorKind::kNotFound, "Zig is not installed; get it with ", kInstallZig);
  }
  FARCALL_ASSIGN_OR_RETURN(Compiler compiler, Compiler::Ask(given));
  if (!compiler.is_clang() && ArchitectureOf(compiler.triple) != ArchitectureOf(triple)) {
    return BadArgument(JoinWords(given), " builds for ", compiler.triple, ", but the server runs ",
                       triple, "; leave out --cc, or name a compiler for that target");
  }
  return compiler;
}

// The version text misses a rebuilt compiler or an edited wrapper, so the files count too.
std::string IdentityOf(const Compiler& compiler) {
  std::string identity = compiler.version;
  for (const std::string& word : compiler.command) {
    const std::optional<fs::path> program = FindProgram(word);
    std::error_code error;
    if (!program) continue;
    identity +=
        Cat("\n", program->string(), " ", fs::file_size(*program, error), " ",
            static_cast<int64_t>(fs::last_write_time(*program, error).time_since_epoch().count()));
  }
  return identity;
}

Command SpellFeatures(const Toolchain& toolchain, const std::string& architecture,
                      const std::vector<std::string>& features) {
  if (features.empty()) return {};
  if (toolchain.is_zig) return {ZigCpuFlag(features)};
  const auto has = [&](const char* name) { return std::ranges::count(features, name) != 0; };
  Command flags;
  if (architecture == "x86_64") {
    for (const std::string& feature : features) flags.push_back("-m" + feature);
  } else if (architecture == "aarch64") {
    flags.push_back("-march=armv8-a+" + absl::StrJoin(features, "+"));
  } else if (architecture == "arm") {
    flags.emplace_back(has("idiv") ? "-march=armv7ve" : "-march=armv7-a");
    flags.emplace_back(!has("neon")   ? "-mfpu=vfpv3-d16"
                       : has("vfpv4") ? "-mfpu=neon-vfpv4"
                                      : "-mfpu=neon");
  } else if (architecture == "riscv64") {
    flags.push_back("-march=rv64gc_" + absl::StrJoin(features, "_"));
  }
  return flags;
}

// The names to tune for, best first. A compiler takes a Zen that it does not know for the one
// before.
std::vector<std::string> TuningNames(const std::string& model) {
  std::vector<std::string> names;
  if (IsName(model)) names.push_back(model);
  for (std::string older = model; older.starts_with("znver") && older.size() == 6 &&
                                  older.back() > '1' && older.back() <= '9';) {
    --older.back();
    names.push_back(older);
  }
  return names;
}

// Clears `is_sure` if the compiler failed without saying why, as when it was interrupted.
Command AskCpuFlags(const Toolchain& toolchain, const ServerInfo& server, bool& is_sure) {
  const std::string architecture = ArchitectureOf(server.triple);
  const auto known = [&](const Command& flags) {
    const absl::StatusOr<Finished> finished =
        RunCommand(toolchain.driver + flags + Command{"-E", "-x", "c", "/dev/null"});
    if (finished.ok() && finished->exit.ok()) return true;
    is_sure &= finished.ok() && finished->exit.code == 1 &&
               absl::StrContains(finished->output, "error: ") &&
               !absl::StrContains(finished->output, "fatal error: ");
    return false;
  };
  std::vector<std::string> features = server.cpu_features;
  std::erase_if(features, [](const std::string& feature) { return !IsName(feature); });
  // A compiler may be older than the CPU.
  if (!known(SpellFeatures(toolchain, architecture, features))) {
    std::erase_if(features, [&](const std::string& feature) {
      return !known(SpellFeatures(toolchain, architecture, {feature}));
    });
  }
  Command flags = SpellFeatures(toolchain, architecture, features);
  for (const std::string& name : TuningNames(server.cpu_architecture)) {
    const Command tune = toolchain.is_zig ? ZigTuningFlags(name) : Command{"-mtune=" + name};
    if (known(tune)) return flags + tune;
  }
  return flags;
}

}  // namespace

std::optional<fs::path> FindProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  if (absl::StrContains(name, '/') || path == nullptr) path = "";
  const std::vector<std::string> folders = absl::StrSplit(path, ':');
  for (const std::string& folder : folders) {
    fs::path program = fs::path(folder) / name;
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

absl::StatusOr<Toolchain> FindToolchain(Driver driver, const ServerInfo& server,
                                        const Options& options) {
  if (!IsName(server.triple)) {
    return Failure(ErrorKind::kUnsupported, "the server's target, '", server.triple,
                   "', is not a target triple");
  }
  FARCALL_ASSIGN_OR_RETURN(const Compiler compiler, Choose(driver, server.triple, options));
  Toolchain toolchain = {compiler.command, IdentityOf(compiler),
                         compiler.version.substr(0, compiler.version.find('\n')),
                         compiler.is_clang(), compiler.is_zig};
  if (compiler.is_clang()) {
    // The user's flags go to every step, and clang would warn of those that a step does not need.
    toolchain.driver.emplace_back("-Qunused-arguments");
    if (compiler.is_zig) {
      toolchain.driver.push_back("--target=" + ZigTarget(server));
    } else if (!SameTarget(compiler.triple, server.triple)) {
      toolchain.driver.push_back("--target=" + server.triple);
      if (FindProgram("ld.lld")) toolchain.driver.emplace_back("-fuse-ld=lld");
    }
  }
  if (!options.sysroot.empty()) {
    if (std::error_code ignored; !fs::is_directory(options.sysroot, ignored)) {
      return BadArgument("the sysroot ", options.sysroot.string(), " is not a folder");
    }
    toolchain.driver.push_back("--sysroot=" + options.sysroot.string());
  }
  return toolchain;
}

// Asking takes several runs of the compiler, which together cost as much as a small build.
Command CpuFlags(const Toolchain& toolchain, const ServerInfo& server) {
  const std::string key = Sha256()
                              .Add(JoinWords(Command{"cpu flags", toolchain.identity, server.triple,
                                                     server.cpu_architecture} +
                                             toolchain.driver + server.cpu_features))
                              .Finish();
  if (const std::optional<std::string> kept = FetchEntry(key, CacheArea::kCpuFlags)) {
    return absl::StrSplit(*kept, ' ', absl::SkipEmpty());
  }
  bool is_sure = true;
  Command flags = AskCpuFlags(toolchain, server, is_sure);
  if (is_sure) StoreEntry(key, absl::StrJoin(flags, " "), CacheArea::kCpuFlags);
  return flags;
}

}  // namespace farcall::compile
