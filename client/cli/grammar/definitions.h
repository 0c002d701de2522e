// The flags of each command.
#ifndef FARCALL_CLIENT_CLI_GRAMMAR_DEFINITIONS_H_
#define FARCALL_CLIENT_CLI_GRAMMAR_DEFINITIONS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/options.h"

namespace farcall::cli {

// The words after "--", if that takes the place of FUNCTION. The parser never sees them.
using ProgramWords = std::optional<std::vector<std::string>>;

// What the commands have in common. It must outlive their Runners.
struct SharedOptions {
  CommonOptions common;
  ProgramWords program_words;
};

// Runs a command, once its flags have been parsed.
using Runner = std::function<ExitStatus()>;

// Each adds its command's flags and help to `app`. These are in running.cc.
Runner DefineInfo(CLI::App& app, SharedOptions& shared);
Runner DefineFunctions(CLI::App& app, SharedOptions& shared);
Runner DefineCall(CLI::App& app, SharedOptions& shared);
Runner DefineRun(CLI::App& app, SharedOptions& shared);

// In timing.cc.
Runner DefineBench(CLI::App& app, SharedOptions& shared);
Runner DefineCompare(CLI::App& app, SharedOptions& shared);
Runner DefineProfile(CLI::App& app, SharedOptions& shared);
Runner DefineTune(CLI::App& app, SharedOptions& shared);
Runner DefineSuite(CLI::App& app, SharedOptions& shared);
Runner DefineReport(CLI::App& app, SharedOptions& shared);

// In administration.cc.
Runner DefineKeygen(CLI::App& app, SharedOptions& shared);
Runner DefineDeploy(CLI::App& app, SharedOptions& shared);
Runner DefinePool(CLI::App& app, SharedOptions& shared);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_GRAMMAR_DEFINITIONS_H_
