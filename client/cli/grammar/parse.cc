#include "client/cli/grammar/parse.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>

#include "client/cli/console.h"
#include "client/cli/grammar/definitions.h"
#include "client/cli/grammar/flag_groups.h"

namespace farcall::cli {
namespace {

struct Command {
  const char* name;
  const char* summary;
  Runner (*define)(CLI::App& app, SharedOptions& shared);
  bool uses_server = true;
};

constexpr Command kCommands[] = {
    {"info", "Show a server's target, devices and modules", DefineInfo},
    {"functions", "List a module's functions and signatures", DefineFunctions},
    {"call", "Run a function once and print its results", DefineCall},
    {"bench", "Time a function and check its results, or time a program", DefineBench},
    {"compare", "Say whether B is faster than A", DefineCompare},
    {"profile", "Say where a function's time goes, and why", DefineProfile},
    {"tune", "Find the fastest variant of a function", DefineTune},
    {"suite", "Run a file's benchmarks, and gate a change", DefineSuite},
    {"run", "Run a whole program, as if it were a local process", DefineRun},
    {"report", "Turn saved results into one HTML page", DefineReport, /*uses_server=*/false},
    {"keygen", "Make credentials for a server and its clients", DefineKeygen,
     /*uses_server=*/false},
    {"deploy", "Install and start a server, through ssh", DefineDeploy, /*uses_server=*/false},
    {"pool", "Show a pool's devices, their holders and its queue", DefinePool,
     /*uses_server=*/false},
};

// Takes out of the words what is a program's own: for `run`, PROGRAM and all that follows it; for
// `bench` and `compare`, all that follows a "--" after the modules.
ProgramWords TakeProgramWords(const CLI::App& app, std::vector<std::string>& words) {
  const std::map<std::string, int> modules_of = {{"run", 0}, {"bench", 1}, {"compare", 2}};
  if (words.empty() || !modules_of.contains(words[0])) return std::nullopt;
  const CLI::App& command = *app.get_subcommand(words[0]);
  int modules = modules_of.at(words[0]);
  auto end = words.begin() + 1;
  for (; end != words.end() && *end != "--"; ++end) {
    if (!end->starts_with('-') && modules-- == 0) break;
    const CLI::Option* flag = end->starts_with('-') ? command.get_option_no_throw(*end) : nullptr;
    if (flag != nullptr && flag->get_items_expected_min() > 0 && end + 1 != words.end()) ++end;
  }
  const bool has_dashes = end != words.end() && *end == "--";
  if (words[0] != "run" && (!has_dashes || modules != 0)) return std::nullopt;
  std::vector<std::string> own(end + (has_dashes ? 1 : 0), words.end());
  words.erase(end, words.end());
  return own;
}

// CLI11 would take -inf and -.5 for flags, and split [1,2] into two values. A leading space hides
// them from it, and an ARG ignores that space. An address such as [::1] would not.
std::string HideFromParser(const std::string& word) {
  const bool misread =
      word.starts_with("-.") || word == "-inf" || word == "-nan" ||
      (word.starts_with('[') && word.ends_with(']') &&
       (word.find(':') == std::string::npos || word.find_first_of(",{\"") != std::string::npos ||
        word.starts_with("[str:")));
  return misread ? " " + word : word;
}

Error UsageError(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::vector<std::string> unknown = app.remaining(true);
  std::string message = error.what();
  if (!app.remaining().empty() && (chosen.empty() || unknown[0].starts_with('-'))) {
    message = Cat("'", unknown[0], "' is not a command, which must come first");
  } else if (!unknown.empty()) {
    message = Cat("'", unknown[0], "' was not expected");
  }
  return {
      ErrorKind::kBadArgument,
      Cat(message, "; see farcall ", chosen.empty() ? "" : chosen[0]->get_name() + " ", "--help")};
}

}  // namespace

ExitStatus ParseAndRun(std::vector<std::string>& words) {
  CLI::App app("Runs compiled code on another machine, and measures it.", "farcall");
  app.set_version_flag("--version", "farcall " FARCALL_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Example:\n  farcall call examples/matmul.cc matmul 2x3xf32=1 3x2xf32=2 --server board\n\n"
      "Exit status: 0 done; 1 the function raised, crashed, timed out or was wrong;\n"
      "2 bad usage or input; 3 the server was unreachable or refused.\n"
      "With --fail-if-slower: 4 slower; 5 cannot tell.");
  SharedOptions shared;
  // Not CLI11's envname, by which the commands that were not chosen would override the flag.
  if (const char* server = std::getenv("FARCALL_SERVER")) shared.common.server = server;
  // Setting all the commands up takes longer than a call does.
  const auto is_named = [&](const Command& command) {
    return !words.empty() && command.name == words[0];
  };
  const bool names_one = std::ranges::any_of(kCommands, is_named);
  std::vector<std::pair<CLI::App*, Runner>> runners;
  for (const Command& command : kCommands) {
    if (names_one && !is_named(command)) continue;
    CLI::App* own = app.add_subcommand(command.name, command.summary);
    runners.emplace_back(own, command.define(*own, shared));
    if (command.uses_server) AddCommonOptions(*own, shared.common);
  }
  shared.program_words = TakeProgramWords(app, words);

  try {
    std::vector<std::string> reversed;
    std::transform(words.rbegin(), words.rend(), std::back_inserter(reversed), HideFromParser);
    app.parse(reversed);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    PrintResult(text.str());
    return kExitDone;
  } catch (const CLI::ParseError& error) {
    throw UsageError(app, error);
  }
  for (const auto& [own, run] : runners) {
    if (own->parsed()) return run();
  }
  throw Error(ErrorKind::kBadArgument, "a command is required; see farcall --help");
}

}  // namespace farcall::cli
