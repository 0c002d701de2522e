#include "client/compile/opencl.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/compile/includes.h"
#include "common/wire/opencl_options.h"

namespace farcall::compile {
namespace {

// The flags of one build, sorted by who takes them.
struct OpenClFlags {
  IncludeSearch search;
  std::string macros;   // As directives, which need none of the quoting that drivers disagree on.
  std::string options;  // The driver's.
};

absl::Status AddFlag(const std::string& flag, const std::string& value, OpenClFlags& sorted) {
  if (value.empty() || value.find_first_of("\r\n") != value.npos) {
    return BadArgument("the flag ", flag, " needs a value, on one line");
  }
  if (flag == "-D") {
    const size_t equals = value.find('=');
    const std::string name = value.substr(0, equals);
    const std::string meaning = equals == value.npos ? "1" : value.substr(equals + 1);
    sorted.macros += Cat("#define ", name, " ", meaning, "\n");
    sorted.search.macros[name] = meaning;
  } else if (flag == "-U") {
    sorted.macros += Cat("#undef ", value, "\n");
  } else if (flag == "-include") {
    sorted.search.first.emplace_back(value);
  } else {
    sorted.search.folders.emplace_back(value);
  }
  return absl::OkStatus();
}

absl::StatusOr<OpenClFlags> SortFlags(const std::vector<std::string>& flags) {
  constexpr std::string_view kWithValue[] = {"-D", "-U", "-I", "-isystem", "-iquote", "-include"};
  OpenClFlags sorted;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    const auto* known =
        std::ranges::find_if(kWithValue, [&](auto name) { return flag.starts_with(name); });
    if (known != std::end(kWithValue)) {
      const std::string value =
          flag == *known && i + 1 < flags.size() ? flags[++i] : flag.substr(known->size());
      FARCALL_RETURN_IF_ERROR(AddFlag(std::string(*known), value, sorted));
    } else if (std::ranges::any_of(flag, absl::ascii_isspace) || flag.ends_with('\\')) {
      return BadArgument("an OpenCL driver cannot take the flag '", flag, "' as one word");
    } else {
      sorted.options += Cat(sorted.options.empty() ? "" : " ", flag);
    }
  }
  return sorted;
}

}  // namespace

absl::StatusOr<Library> BundleOpenCl(const std::filesystem::path& source, const Options& options) {
  const std::string name = source.filename().string();
  if (!options.compiler.empty() || !options.sysroot.empty()) {
    return BadArgument("the device's driver compiles ", name,
                       ", so it takes no compiler or sysroot");
  }
  FARCALL_ASSIGN_OR_RETURN(const OpenClFlags flags, SortFlags(options.flags));
  FARCALL_ASSIGN_OR_RETURN(ExpandedSource expanded, ExpandIncludes(source, flags.search));
  const std::string first_line =
      flags.options.empty() ? "" : Cat(wire::kOpenClOptionsLine, flags.options, "\n");

  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  Library library = {.folder = std::move(folder), .headers = std::move(expanded.headers)};
  library.path = library.folder.path() / name;
  FARCALL_RETURN_IF_ERROR(WriteFile(library.path, Cat(first_line, flags.macros, expanded.text)));
  return library;
}

}  // namespace farcall::compile
