#include "client/compile/compile.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/compile/cache_keys.h"
#include "client/compile/cuda.h"
#include "client/compile/dependency_file.h"
#include "client/compile/object_cache.h"
#include "client/compile/opencl.h"
#include "client/compile/own_allocator.h"
#include "client/compile/tar.h"
#include "client/compile/toolchain.h"
#include "client/compile/zig.h"
#include "common/posix/process.h"

namespace farcall::compile {
namespace {

namespace fs = std::filesystem;

enum class Kind { kC, kCxx, kAssembly, kObject, kArchive, kTar, kCuda, kOpenCl, kOther };

Kind KindOfFile(const fs::path& file) {
  constexpr std::pair<std::string_view, Kind> kExtensions[] = {
      {".c", Kind::kC},        {".cc", Kind::kCxx},   {".cpp", Kind::kCxx},   {".cxx", Kind::kCxx},
      {".s", Kind::kAssembly}, {".o", Kind::kObject}, {".a", Kind::kArchive}, {".tar", Kind::kTar},
      {".cu", Kind::kCuda},    {".cl", Kind::kOpenCl}};
  if (file.extension() == ".C") return Kind::kCxx;
  for (const auto& [extension, kind] : kExtensions) {
    if (ExtensionOf(file) == extension) return kind;
  }
  return Kind::kOther;
}

bool IsSource(const fs::path& file) { return KindOfFile(file) <= Kind::kAssembly; }

Driver DriverFor(const std::vector<fs::path>& inputs) {
  if (std::ranges::count(inputs, Kind::kCxx, KindOfFile) != 0) return Driver::kCxx;
  return std::ranges::all_of(inputs, IsSource) ? Driver::kC : Driver::kCxxOrC;
}

// The files that `input` stands for: itself, or a tar file's members, which are put in `folder`.
absl::StatusOr<std::vector<fs::path>> Unpack(const fs::path& input, const fs::path& folder) {
  FARCALL_RETURN_IF_ERROR(InputFile::Open(input).status());
  if (KindOfFile(input) != Kind::kTar) return std::vector{input};
  FARCALL_RETURN_IF_ERROR(MakeFolders(folder));
  auto members = UnpackTar(input, folder);
  if (members.ok()) return members;
  return WithContext(members.status(), Cat("cannot link ", input.filename().string()));
}

absl::StatusOr<std::vector<fs::path>> Gather(const std::vector<fs::path>& inputs,
                                             const ServerInfo& server, const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& input : inputs) {
    FARCALL_ASSIGN_OR_RETURN(const auto parts,
                             Unpack(input, folder / Cat(files.size(), ".members")));
    for (const fs::path& part : parts) {
      if (KindOfFile(part) == Kind::kObject)
        FARCALL_RETURN_IF_ERROR(CheckMachine(part, input, server));
      files.push_back(part);
    }
  }
  return files;
}

// Farcall's module headers. The Python package has them inside its own folder.
fs::path IncludeFolder() {
  const fs::path inside = OwnFolder() / "share/farcall/include";
  std::error_code ignored;
  return fs::exists(inside, ignored) ? inside : OwnFolder().parent_path() / "share/farcall/include";
}

// To the compiler, "native" is this machine's CPU. The user means the server's, which is the
// default.
Options WithoutNative(Options options) {
  std::erase_if(options.flags, [](const std::string& flag) {
    return flag == "-march=native" || flag == "-mcpu=native" || flag == "-mtune=native";
  });
  return options;
}

// The flags that every source gets, before the user's.
Command CodeFlags(const Toolchain& toolchain, const ServerInfo& server, const Options& options) {
  // With -fPIC alone, the compiler would not inline a function that is not static. The user's -I
  // folders are searched before an -isystem one, so they can have a newer DLPack.
  Command flags = {
      "-O3", "-g", "-fPIC", "-fno-semantic-interposition", "-isystem", IncludeFolder().string()};
  // Clang would leave out a class whose constructor this file does not emit.
  if (toolchain.is_clang) flags.emplace_back("-fstandalone-debug");
  if (toolchain.is_zig) flags = flags + ZigPlainFlags(flags + options.flags);
  // These two leave out by default what a backtrace through C needs.
  if (server.triple.starts_with("arm") || server.triple.starts_with("riscv")) {
    flags.emplace_back("-fasynchronous-unwind-tables");
  }
  // GCC would add the server's features to a CPU that the user names, wherever they stand.
  const bool names_cpu = std::ranges::any_of(options.flags, [](const std::string& flag) {
    return flag.starts_with("-march=") || flag.starts_with("-mcpu=");
  });
  return names_cpu ? flags : flags + CpuFlags(toolchain, server);
}

// A C++ driver may be at work on C, and compilers do not know every spelling, such as .CC.
Command LanguageFlags(Kind kind) {
  if (kind == Kind::kCxx) return {"-std=c++20", "-x", "c++"};
  return kind == Kind::kC ? Command{"-x", "c"} : Command();
}

absl::StatusOr<fs::path> WriteText(const SourceText& text, const TemporaryFolder& folder) {
  fs::path file = folder.path() / (text.is_cxx ? "headers.cc" : "headers.c");
  FARCALL_RETURN_IF_ERROR(WriteFile(file, text.code));
  return file;
}

// Whether a flag surely makes the linker read and write no further file.
bool IsOnlyForCompiling(const std::string& flag) {
  constexpr std::string_view kStarts[] = {"-O", "-D", "-U", "-I", "-m", "-std="};
  constexpr std::string_view kWhole[] = {"-g", "-Wall", "-Wextra", "-funroll-loops"};
  return std::ranges::count(kWhole, flag) != 0 ||
         std::ranges::any_of(kStarts, [&](auto start) { return flag.starts_with(start); });
}

// One build, in the folder of `library`.
class Builder {
 public:
  Builder(Toolchain toolchain, const Options& options, Library& library)
      : toolchain_(std::move(toolchain)), options_(options), library_(library) {}

  absl::StatusOr<fs::path> Compile(const fs::path& source, const Command& code_flags) {
    const Kind kind = KindOfFile(source);
    Command command = toolchain_.driver + code_flags + LanguageFlags(kind) + options_.flags;
    if (options_.keep_unused) {
      command.emplace_back(toolchain_.is_clang ? "-femit-all-decls" : "-fkeep-inline-functions");
      if (kind == Kind::kC) command.emplace_back("-fgnu89-inline");
    }
    if (const auto epilogue = options_.epilogues.find(source);
        epilogue != options_.epilogues.end()) {
      const fs::path ending = library_.folder.path() / Cat(library_.commands.size(), ".epilogue");
      FARCALL_RETURN_IF_ERROR(WriteFile(ending, epilogue->second));
      command = command + Command{"-include", AsWord(source), ending.string()};
    } else {
      command.push_back(AsWord(source));
    }

    fs::path object = library_.folder.path() / Cat(library_.commands.size(), ".part.o");
    library_.commands.push_back(command + Command{"-c", "-o", object.string()});
    if (options_.lists_headers) return CompileAndList(source, object);
    // Assembly is quick, and includes files behind the preprocessor's back.
    const auto key =
        kind == Kind::kAssembly || !options_.use_cache ? std::nullopt : keys_.OfObject(command);
    // A file that was saved meanwhile would leave the new code under the old key.
    FARCALL_ASSIGN_OR_RETURN(
        const bool was_cached,
        RunLastUnlessCached(key, object, Cat("cannot compile ", source.string()),
                            [&] { return key == keys_.OfObject(command); }));
    library_.cached &= was_cached;
    return object;
  }

  // `system` stands for the system's libraries. It is null if the link reads any other file but
  // `objects`, and the result is then not cached.
  absl::Status Link(const Command& objects, Driver driver, const Command& binding,
                    const std::optional<std::string>& system) {
    Command flags = {"-O3", "-g"};
    if (!options_.executable) flags = flags + Command{"-shared", "-fPIC"};
    if (toolchain_.is_zig && driver != Driver::kC && !options_.executable) {
      const fs::path script = library_.folder.path() / "exports.map";
      FARCALL_RETURN_IF_ERROR(WriteFile(script, kZigVersionScript));
      flags = flags + Command{"-Xlinker", "--version-script", "-Xlinker", script.string()};
    }
    Command command = toolchain_.driver + flags + objects + options_.flags + binding +
                      Command{"-lm", "-o", library_.path.string()};
    // At any other level, Zig would first build a second set of its libraries.
    if (toolchain_.is_zig) command.emplace_back("-O3");
    // The user's compiler may be a C driver. Clang takes this to mean its own C++ library.
    if (driver == Driver::kCxx && !options_.compiler.empty()) command.emplace_back("-lstdc++");
    const auto key = system ? keys_.OfLink(command, objects, *system) : std::nullopt;
    library_.commands.push_back(std::move(command));
    return RunLastUnlessCached(key, library_.path,
                               Cat("cannot link ", library_.path.filename().string()),
                               [] { return true; })
        .status();
  }

 private:
  // Makes `product`, and keeps it if `is_current` then holds. Gives whether it was cached.
  absl::StatusOr<bool> RunLastUnlessCached(const std::optional<std::string>& key,
                                           const fs::path& product, const std::string& cannot,
                                           absl::FunctionRef<bool()> is_current) {
    if (const auto printed = key ? FetchObject(*key, product) : std::nullopt) {
      library_.warnings += *printed;
      return true;
    }
    const size_t earlier = library_.warnings.size();
    FARCALL_RETURN_IF_ERROR(RunLast(cannot));
    if (key && is_current()) StoreObject(*key, product, library_.warnings.substr(earlier));
    return false;
  }

  absl::StatusOr<fs::path> CompileAndList(const fs::path& source, const fs::path& object) {
    const fs::path rule = fs::path(object).replace_extension(".d");
    Command& command = library_.commands.back();
    command = command + Command{"-MMD", "-MT", "object", "-MF", rule.string()};
    library_.cached = false;
    FARCALL_RETURN_IF_ERROR(RunLast(Cat("cannot compile ", source.string())));
    // Plain assembly gives no rule.
    for (fs::path& file : ParseDependencies(ReadFile(rule).value_or(""))) {
      if (file.parent_path() != library_.folder.path()) library_.headers.push_back(std::move(file));
    }
    return object;
  }

  absl::Status RunLast(const std::string& failure) {
    const Command& command = library_.commands.back();
    FARCALL_ASSIGN_OR_RETURN(const Finished finished, RunCommand(command));
    if (finished.exit.ok()) {
      library_.warnings += finished.output;
      return absl::OkStatus();
    }
    return Failure(ErrorKind::kBadModule, failure, ":\n", finished.output,
                   "The command was: ", JoinWords(command));
  }

  const Toolchain toolchain_;
  const Options& options_;
  Library& library_;
  const CacheKeys keys_{toolchain_.identity, library_.folder.path()};
};

}  // namespace

std::string ExtensionOf(const fs::path& file) {
  return absl::AsciiStrToLower(file.extension().string());
}

bool IsCxx(const fs::path& file) { return KindOfFile(file) == Kind::kCxx; }

bool IsCOrCxx(const fs::path& file) { return KindOfFile(file) <= Kind::kCxx; }

// A compiler would take a name that begins with '-' for a flag, and with '@' for a file of flags.
std::string AsWord(const fs::path& file) {
  const std::string word = file.string();
  return word.starts_with('-') || word.starts_with('@') ? "./" + word : word;
}

absl::Status CheckMachine(const fs::path& object, const fs::path& input, const ServerInfo& server) {
  // ELF's numbers, and how a triple begins.
  constexpr std::pair<uint8_t, std::string_view> kMachines[] = {
      {40, "arm"}, {62, "x86_64"}, {183, "aarch64"}, {243, "riscv"}};
  constexpr size_t kMachineOffset = 18;  // Of the low byte, in a little-endian file.
  FARCALL_ASSIGN_OR_RETURN(const Mapping file, Mapping::OfFile(object));
  if (!file.view().starts_with("\177ELF") || file.size() <= kMachineOffset) return absl::OkStatus();
  for (const auto& [number, name] : kMachines) {
    if (static_cast<uint8_t>(file.view()[kMachineOffset]) != number ||
        server.triple.starts_with(name))
      continue;
    return Failure(ErrorKind::kBadModule, input.filename().string(), " is built for ", name,
                   ", but the server runs ", server.triple, "; compile it again for that target");
  }
  return absl::OkStatus();
}

bool NeedsBuilding(const fs::path& file) { return KindOfFile(file) != Kind::kOther; }

absl::StatusOr<Library> Build(const std::vector<fs::path>& inputs, const ServerInfo& server,
                              const Options& options) {
  if (inputs.empty()) return BadArgument("there is nothing to compile");
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  FARCALL_ASSIGN_OR_RETURN(const std::vector<fs::path> files,
                           Gather(inputs, server, folder.path()));
  const Driver driver = DriverFor(files);
  const Options for_server = WithoutNative(options);
  FARCALL_ASSIGN_OR_RETURN(Toolchain toolchain, FindToolchain(driver, server, options));
  const Command code_flags =
      std::ranges::any_of(files, IsSource) ? CodeFlags(toolchain, server, for_server) : Command();

  Library library = {.folder = std::move(folder), .cached = true};
  library.path = library.folder.path() / inputs[0].filename();
  library.compiler = toolchain.name;
  const bool is_zig = toolchain.is_zig;
  Builder builder(std::move(toolchain), for_server, library);
  bool caches_link = options.use_cache && !options.executable && options.sysroot.empty() &&
                     options.compiler.empty() && std::ranges::all_of(files, IsSource) &&
                     std::ranges::all_of(options.flags, IsOnlyForCompiling);
  const auto build = [&](const Command& more_flags, const Command& binding) -> absl::Status {
    library.warnings.clear();
    Command objects;
    for (const fs::path& input : files) {
      if (IsSource(input)) {
        FARCALL_ASSIGN_OR_RETURN(const fs::path object,
                                 builder.Compile(input, code_flags + more_flags));
        objects.push_back(object.string());
      } else if (objects.empty() && KindOfFile(input) == Kind::kArchive) {
        // Nothing refers to the module's own functions, so the linker would take none of them.
        objects = {"-Wl,--whole-archive", AsWord(input), "-Wl,--no-whole-archive"};
      } else {
        objects.push_back(AsWord(input));
      }
    }
    return builder.Link(objects, driver, binding,
                        caches_link ? std::optional(server.libc) : std::nullopt);
  };
  if (options.executable) {
    FARCALL_RETURN_IF_ERROR(build({}, {}));
    return library;
  }
  // With -Bsymbolic, the library uses its own functions and variables, as a program does.
  FARCALL_RETURN_IF_ERROR(build({}, {"-Wl,-Bsymbolic"}));
  FARCALL_ASSIGN_OR_RETURN(const Mapping built, Mapping::OfFile(library.path));
  const OwnAllocators own = FindOwnAllocators(built.view());
  const bool links_others = !std::ranges::all_of(files, IsSource) ||
                            std::ranges::any_of(options.flags, [](const std::string& flag) {
                              return (flag.starts_with("-l") && flag != "-lm") ||
                                     flag.starts_with("-stdlib=") || absl::StrContains(flag, ".so");
                            });
  if (own.has_malloc || (own.has_new && links_others)) {
    // The worker may have to put its allocator in place of the module's, which must not be inlined.
    FARCALL_RETURN_IF_ERROR(build({"-fsemantic-interposition"}, {}));
  } else if (own.has_new && !is_zig) {
    // A program's `operator new` serves the C++ library too, so the module gets one of its own.
    caches_link = false;  // The key does not cover that archive.
    FARCALL_RETURN_IF_ERROR(
        build({}, {"-Wl,-Bsymbolic,--exclude-libs,ALL,-Bstatic", "-lstdc++", "-Wl,-Bdynamic"}));
  }
  return library;
}

absl::StatusOr<Library> BuildText(const SourceText& text, const ServerInfo& server,
                                  Options options) {
  FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  FARCALL_ASSIGN_OR_RETURN(const fs::path file, WriteText(text, folder));
  options.use_cache = false;
  return Build({file}, server, options);
}

absl::StatusOr<std::string> Preprocess(const SourceText& text, const ServerInfo& server,
                                       const Options& options) {
  FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  FARCALL_ASSIGN_OR_RETURN(const fs::path file, WriteText(text, folder));
  FARCALL_ASSIGN_OR_RETURN(const Toolchain toolchain,
                           FindToolchain(DriverFor({file}), server, options));
  const Options for_server = WithoutNative(options);
  FARCALL_ASSIGN_OR_RETURN(Finished finished,
                           RunCommand(toolchain.driver + CodeFlags(toolchain, server, for_server) +
                                      LanguageFlags(KindOfFile(file)) + for_server.flags +
                                      Command{file.string(), "-E"}));
  if (finished.exit.ok()) return std::move(finished.output);
  // The compiler's complaints come among the text.
  constexpr size_t kMostQuoted = 2000;
  const size_t skipped = finished.output.size() - std::min(finished.output.size(), kMostQuoted);
  std::string complaints;
  for (const absl::string_view line : absl::StrSplit(finished.output, '\n')) {
    if (absl::StrContains(line, "error: ")) complaints += Cat("\n", line);
  }
  return Failure(ErrorKind::kBadModule, "cannot read the headers:",
                 complaints.empty() ? finished.output.substr(skipped) : complaints);
}

absl::Status RequireDevice(Session& session, DLDevice device) {
  return Catch([&] { session.Download(session.Empty({0}, DataTypeOf<uint8_t>(), device)); });
}

absl::StatusOr<Library> BuildFor(Session& session, const std::vector<fs::path>& inputs,
                                 const Options& options, DLDevice gpu) {
  const auto has = [&](Kind kind) { return std::ranges::count(inputs, kind, KindOfFile) != 0; };
  if (!has(Kind::kCuda) && !has(Kind::kOpenCl)) return Build(inputs, session.Info(), options);
  if (inputs.size() > 1)
    return BadArgument("a .cu or .cl file is built alone, with no other source");
  if (has(Kind::kOpenCl)) return BundleOpenCl(inputs[0], options);
  if (gpu.device_type != kDLCUDA) gpu = {kDLCUDA, 0};
  FARCALL_RETURN_IF_ERROR(RequireDevice(session, gpu));
  std::string architecture;
  for (const DeviceInfo& known : session.Devices()) {
    if (internal::Same(known.device, gpu)) architecture = known.architecture;
  }
  return BuildCubin(inputs[0], architecture, options);
}

}  // namespace farcall::compile
