#include "client/prototypes/headers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/prototypes/debug_info.h"

namespace farcall::prototypes {
namespace {

std::string ProbeName(size_t index) { return Cat("farcall_probe_", index); }

// A variable that points to the function. It has a file name of its own, so that a compiler's error
// tells which function the headers lack.
std::string ProbeOf(const Function& function, size_t index, bool is_cxx) {
  const std::string address =
      is_cxx ? AddressExpression(function.written) : "&" + function.written.name;
  return Cat("#line 1 \"", ProbeName(index), "\"\n__typeof__(", address, ") ", ProbeName(index),
             " = ", address, ";\n");
}

std::set<std::string> WordsOf(std::string_view text) {
  std::set<std::string> words;
  const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* begin = std::find_if(next, text.end(), is_letter);
    next = std::find_if_not(begin, text.end(), is_letter);
    if (begin != next) words.emplace(begin, next);
  }
  return words;
}

absl::Status ReadAs(bool is_cxx, const ServerInfo& server, const compile::Options& options,
                    std::vector<Function>& functions) {
  // A library may export thousands of functions that its header never mentions.
  FARCALL_ASSIGN_OR_RETURN(const std::string text,
                           compile::Preprocess({"", is_cxx}, server, options));
  const std::set<std::string> words = WordsOf(text);
  std::vector<size_t> asked;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (!functions[i].prototype && words.contains(functions[i].written.Identifier()))
      asked.push_back(i);
  }
  // The last try is made even with nothing to ask, in case the fault is in the headers.
  while (true) {
    std::string code(is_cxx ? kPickDefinition : "");
    for (const size_t i : asked) code += ProbeOf(functions[i], i, is_cxx);
    const absl::StatusOr<compile::Library> built =
        compile::BuildText({code, is_cxx}, server, options);
    if (!built.ok()) {
      const auto is_refused = [&](size_t i) {
        return absl::StrContains(built.status().message(), ProbeName(i) + ":");
      };
      if (std::erase_if(asked, is_refused) == 0) return built.status();
      continue;
    }
    const std::unique_ptr<ElfImage> image = ElfImage::OfFile(built->path);
    if (image == nullptr) return Failure(ErrorKind::kBadModule, "the compiler made no library");
    const auto prototypes = DebugInfo(*image, built->path, "the headers").FunctionPointers();
    for (const size_t i : asked) {
      if (!prototypes.contains(ProbeName(i))) continue;
      functions[i].prototype = prototypes.at(ProbeName(i));
      // With a macro or an asm label, a header can send a name to another symbol.
      const std::optional<ElfImage::Symbol> target = image->TargetOf(ProbeName(i));
      if (target && target->address == 0) functions[i].symbol = target->name;
    }
    return absl::OkStatus();
  }
}

}  // namespace

void ReadFromHeaders(const std::vector<std::filesystem::path>& headers, const ServerInfo& server,
                     compile::Options options, std::vector<Function>& functions) {
  bool is_cxx = std::ranges::any_of(
      functions, [](const Function& function) { return function.written.parameters.has_value(); });
  for (const std::filesystem::path& header : headers) {
    options.flags.insert(options.flags.end(), {"-include", compile::AsWord(header)});
    is_cxx |= compile::ExtensionOf(header) != ".h";
  }
  options.flags.insert(options.flags.end(),
                       {"-g", "-w", "-fno-lto", "-fvisibility=default", "-Wl,-z,undefs"});
  const absl::Status status = ReadAs(is_cxx, server, options, functions);
  // A .h file may be C++ too.
  if (status.ok() || (!is_cxx && ReadAs(true, server, options, functions).ok())) return;
  ThrowIfError(status);
}

}  // namespace farcall::prototypes
