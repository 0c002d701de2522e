#include "client/cli/grammar/flag_groups.h"

#include "client/cli/run.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"

namespace farcall::cli {
namespace {

void AddQueueOptions(CLI::App& app, PoolChoice& choice) {
  std::vector<CLI::Option*> flags = AddPoolOptions(app, choice);
  flags.insert(
      flags.end(),
      {app.add_option("--priority", choice.priority, "The higher goes first (default 0)")
           ->type_name("N"),
       AddParsed(app, "--wait", "TIME", "Give up after this long in the queue (default 10m)",
                 [&](const std::string& text) { choice.wait = ParseDuration(text); }),
       app.add_flag("--insecure", choice.options.insecure, "Use the devices without TLS")});
  flags[0]->excludes("--server");
  for (CLI::Option* flag : flags) {
    flag->group("Pools");
    if (flag != flags[0]) flag->needs(flags[0]);
  }
}

void AddModelOptions(CLI::App& app, ModelOptions& options) {
  for (CLI::Option* flag : {
           AddRepeated(app, "--output", "NAME|INDEX",
                       "Return this output or inner tensor (repeatable)", options.outputs),
           app.add_flag("--quantize", options.quantize, "Take quantised inputs as float32"),
           app.add_flag("--dequantize", options.dequantize, "Return quantised outputs as float32"),
       }) {
    flag->group("Models");
  }
}

constexpr char kLibrariesGroup[] = "Libraries";

CLI::Option* AddSteps(CLI::App& app, const std::string& name, const std::string& help,
                      std::vector<Step>& steps) {
  return AddParsed(app, name, "'NAME ARG...'", help,
                   [&](const std::string& text) { steps.push_back(Step::Parse(text)); })
      ->take_all()
      ->group(kLibrariesGroup);
}

CLI::Option* AddOwnArguments(CLI::App& app, const std::string& name, const std::string& help,
                             std::vector<RetValue>& arguments) {
  return AddParsed(app, name, "'ARG...'", help,
                   [&](const std::string& text) { arguments = workload::ParseArguments(text); })
      ->group(kLibrariesGroup);
}

void AddLibraryOptions(CLI::App& app, Workload& job) {
  AddSteps(app, "--setup", "Call this first, outside the timed span (repeatable)",
           job.options.setup);
  AddSteps(app, "--teardown", "Call this last (repeatable)", job.options.teardown);
  AddParsed(app, "--inputs", "SIG", "The workload's signature, if it is not the function's",
            [&](const std::string& text) { job.options.inputs = ReadSignatureFlag(text); })
      ->group(kLibrariesGroup);
  AddOwnArguments(app, "--args", "The function's arguments that --inputs does not name, or all",
                  job.options.arguments);
  AddRepeated(app, "--skip", "RESULT", "Do not check this result (repeatable)", job.check.skip)
      ->group(kLibrariesGroup);
  AddParsed(app, "--length", "OUTPUT=RESULT", "Only so many of its elements count (repeatable)",
            [&](const std::string& text) {
              const size_t equals = text.find('=');
              if (equals == std::string::npos) RefuseValue(text, "like dst=result or dst=len");
              job.check.lengths[text.substr(0, equals)] = text.substr(equals + 1);
            })
      ->take_all()
      ->group(kLibrariesGroup);
}

}  // namespace

std::vector<CLI::Option*> AddPoolOptions(CLI::App& app, PoolChoice& choice) {
  return {AddParsed(app, "--pool", "NAME", "The pool of devices to use",
                    [&](const std::string& text) {
                      if (text.empty()) RefuseValue(text, "a pool's name");
                      choice.name = text;
                    }),
          app.add_option("--etcd", choice.options.etcd, "The pool's etcd; by default $FARCALL_ETCD")
              ->type_name("HOST:PORT,..."),
          AddParsed(app, "--etcd-credentials", "DIR", "By default $FARCALL_ETCD_CREDENTIALS",
                    [&](const std::string& text) { choice.options.etcd_credentials = text; }),
          AddRepeated(app, "--label", "KEY=VALUE", "Only devices with this label (repeatable)",
                      choice.labels)};
}

void AddCommonOptions(CLI::App& app, CommonOptions& options) {
  app.add_option("--server", options.server,
                 "HOST[:PORT], unix:PATH or ssh://USER@HOST; by default $FARCALL_SERVER, or else a "
                 "private server")
      ->type_name("ADDRESS");
  app.add_option("--credentials", options.credentials,
                 "A client's folder from farcall keygen; by default $FARCALL_CREDENTIALS")
      ->type_name("DIR");
  AddParsed(app, "--signature", "SIG",
            "The function's signature, or @FILE: its tensors' shapes, and which are outputs",
            [&](const std::string& text) { options.signature = ReadSignatureFlag(text); });
  AddParsed(app, "--device", "DEVICE",
            "Where tensors go: cpu, opencl:0, cuda:0; by default, by MODULE's kind",
            [&](const std::string& text) { options.device = ReadDevice(text); });
  if (app.get_option_no_throw("FUNCTION") != nullptr) {
    AddParsed(app, "--grid", "EXPR,...", "A kernel's threads in all, on 1 to 3 axes: n,m",
              [&](const std::string& text) { options.grid = workload::SplitExpressions(text); });
    AddParsed(app, "--block", "EXPR,...", "Its threads in a block: 16,16",
              [&](const std::string& text) { options.block = workload::SplitExpressions(text); });
  }
  AddParsed(app, "--timeout", "TIME", "Limits each operation on the device: 500ms, 5s, 2m",
            [&](const std::string& text) { options.timeout = ParseDuration(text); });
  app.add_flag("--json", options.json, "Print results and errors as one JSON object");
  AddQueueOptions(app, options.pool);
}

void AddBuildOptions(CLI::App& app, BuildOptions& options) {
  const std::string group = "Building from source";
  AddParsed(app, "--source", "FILE", "A further source, object or archive (repeatable)",
            [&](const std::string& text) { options.sources.emplace_back(text); })
      ->take_all()
      ->group(group);
  AddWords(app, "--cflags", "FLAGS", "Flags and libraries, after -O3 -g (repeatable)",
           options.flags)
      ->take_all()
      ->group(group);
  AddWords(app, "--cc", "COMPILER", "By default, one is picked for the server's target",
           options.compiler)
      ->group(group);
  AddParsed(app, "--header", "FILE",
            "Declares the functions of a library with no debug information (repeatable)",
            [&](const std::string& text) { options.headers.emplace_back(text); })
      ->take_all()
      ->group(group);
  AddParsed(app, "--sysroot", "DIR", "The device's headers and libraries",
            [&](const std::string& text) { options.sysroot = text; })
      ->group(group);
}

void AddModuleName(CLI::App& app, const std::string& title, std::string& name) {
  constexpr char kHelp[] =
      "A registered name, a file (a library, a model, kernels, or source to build), or device:PATH";
  app.add_option(title, name, kHelp)->type_name("")->required();
}

void AddModule(CLI::App& app, ModuleSpec& options) {
  AddModuleName(app, "MODULE", options.name);
  AddBuildOptions(app, options.build);
}

void AddDims(CLI::App& app, const std::string& help, std::vector<Dim>& dims) {
  AddParsed(app, "--dim", "NAME=N", help, [&](const std::string& text) {
    dims.push_back(Dim::Parse(text));
  })->take_all();
}

std::vector<CLI::Option*> AddSideOptions(CLI::App& app, const std::string& prefix,
                                         const std::string& suffix, const std::string& whose,
                                         SideOptions& side) {
  const auto flag = [&](const char* name) { return Cat(prefix, name, suffix); };
  return {AddParsed(app, flag("signature"), "SIG", Cat(whose, " own signature"),
                    [&](const std::string& text) { side.signature = ReadSignatureFlag(text); })
              ->group(kLibrariesGroup),
          AddParsed(app, flag("header"), "FILE", Cat(whose, " own header (repeatable)"),
                    [&](const std::string& text) { side.headers.emplace_back(text); })
              ->take_all()
              ->group(kLibrariesGroup),
          AddOwnArguments(app, flag("args"), Cat(whose, " own arguments"), side.arguments),
          AddSteps(app, flag("setup"), Cat(whose, " own set-up"), side.setup),
          AddSteps(app, flag("teardown"), Cat(whose, " own tear-down"), side.teardown)};
}

void AddWorkload(CLI::App& app, WorkloadOptions& options) {
  Workload& job = options.workload;
  app.add_option("FUNCTION", job.function, "The function's name")->type_name("")->required();
  app.add_option("ARG", options.arguments, "Its arguments")->type_name("");
  AddDims(app, "Make random inputs of this size from the signature (repeatable)", job.inputs.dims);
  AddFile(app, "--input-specs", "Make random inputs from JSON tensor specs", job.inputs.specs);
  AddParsed(app, "--seed", "N", "For random tensors (default 0)", [&](const std::string& text) {
    if (!absl::SimpleAtoi(text, &job.inputs.seed)) RefuseValue(text, "a whole number, 0 or more");
  });
  AddRepeated(app, "--expect", "ARG", "Fail unless the result matches (one for each result)",
              options.expected);
  app.add_option("--rtol", job.check.rtol, "Relative tolerance; the default suits the dtype")
      ->type_name("X");
  app.add_option("--atol", job.check.atol, "Absolute tolerance; the default suits the data")
      ->type_name("X");
  AddLibraryOptions(app, job);
  AddModelOptions(app, job.options.model);
}

std::vector<CLI::Option*> AddProgramOptions(CLI::App& app, Program& program) {
  return {
      AddParsed(app, "--send", "PATH", "A file or folder that goes with the program (repeatable)",
                [&](const std::string& text) { program.send.emplace_back(text); })
          ->take_all(),
      AddParsed(app, "--env", "NAME[=VALUE]", "A variable for the program (repeatable)",
                [&](const std::string& text) { AddVariable(text, program); })
          ->take_all()};
}

}  // namespace farcall::cli
