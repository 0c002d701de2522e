#include "client/compile/cuda.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/compile/dependency_file.h"
#include "client/compile/toolchain.h"
#include "common/posix/process.h"

namespace farcall::compile {
namespace {

// Of the lines that nvcc prints, one is "Cuda compilation tools, release 12.4, V12.4.131".
std::string NameOfNvcc(const Command& nvcc) {
  const absl::StatusOr<Finished> version = RunCommand(nvcc + Command{"--version"});
  if (!version.ok()) return "";
  for (const absl::string_view line : absl::StrSplit(version->output, '\n')) {
    if (absl::StrContains(line, ", release ")) return Cat(line);
  }
  return "";
}

// Code that makes nvcc emit these instances of templates, whether or not the source launches them.
std::string InstancesOf(const std::vector<std::string>& kernels) {
  std::string code;
  for (const std::string& name : kernels) {
    if (name.ends_with('>'))
      code += Cat("auto* farcall_instance_", code.size(), " = &", name, ";\n");
  }
  return code;
}

}  // namespace

absl::StatusOr<Library> BuildCubin(const std::filesystem::path& source,
                                   const std::string& architecture, const Options& options) {
  FARCALL_RETURN_IF_ERROR(InputFile::Open(source).status());
  const std::string input = (source.is_absolute() ? source : "." / source).string();
  // nvcc puts its arguments between double quotes, in commands for a shell.
  if (input.find_first_of("$`\"\\") != std::string::npos) {
    return BadArgument("nvcc cannot take a path with $, `, \" or \\ in it: ", source.string());
  }
  if (!architecture.starts_with("sm_") ||
      !std::ranges::all_of(architecture.substr(3), absl::ascii_isalnum)) {
    return Failure(ErrorKind::kUnsupported, "'", architecture, "' is not a GPU's architecture");
  }
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  Library library = {.folder = std::move(folder)};
  library.path = library.folder.path() / source.filename();

  const Command nvcc = options.compiler.empty() ? Command{"nvcc"} : options.compiler;
  Command command = nvcc + Command{"-cubin", "-lineinfo", "-Xptxas=--warn-on-spills"};
  if (source.extension() != ".cu") command = command + Command{"-x", "cu"};
  const auto names_gpu = [](const std::string& flag) {
    return flag.starts_with("-arch") || flag.starts_with("--gpu-architecture") ||
           flag.starts_with("-gencode") || flag.starts_with("--generate-code");
  };
  if (std::ranges::none_of(options.flags, names_gpu)) command.push_back("-arch=" + architecture);
  const std::filesystem::path rule = library.folder.path() / "headers.d";
  if (options.lists_headers)
    command = command + Command{"-MMD", "-MT", "object", "-MF", rule.string()};
  command = command + options.flags;
  if (const std::string instances = InstancesOf(options.kernels); !instances.empty()) {
    const std::filesystem::path ending = library.folder.path() / "instances" / source.filename();
    FARCALL_RETURN_IF_ERROR(MakeFolders(ending.parent_path()));
    FARCALL_RETURN_IF_ERROR(WriteFile(ending, instances));
    command = command + Command{"-include", input, ending.string()};
  } else {
    command.push_back(input);
  }
  command = command + Command{"-o", library.path.string()};

  const absl::StatusOr<Finished> finished = RunCommand(command);
  if (!finished.ok()) {
    return Failure(ErrorKind::kNotFound, finished.status().message(),
                   "; install the CUDA toolkit on this machine, or name its nvcc with --cc");
  }
  if (!finished->exit.ok()) {
    return Failure(ErrorKind::kBadModule, "cannot compile ", source.string(), ":\n",
                   finished->output, "The command was: ", JoinWords(command));
  }
  for (std::filesystem::path& file : ParseDependencies(ReadFile(rule).value_or(""))) {
    if (!file.native().starts_with(library.folder.path().native()))
      library.headers.push_back(std::move(file));
  }
  library.commands = {std::move(command)};
  library.compiler = NameOfNvcc(nvcc);
  library.warnings = finished->output;
  return library;
}

}  // namespace farcall::compile
