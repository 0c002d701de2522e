#include "client/compile/opencl.h"

namespace farcall::compile {

absl::StatusOr<Library> DefineMacros(const std::filesystem::path& source, const Options& options) {
  const std::string name = source.filename().string();
  if (!options.compiler.empty() || !options.sysroot.empty()) {
    return BadArgument("the device's driver compiles ", name,
                       ", so it takes no compiler or sysroot");
  }
  std::string text;
  for (const std::string& flag : options.flags) {
    if (!flag.starts_with("-D") || flag.size() == 2 || flag.find_first_of("\r\n") != flag.npos) {
      return BadArgument(name, " takes only flags like -DNAME=VALUE, not '", flag, "'");
    }
    const size_t equals = flag.find('=');
    text += Cat("#define ", flag.substr(2, equals - 2), " ",
                equals == flag.npos ? "1" : flag.substr(equals + 1), "\n");
  }
  if (!text.empty()) text += "#line 1\n";
  FARCALL_ASSIGN_OR_RETURN(const Mapping file, Mapping::OfFile(source));
  text += file.view().substr(file.view().starts_with("\xEF\xBB\xBF") ? 3 : 0);

  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  Library library = {.folder = std::move(folder)};
  library.path = library.folder.path() / name;
  FARCALL_RETURN_IF_ERROR(WriteFile(library.path, text));
  return library;
}

}  // namespace farcall::compile
