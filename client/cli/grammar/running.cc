// The commands that look at code, or run it once.
#include <memory>

#include "client/cli/commands.h"
#include "client/cli/grammar/definitions.h"
#include "client/cli/grammar/flag_groups.h"
#include "client/cli/run.h"

namespace farcall::cli {

Runner DefineInfo(CLI::App& app, SharedOptions& shared) {
  app.footer("Example:\n  farcall info --server board:9470");
  return [&shared] { return RunInfo(shared.common); };
}

Runner DefineFunctions(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<FunctionsOptions>();
  AddModule(app, options->module);
  AddDims(app, "A size, for the tensor specs of --json (repeatable)", options->describe.dims);
  app.add_flag("--nodes", options->describe.nodes,
               "Of a model, list every tensor and operator too");
  app.footer("Example:\n  farcall functions examples/matmul.cc");
  return [&shared, options] { return RunFunctions(shared.common, *options); };
}

Runner DefineCall(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<CallOptions>();
  Workload& job = options->job.workload;
  AddModule(app, job.module);
  AddWorkload(app, options->job);
  AddRepeated(app, "--save", "FILE", "Write a result as .npy or raw .bin (one for each result)",
              options->save);
  AddFile(app, "--output-specs", "Pick and check results by JSON tensor specs",
          job.check.output_specs);
  AddCount(app, "--threads", "The runtime's threads (default 1)", job.options.model.threads)
      ->group("Models");
  app.footer(Cat(kArgumentHelp, "Example:\n",
                 "  farcall call examples/matmul.cc matmul @a.npy 3x2xf32=random --save c.npy"));
  return [&shared, options] { return RunCall(shared.common, *options); };
}

Runner DefineRun(CLI::App& app, SharedOptions& shared) {
  const auto program = std::make_shared<Program>();
  AddProgramOptions(app, *program);
  AddParsed(app, "--fetch", "PATH", "A file or folder that comes back (repeatable)",
            [program](const std::string& text) { program->fetch.emplace_back(text); })
      ->take_all();
  app.add_flag("--alone", program->alone, "Stop the device's other sessions while it runs");
  AddWords(app, "--wrap", "COMMAND", "A tool on the device that is given the program",
           program->wrapper);
  AddBuildOptions(app, program->build);
  app.remove_option(app.get_option("--header"));
  app.footer(
      "After the options come PROGRAM, which is an executable, a script or source, and its "
      "ARGs.\n\n"
      "Example:\n  farcall run --server board --send data --fetch out ./tests --verbose");
  return [&shared, program] {
    const std::vector<std::string> command =
        shared.program_words.value_or(std::vector<std::string>());
    if (command.empty())
      throw Error(ErrorKind::kBadArgument, "run needs a PROGRAM; see farcall run --help");
    program->file = command[0];
    program->arguments = {command.begin() + 1, command.end()};
    return RunWholeProgram(shared.common, *program);
  };
}

}  // namespace farcall::cli
