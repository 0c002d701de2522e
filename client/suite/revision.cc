#include "client/suite/revision.h"

#include "client/compile/compile.h"
#include "client/workload/load.h"
#include "client/workload/refuse.h"
#include "common/posix/process.h"

namespace farcall::suite {
namespace {

constexpr size_t kShortCommit = 7;

// Whether people write such a file, where a build makes the others.
bool IsWritten(const std::filesystem::path& file) {
  const std::string kind = compile::ExtensionOf(file);
  return compile::NeedsBuilding(file) && kind != ".o" && kind != ".a" && kind != ".tar";
}

bool Exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace

Revision::Revision(const Suite& suite, const std::string& name)
    : repository_(FolderOf(suite)), copy_(ValueOrThrow(TemporaryFolder::Create())) {
  const std::string commit = repository_.Resolve(name);
  const std::string short_name = commit.substr(0, kShortCommit);
  label_ = commit.starts_with(name) ? short_name : Cat(name, " (", short_name, ")");
  repository_.Export(commit, copy_.path());
  former_paths_ = repository_.FormerPaths(commit);
  RedirectLinks();

  const std::filesystem::path folder = copy_.path() / Inside(FolderOf(suite)).value_or("");
  ThrowIfError(MakeFolders(folder));
  for (const std::vector<std::string>& words : suite.build) {
    // The shell only changes the folder. The words reach the program as they are.
    std::vector<std::string> command = {"sh", "-c", R"(cd "$0" && exec "$@")", folder.string()};
    command.insert(command.end(), words.begin(), words.end());
    const Finished finished = ValueOrThrow(RunCommand(command));
    if (finished.exit.ok()) continue;
    Refuse("cannot build ", label_, ": `", compile::JoinWords(words), "` failed:\n",
           finished.output);
  }
}

// An absolute link into the repository would give both sides the working tree's file.
void Revision::RedirectLinks() const {
  namespace fs = std::filesystem;
  std::map<fs::path, fs::path> targets;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(copy_.path())) {
    const fs::path target = entry.is_symlink() ? fs::read_symlink(entry) : fs::path();
    if (const auto inside = target.is_absolute() ? Inside(target) : std::nullopt) {
      targets[entry] = copy_.path() / *inside;
    }
  }
  for (const auto& [link, target] : targets) {
    fs::remove(link);
    fs::create_symlink(target, link);
  }
}

std::optional<std::filesystem::path> Revision::Inside(const std::filesystem::path& path) const {
  std::error_code error;
  std::filesystem::path inside = std::filesystem::relative(path, repository_.root(), error);
  if (error || inside.empty() || *inside.begin() == "..") return std::nullopt;
  return inside;
}

std::optional<std::filesystem::path> Revision::Earlier(const std::filesystem::path& path,
                                                       PathUse use) const {
  const std::optional<std::filesystem::path> inside = Inside(path);
  if (!inside || !Exists(path)) return path;
  if (Exists(copy_.path() / *inside)) return copy_.path() / *inside;
  if (former_paths_.contains(*inside)) return copy_.path() / former_paths_.at(*inside);
  if (repository_.Tracks(*inside)) return std::nullopt;
  const bool is_ignored = repository_.Ignores(*inside);
  // Ignored headers are generated ones, or another project's.
  if (use == PathUse::kIncluded) return is_ignored ? std::optional(path) : std::nullopt;
  if (IsWritten(path) && !is_ignored) return std::nullopt;
  Refuse(path.string(), " is not in git; give the suite a `build` command that makes it");
}

std::optional<ModuleSpec> Revision::Earlier(const ModuleSpec& module) const {
  if (!workload::IsFileName(module.name) || !Inside(module.name)) {
    Refuse(module.name, " is not in the repository, so it has no earlier revision");
  }
  const std::optional<std::filesystem::path> file = Earlier(module.name, PathUse::kLinked);
  if (!file) return std::nullopt;
  ModuleSpec earlier = {file->string(), module.build};
  earlier.build.sources.clear();
  for (const std::filesystem::path& source : module.build.sources) {
    if (auto was = Earlier(source, PathUse::kLinked)) earlier.build.sources.push_back(*was);
  }
  earlier.build.headers.clear();
  for (const std::filesystem::path& header : module.build.headers) {
    if (auto was = Earlier(header, PathUse::kIncluded)) earlier.build.headers.push_back(*was);
  }
  earlier.build.flags =
      MapFlagPaths(module.build.flags, [&](const std::filesystem::path& path, PathUse use) {
        const std::optional<std::filesystem::path> was = Earlier(path, use);
        return was ? *was : copy_.path() / *Inside(path);
      });
  return earlier;
}

}  // namespace farcall::suite
