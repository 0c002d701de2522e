// The files that hold several arrays, as the client reads and writes them.
#include "client/workload/archive.h"

#include "common/posix/file.h"
#include "common/value/strings.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

std::filesystem::path ArchivePath(std::string_view extension) {
  static const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  return folder.path() / Cat("arrays", extension);
}

std::map<std::string, std::string> TextOfEach(const NamedArrays& arrays) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : arrays) texts[name] = FormatValue(value);
  return texts;
}

bool RunArchive(std::string_view input) {
  const std::filesystem::path path = ArchivePath(input.starts_with("PK") ? ".npz" : ".safetensors");
  ThrowIfError(WriteFile(path, input));
  const auto arrays = Catch([&] { return ReadArrays(path); });
  if (!arrays.ok()) return false;
  SaveArrays(path, *arrays);
  Demand(TextOfEach(ReadArrays(path)) == TextOfEach(*arrays), "what is written reads back");
  return true;
}

std::vector<std::string> ArchiveSeeds() {
  const auto saved = [](std::string_view extension, const NamedArrays& arrays) {
    SaveArrays(ArchivePath(extension), arrays);
    return ValueOrThrow(ReadFile(ArchivePath(extension)));
  };
  const NamedArrays numbers = {{"x", Argument::Parse("2x3xbf16=1").Local()},
                               {"a/b:0", Argument::Parse("0xi64=1").Local()},
                               {"n", RetValue(3)}};
  return {saved(".npz", numbers), saved(".safetensors", numbers),
          saved(".npz", {{"text", Strings{{2, 1}, {"größe", ""}}.ToValue()}})};
}

}  // namespace

Target ArchiveTarget() { return {"archive", RunArchive, ArchiveSeeds}; }

}  // namespace farcall::fuzz
