#include "client/compile/cache_keys.h"

#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "client/compile/toolchain.h"
#include "common/posix/process.h"

namespace farcall::compile {

std::optional<std::string> CacheKeys::OfObject(const Command& command) const {
  const absl::StatusOr<Finished> source = RunCommand(command + Command{"-E"});
  if (!source.ok() || !source->exit.ok()) return std::nullopt;
  if (source->output.find(".incbin") != std::string::npos) return std::nullopt;
  Sha256 key;
  AddTo(key, compiler_);
  AddTo(key, source->output);
  for (const std::string& word : command) {
    if (word.starts_with("-fprofile-use")) return std::nullopt;
    AddTo(key, word);
    // A file that a flag names: @FILE, or -fplugin=FILE.
    const size_t name = word.starts_with('@') ? 0 : word.find('=');
    if (name == std::string::npos) continue;
    if (const auto file = Mapping::OfFile(word.substr(name + 1)); file.ok())
      AddTo(key, file->view());
  }
  return key.Finish();
}

std::optional<std::string> CacheKeys::OfLink(const Command& command, const Command& objects,
                                             const std::string& system) const {
  Sha256 key;
  for (const std::string& part : Command{"link", compiler_, system} + command) AddTo(key, part);
  for (const char* name : {"LIBRARY_PATH", "LD_RUN_PATH"}) {
    AddTo(key, Cat(absl::NullSafeStringView(std::getenv(name))));
  }
  for (const std::string& object : objects) {
    const absl::StatusOr<Mapping> file = Mapping::OfFile(object);
    if (!file.ok()) return std::nullopt;
    key.Add(Sha256().Add(file->view()).Finish());
  }
  return key.Finish();
}

void CacheKeys::AddTo(Sha256& key, std::string_view part) const {
  const std::string steady = absl::StrReplaceAll(Cat(part), {{folder_, ""}});
  key.Add(Cat(steady.size(), ":")).Add(steady);
}

}  // namespace farcall::compile
