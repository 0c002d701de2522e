#include "client/run/failures.h"

#include <cxxabi.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/prototypes/debug_info.h"

namespace farcall::run {
namespace {

std::string Demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name == nullptr ? symbol : name.get();
}

// The device knows only the exported symbols, and no lines.
struct Frame {
  void LookUpIn(const std::filesystem::path& path) {
    const auto image = prototypes::ElfImage::OfFile(path);
    if (image == nullptr) return;
    for (const prototypes::ElfImage::Symbol& each : image->AllSymbols()) {
      if (each.is_function() && offset - each.address < each.size) symbol = each.name;
    }
    const auto read = [&] { return prototypes::DebugInfo(*image, path, file).LineAt(offset); };
    line = Catch(read).value_or(std::nullopt);
  }

  std::string file;
  uint64_t offset = 0;
  std::string symbol;
  std::optional<std::string> line;
};

}  // namespace

std::string DescribeFrames(std::string_view frames,
                           const std::map<std::string, std::filesystem::path>& code) {
  constexpr int kMostFrames = 32;
  std::string text;
  int count = 0;
  const std::vector<std::string> lines = absl::StrSplit(Cat(frames), '\n');
  for (const std::string& line : lines) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    Frame frame;
    if (fields.size() != 3 || !absl::SimpleHexAtoi(fields[1], &frame.offset)) continue;
    frame.file = fields[0];
    frame.symbol = fields[2];
    if (const auto own = code.find(frame.file); own != code.end()) frame.LookUpIn(own->second);
    text += absl::Utf8SafeCEscape(Cat("  at ", frame.symbol.empty() ? "?" : Demangled(frame.symbol),
                                      " (", frame.file, "+0x", absl::Hex(frame.offset), ")",
                                      frame.line ? " " + *frame.line : "")) +
            "\n";
    if (frame.symbol == "main" || ++count == kMostFrames) break;
  }
  return text;
}

std::vector<std::string> ExplainDenials(std::string_view output, std::string_view no_namespaces) {
  const std::string text = absl::AsciiStrToLower(Cat(output));
  const auto has_any = [&](std::initializer_list<const char*> errors) {
    return std::ranges::any_of(errors,
                               [&](const char* error) { return absl::StrContains(text, error); });
  };
  const bool has_call = has_any({"operation not permitted", "function not implemented"});
  const bool has_file =
      has_any({"permission denied", "read-only file system", "no such file or directory"});
  std::vector<std::string> notes;
  if (has_file) {
    notes.emplace_back(
        "in the sandbox, a program has only the files that were sent with it, and can only read "
        "the device's system folders; name more with --send, or with the server's --allow-read "
        "and --allow-write");
  }
  const bool needs_tracing = has_any({"does not work under ptrace"});  // LeakSanitizer's words.
  if (!no_namespaces.empty() && (has_call || has_file || needs_tracing)) {
    notes.push_back(Cat("the program had no namespaces of its own (",
                        absl::Utf8SafeCEscape(Cat(no_namespaces)),
                        "), so the sandbox denied it sockets, chmod, /tmp and ptrace; let the ",
                        "server make user namespaces, or give it --sandbox=off"));
  } else if (has_call) {
    notes.emplace_back(
        "the sandbox denies a program setsid, setpgid, namespaces, System V IPC, inotify, "
        "io_uring, set-ID modes, and raw and netlink sockets; a server with --sandbox=off allows "
        "them");
  }
  if (has_any({"network is unreachable", "connection refused", "failure in name resolution"})) {
    notes.emplace_back(
        "in the sandbox, a program's network has only its own processes on it; a server with "
        "--sandbox=off gives it the device's");
  }
  return notes;
}

}  // namespace farcall::run
