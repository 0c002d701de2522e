#include "client/suite/git.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/workload/refuse.h"
#include "common/posix/file.h"
#include "common/posix/process.h"

namespace farcall::suite {
namespace {

namespace fs = std::filesystem;

// Gives git's stdout, or its stderr as a failure. With `index`, git uses that file for its own.
absl::StatusOr<std::string> Git(const fs::path& folder, const std::vector<std::string>& words,
                                const fs::path& index = {}) {
  // In a hook, these would point git at the user's index, whatever the folder.
  std::vector<std::string> command = {"env",           "-u", "GIT_DIR",       "-u",
                                      "GIT_WORK_TREE", "-u", "GIT_INDEX_FILE"};
  if (!index.empty()) command.push_back("GIT_INDEX_FILE=" + index.string());
  command.insert(command.end(), {"git", "--no-optional-locks", "-C", folder.string()});
  // Each would write to the repository, run a program, or leave files out.
  for (const char* setting :
       {"core.splitIndex=false", "core.fsmonitor=false", "core.hooksPath=/dev/null",
        "core.sparseCheckout=false", "submodule.recurse=false"}) {
    command.insert(command.end(), {"-c", setting});
  }
  command.insert(command.end(), words.begin(), words.end());

  FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Create());
  const fs::path errors = scratch.path() / "stderr";
  const Fd error_file(open(errors.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  FARCALL_ASSIGN_OR_RETURN(Pipe pipe, Pipe::Create());
  FARCALL_ASSIGN_OR_RETURN(
      const Process git,
      Process::Start(
          {command, {{STDOUT_FILENO, pipe.write_end.get()}, {STDERR_FILENO, error_file.get()}}}));
  pipe.write_end = Fd();
  FARCALL_ASSIGN_OR_RETURN(std::string output, ReadAll(pipe.read_end));
  if (!git.Wait().ok()) {
    return BadArgument("git ", words[0], ": ",
                       absl::StripAsciiWhitespace(ReadFile(errors).value_or("it failed")));
  }
  if (output.ends_with('\n')) output.pop_back();
  return output;
}

}  // namespace

Repository::Repository(const fs::path& folder) {
  const absl::StatusOr<std::string> top = Git(folder, {"rev-parse", "--show-toplevel"});
  ThrowIfError(WithContext(top.status(), Cat("cannot find the repository of ", folder.string())));
  root_ = fs::weakly_canonical(*top);
}

std::string Repository::Resolve(const std::string& revision) const {
  // In two steps, because a suffix would become part of a search such as ":/fix".
  absl::StatusOr<std::string> name = BadArgument("it is like a flag");
  if (!revision.starts_with('-')) name = Git(root_, {"rev-parse", "--verify", revision});
  if (name.ok()) name = Git(root_, {"rev-parse", "--verify", *name + "^{commit}"});
  if (name.ok() && !name->starts_with('^')) return *name;
  Refuse("'", revision, "' is not a commit in ", root_.string(),
         "; in a shallow clone, fetch it first");
}

void Repository::Export(const std::string& commit, const fs::path& folder) const {
  // `git archive` would leave out the files that are marked export-ignore.
  const TemporaryFolder scratch = ValueOrThrow(TemporaryFolder::Create());
  const fs::path index = fs::absolute(scratch.path()) / "index";
  ThrowIfError(Git(root_, {"read-tree", commit}, index).status());
  const std::string prefix = Cat("--prefix=", fs::absolute(folder).string(), "/");
  ThrowIfError(Git(root_, {"checkout-index", "--all", prefix}, index).status());

  // Each entry is "MODE OBJECT STAGE\tPATH".
  constexpr std::string_view kSubmodule = "160000 ";
  const std::string listing = ValueOrThrow(Git(root_, {"ls-files", "--stage", "-z"}, index));
  for (const std::string& entry : std::vector<std::string>(absl::StrSplit(listing, '\0'))) {
    if (!entry.starts_with(kSubmodule)) continue;
    const std::string path = entry.substr(entry.find('\t') + 1);
    if (std::error_code ignored; !fs::exists(root_ / path / ".git", ignored)) continue;
    const std::string rest = entry.substr(kSubmodule.size());
    const Repository submodule(root_ / path);
    submodule.Export(submodule.Resolve(rest.substr(0, rest.find(' '))), folder / path);
  }
}

std::map<fs::path, fs::path> Repository::FormerPaths(const std::string& commit) const {
  // The index still has a file as it was moved, however much it has been edited since.
  const std::string listing =
      ValueOrThrow(Git(root_, {"diff-index", "--cached", "--find-renames", "--diff-filter=R",
                               "--name-status", "-z", commit, "--"}));
  // Each entry is a status, the old path and the new one.
  const std::vector<std::string> fields = absl::StrSplit(listing, '\0');
  std::map<fs::path, fs::path> former;
  for (size_t i = 0; i + 2 < fields.size(); i += 3) former[fields[i + 2]] = fields[i + 1];
  return former;
}

bool Repository::Tracks(const fs::path& path) const {
  const std::string literal = ":(literal)" + path.string();
  return !Git(root_, {"ls-files", "--recurse-submodules", "--", literal}).value_or("").empty();
}

bool Repository::Ignores(const fs::path& path) const {
  return Git(root_, {"check-ignore", "--quiet", "--", "./" + path.string()}).ok();
}

}  // namespace farcall::suite
