// The `farcall` program's command line. CLI11 is slow to compile, so only this file includes it.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>

#include <CLI/CLI.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/cli/bench.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/deploy/deploy.h"
#include "client/cli/json.h"
#include "client/cli/keygen.h"
#include "client/cli/pool.h"
#include "client/cli/profile.h"
#include "client/cli/run.h"
#include "client/cli/suite.h"
#include "client/cli/tune.h"
#include "client/compile/compile.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"
#include "common/wire/process_settings.h"

namespace farcall::cli {
namespace {

constexpr char kModuleHelp[] =
    "A registered name, a file (a library, a model, kernels, or source to build), or device:PATH";

constexpr char kArgumentHelp[] = R"(An ARG is one of:
  3  -2.5  1+2j  true  null  str:text
  {x: 1, y: [2, 3]}    a struct, and a list
  @x.npy               a tensor from a NumPy file
  2x3xf32=1,2,3,4,5,6  a tensor, in row-major order
  2x3xf32=0            one value, repeated on the device
  2x3xf32=random       made on the device from --seed
  2x3xf32=@x.bin       raw little-endian bytes
  %1  %x               the first --setup's result; the tensor or size x

)";

// A subcommand, and what runs it once its options are parsed.
struct Subcommand {
  CLI::App* app;
  std::function<ExitStatus()> run;
  bool uses_server = true;
};

// A flag whose text `parse` takes, once for each time that it is given. `parse` throws an Error.
CLI::Option* AddParsed(CLI::App& app, const std::string& name, const std::string& type,
                       const std::string& help, std::function<void(const std::string&)> parse) {
  const auto parse_each = [name, parse = std::move(parse)](const CLI::results_t& texts) {
    for (const std::string& text : texts)
      ThrowIfError(WithContext(Catch([&] { parse(text); }), name));
    return true;
  };
  return app.add_option(name, parse_each, help)->type_name(type);
}

// A flag that may be given many times, with one value each time.
CLI::Option* AddRepeated(CLI::App& app, const std::string& name, const std::string& type,
                         const std::string& help, std::vector<std::string>& values) {
  return AddParsed(app, name, type, help, [&](const std::string& text) { values.push_back(text); })
      ->take_all();
}

[[noreturn]] void RefuseValue(const std::string& text, const char* wanted) {
  throw Error(ErrorKind::kBadArgument, Cat("'", text, "' is not ", wanted));
}

std::chrono::nanoseconds ParseDuration(const std::string& text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::FromChrono(std::chrono::nanoseconds::max())) {
    RefuseValue(text, "a duration like 500ms, 5s or 2m");
  }
  return absl::ToChronoNanoseconds(duration);
}

DLDevice ReadDevice(const std::string& text) {
  const std::optional<DLDevice> device = ParseDevice(text);
  if (!device) RefuseValue(text, "a device like cpu, opencl:0 or cuda:0");
  return *device;
}

template <typename T>
CLI::Option* AddCount(CLI::App& app, const std::string& name, const std::string& help, T& count) {
  return AddParsed(app, name, "N", help, [&count](const std::string& text) {
    if (!absl::SimpleAtoi(text, &count) || count < 1)
      RefuseValue(text, "a whole number, 1 or more");
  });
}

// Gives --pool, and then the flags that need it.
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

// A flag whose words add to `words`.
CLI::Option* AddWords(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, std::vector<std::string>& words) {
  return AddParsed(app, name, type, help, [&](const std::string& text) {
    std::ranges::move(ValueOrThrow(compile::SplitWords(text)), std::back_inserter(words));
  });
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

void AddModule(CLI::App& app, ModuleSpec& options) {
  app.add_option("MODULE", options.name, kModuleHelp)->type_name("")->required();
  AddBuildOptions(app, options.build);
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

void AddDims(CLI::App& app, const std::string& help, std::vector<Dim>& dims) {
  AddParsed(app, "--dim", "NAME=N", help, [&](const std::string& text) {
    dims.push_back(Dim::Parse(text));
  })->take_all();
}

void AddFile(CLI::App& app, const std::string& name, const std::string& help,
             std::filesystem::path& file) {
  AddParsed(app, name, "FILE", help, [&](const std::string& text) { file = text; });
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

// Each flag is named PREFIX NAME SUFFIX, as in --setup-b and --reference-setup.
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

Subcommand InfoCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("info", "Show a server's target, devices and modules");
  app->footer("Example:\n  farcall info --server board:9470");
  return {app, [&common] { return RunInfo(common); }};
}

Subcommand FunctionsCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("functions", "List a module's functions and signatures");
  const auto options = std::make_shared<FunctionsOptions>();
  AddModule(*app, options->module);
  AddDims(*app, "A size, for the tensor specs of --json (repeatable)", options->describe.dims);
  app->add_flag("--nodes", options->describe.nodes,
                "Of a model, list every tensor and operator too");
  app->footer("Example:\n  farcall functions examples/matmul.cc");
  return {app, [&common, options] { return RunFunctions(common, *options); }};
}

Subcommand CallCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("call", "Run a function once and print its results");
  const auto options = std::make_shared<CallOptions>();
  Workload& job = options->job.workload;
  AddModule(*app, job.module);
  AddWorkload(*app, options->job);
  AddRepeated(*app, "--save", "FILE", "Write a result as .npy or raw .bin (one for each result)",
              options->save);
  AddFile(*app, "--output-specs", "Pick and check results by JSON tensor specs",
          job.check.output_specs);
  AddCount(*app, "--threads", "The runtime's threads (default 1)", job.options.model.threads)
      ->group("Models");
  app->footer(Cat(kArgumentHelp, "Example:\n",
                  "  farcall call examples/matmul.cc matmul @a.npy 3x2xf32=random --save c.npy"));
  return {app, [&common, options] { return RunCall(common, *options); }};
}

// "3%" gives 0.03. A bare number could mean either, so it is refused.
double ParsePercent(const std::string& text) {
  double percent = -1;
  if (!text.ends_with('%') || !absl::SimpleAtod(text.substr(0, text.size() - 1), &percent) ||
      !std::isfinite(percent) || percent < 0) {
    RefuseValue(text, "a percentage like 3% or 0.5%");
  }
  return percent / 100;
}

void AddFormat(CLI::App& app, std::optional<ResultFormat>& format) {
  AddParsed(app, "--format", "FORMAT", "table, json, csv, google-benchmark or html",
            [&format](const std::string& text) { format = ParseResultFormat(text); });
}

void AddControls(CLI::App& app, BenchOptions& options) {
  for (CLI::Option* control : {
           AddParsed(app, "--budget", "TIME",
                     "For warm-up and sampling (default 2s; 30s to compare)",
                     [&](const std::string& text) { options.budget = ParseDuration(text); }),
           AddParsed(app, "--warmup", "TIME", "By default, until the times have settled",
                     [&](const std::string& text) { options.warmup = ParseDuration(text); }),
           AddCount(app, "--number", "Calls in a sample; by default, sized to the clock",
                    options.number),
           AddCount(app, "--repeat", "Take exactly this many samples", options.repeat),
           AddParsed(app, "--min-repeat-ms", "MS", "Raise the number until a sample is this long",
                     [&](const std::string& text) {
                       if (double ms = 0; !absl::SimpleAtod(text, &ms))
                         RefuseValue(text, "a number");
                       options.min_repeat = ParseDuration(text + "ms");
                     }),
           AddParsed(app, "--cooldown", "TIME", "Pause between samples",
                     [&](const std::string& text) { options.cooldown = ParseDuration(text); }),
           app.add_flag("--cold-cache", options.cold_cache, "Empty the caches before each sample"),
           app.add_flag_function(
               "--restore,!--no-restore", [&](int64_t count) { options.restore = count > 0; },
               "Give each call the inputs' first contents (the default), or not"),
           app.add_flag_function(
               "--vary-inputs,!--no-vary-inputs",
               [&](int64_t count) { options.vary_inputs = count > 0; },
               "Shuffle random inputs before each call, or not; by default, if it matters"),
           AddParsed(app, "--cpus", "LIST", "Pin the worker to these CPUs: 2 or 2,3",
                     [&](const std::string& text) {
                       for (const absl::string_view cpu : absl::StrSplit(text, ',')) {
                         if (absl::SimpleAtoi(cpu, &options.cpus.emplace_back())) continue;
                         RefuseValue(text, "a list of CPUs like 2,3");
                       }
                     }),
           AddCount(app, "--threads", "Set a model's threads, or OMP_NUM_THREADS and its like",
                    options.threads),
           app.add_flag("--fresh-worker", options.fresh_worker, "Run in a new process"),
       }) {
    control->group("Timing");
  }
}

void AddTiming(CLI::App& app, TimingOptions& options) {
  AddBuildOptions(app, options.job.workload.module.build);
  AddWorkload(app, options.job);
  app.get_option("--dim")
      ->type_name("NAME=N,...")
      ->description(
          "Make random inputs of this size from the signature; a list sweeps (repeatable)");
  CLI::Option* reference =
      app.add_option(
             "--reference", options.reference,
             "Check against it, on fresh inputs too. FILE.py[:FUNCTION] runs on this machine")
          ->type_name("MODULE");
  app.add_option("--reference-function", options.reference_function, "By default, FUNCTION")
      ->type_name("NAME")
      ->needs(reference);
  app.add_flag("--reference-on-device", options.job.workload.check.reference_on_device,
               "Give it tensors on --device, though it is no kernel")
      ->needs(reference);
  for (CLI::Option* flag :
       AddSideOptions(app, "--reference-", "", "The reference's", options.reference_side)) {
    flag->needs(reference);
  }
  app.add_option("--flops", options.bench.flops, "Operations in a call, for GFLOP/s: 2*m*n*k")
      ->type_name("EXPR");
  app.add_option("--bytes", options.bench.bytes, "Bytes that a call moves, for GB/s: 12*n")
      ->type_name("EXPR");
  AddFormat(app, options.format);
  app.add_option("-o,--save", options.output, "Also save the results as JSON, for farcall report")
      ->type_name("FILE");
  AddControls(app, options.bench);
  app.add_flag("--all", options.all, "Run on each device in turn, and show them side by side")
      ->group("Pools");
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

// The words after "--", if that takes the place of FUNCTION. The parser never sees them.
using ProgramWords = std::optional<std::vector<std::string>>;

// Lets `bench` or `compare` take whole programs too.
Subcommand TimingCommand(CLI::App* app, const CommonOptions& common,
                         const std::shared_ptr<TimingOptions>& options, const ProgramWords& words) {
  app->get_option("FUNCTION")->required(false);
  for (CLI::Option* flag : AddProgramOptions(*app, options->program)) flag->group("Whole programs");
  return {app, [&common, &words, options] {
            options->names_programs = words.has_value();
            if (words) options->program.arguments = *words;
            return RunTiming(common, *options);
          }};
}

void AddPrecision(CLI::App& app, BenchOptions& options) {
  AddParsed(app, "--precision", "PERCENT", "Stop when the interval is this tight (default 1%)",
            [&](const std::string& text) { options.precision = ParsePercent(text); })
      ->group("Timing");
}

void AddFlagsOfSides(CLI::App& app, TimingOptions& options) {
  for (CLI::Option* flags :
       {AddWords(app, "--cflags-a", "FLAGS", "Further flags for A", options.flags_a),
        AddWords(app, "--cflags-b", "FLAGS", "Further flags for B", options.flags_b)}) {
    flags->take_all()->group("Building from source");
  }
  AddSideOptions(app, "--", "-a", "A's", options.side_a);
  AddSideOptions(app, "--", "-b", "B's", options.side_b);
}

Subcommand BenchCommand(CLI::App& parent, const CommonOptions& common, const ProgramWords& words) {
  CLI::App* app =
      parent.add_subcommand("bench", "Time a function and check its results, or time a program");
  const auto options = std::make_shared<TimingOptions>();
  app->add_option("MODULE", options->job.workload.module.name, kModuleHelp)
      ->type_name("")
      ->required();
  AddTiming(*app, *options);
  AddPrecision(*app, options->bench);
  app->footer(Cat(kArgumentHelp, "Example:\n",
                  "  farcall bench examples/matmul.cc matmul --dim m=64,128 --dim k=m --dim n=m "
                  "--flops '2*m*n*k'\n  farcall bench --send in.txt ./program -- in.txt"));
  return TimingCommand(app, common, options, words);
}

Subcommand CompareCommand(CLI::App& parent, const CommonOptions& common,
                          const ProgramWords& words) {
  CLI::App* app = parent.add_subcommand("compare", "Say whether B is faster than A");
  const auto options = std::make_shared<TimingOptions>();
  app->add_option("MODULE_A", options->job.workload.module.name, kModuleHelp)
      ->type_name("")
      ->required();
  app->add_option("MODULE_B", options->module_b, "Another, or the same")->type_name("")->required();
  AddTiming(*app, *options);
  app->get_option("FUNCTION")->description("The function's name, or NAME_A:NAME_B:...");
  app->add_option("--also", options->further_modules, "A further side's module (repeatable)")
      ->type_name("MODULE")
      ->allow_extra_args(false);
  AddParsed(*app, "--side-devices", "LIST", "Where each side works: cpu,cuda:0",
            [options](const std::string& text) {
              for (const absl::string_view name : absl::StrSplit(text, ',')) {
                options->side_devices.push_back(ReadDevice(Cat(name)));
              }
            });
  AddParsed(*app, "--margin", "PERCENT", "Times this close are the same (default 1%)",
            [options](const std::string& text) { options->bench.margin = ParsePercent(text); })
      ->group("Timing");
  AddParsed(*app, "--confidence", "PERCENT", "That all the intervals hold (default 99%)",
            [options](const std::string& text) { options->bench.confidence = ParsePercent(text); })
      ->group("Timing");
  AddFlagsOfSides(*app, *options);
  AddParsed(*app, "--fail-if-slower", "PERCENT",
            "Exit 4 if B is surely slower by more than this, and 5 if that is unsure",
            [options](const std::string& text) { options->bench.gate = ParsePercent(text); });
  app->footer(Cat(kArgumentHelp, "Example:\n",
                  "  farcall compare old.c new.c matmul 64x64xf32=random 64x64xf32=random "
                  "--fail-if-slower 3%"));
  return TimingCommand(app, common, options, words);
}

void AddProfiling(CLI::App& app, ProfilingOptions& options) {
  ProfileOptions& profile = options.profile;
  for (CLI::Option* flag : {
           app.add_option("--html", options.html, "Also write a page with a flame graph")
               ->type_name("FILE"),
           app.add_option("--pprof", options.pprof, "Also write a file for pprof")
               ->type_name("FILE"),
           AddParsed(app, "--duration", "TIME", "Sample for this long (default 6s)",
                     [&](const std::string& text) { profile.duration = ParseDuration(text); }),
           AddParsed(app, "--sampler", "KIND",
                     "perf or timer; by default perf, where it is allowed",
                     [&](const std::string& text) { profile.sampler = ParseProfileSampler(text); }),
           AddParsed(app, "--roofs", "WHICH",
                     "The device's peak rates: kept (default), fresh or off",
                     [&](const std::string& text) { profile.roofs = ParseRoofs(text); }),
           AddParsed(app, "--keep", "DIR", "Save the built library in this folder",
                     [&](const std::string& text) { profile.keep = text; }),
       }) {
    flag->group("Profiling");
  }
}

Subcommand ProfileCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("profile", "Say where a function's time goes, and why");
  const auto options = std::make_shared<ProfilingOptions>();
  TimingOptions& timing = options->timing;
  app->add_option("MODULE", timing.job.workload.module.name, kModuleHelp)
      ->type_name("")
      ->required();
  AddProfiling(*app, *options);
  AddTiming(*app, timing);
  for (const char* name : {"--all", "--format"}) app->remove_option(app->get_option(name));
  app->get_option("FUNCTION")
      ->description("Its name. To compare two: MODULE_B FUNCTION, or NAME_A:NAME_B");
  app->get_option("--save")->description("Also save the profile as JSON");
  AddParsed(*app, "--format", "FORMAT", "table, json or html",
            [options](const std::string& text) { options->format = ParseProfileFormat(text); });
  AddPrecision(*app, timing.bench);
  AddFlagsOfSides(*app, timing);
  app->footer(Cat(kArgumentHelp, "Example:\n",
                  "  farcall profile examples/matmul.cc matmul --dim m=256 --dim k=m --dim n=m "
                  "--flops '2*m*n*k' --html matmul.html"));
  return {app, [&common, options] { return RunProfile(common, *options); }};
}

void AddSpace(CLI::App& app, TuneOptions& tune) {
  using enum TuneParameter::Kind;
  const auto add = [&](const char* name, const char* type, const char* help, auto kind) {
    const auto parse = [&tune, kind](const std::string& text) {
      tune.parameters.push_back(TuneParameter::Parse(text, kind));
    };
    return AddParsed(app, name, type, Cat(help, " (repeatable)"), parse)->take_all();
  };
  for (CLI::Option* flag : {
           add("--define", "NAME=V1,...", "Try each value of a macro", kDefine),
           add("--flags", "NAME=FLAGS,...", "Try each set of compiler flags", kFlags),
           add("--launch", "NAME=N,...", "Try each number in --grid, --block or --dim", kLaunch),
           AddRepeated(app, "--where", "EXPR", "Try only those for which it holds (repeatable)",
                       tune.where),
           AddParsed(app, "--time", "TIME", "Begin no candidate after this long (default 10m)",
                     [&](const std::string& text) { tune.time = ParseDuration(text); }),
           AddCount(app, "--max-candidates", "Try no more than this many", tune.max_candidates),
           AddCount(app, "-j,--jobs", "Compilers at once; by default one for each CPU", tune.jobs),
           AddParsed(app, "--store", "FILE", "Keep each result here, and resume from it",
                     [&](const std::string& text) { tune.store = text; }),
       }) {
    flag->group("Tuning");
  }
}

Subcommand TuneCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("tune", "Find the fastest variant of a function");
  const auto options = std::make_shared<TuningOptions>();
  app->add_option("MODULE", options->timing.job.workload.module.name, kModuleHelp)
      ->type_name("")
      ->required();
  AddSpace(*app, options->tune);
  AddTiming(*app, options->timing);
  for (const char* name : {"--all", "--number", "--repeat"}) {
    app->remove_option(app->get_option(name));
  }
  app->get_option("--dim")->description("A size for random inputs; a list is tuned (repeatable)");
  app->get_option("--budget")->description("For the final; by default, it follows the search");
  app->get_option("--format")->description("table, json, csv or html");
  app->get_option("--save")->description("Also save the results as .json, .csv or .html");
  app->footer(Cat(kArgumentHelp, "Example:\n",
                  "  farcall tune examples/tiled.c matmul --signature @examples/matmul.sig "
                  "--dim m=192 --dim k=m --dim n=m --define MR=2,4,6 --define NR=8,16,32"));
  return {app, [&common, options] { return RunTuning(common, *options); }};
}

Subcommand SuiteCommand(CLI::App& parent, const CommonOptions& common) {
  CLI::App* app = parent.add_subcommand("suite", "Run a file's benchmarks, and gate a change");
  const auto flags = std::make_shared<SuiteFlags>();
  SuiteOptions& options = flags->options;
  app->add_option("FILE", flags->file, "The suite, in TOML")->type_name("")->required();
  AddParsed(*app, "--against", "REV", "Time this git revision by turns with the working tree",
            [&options](const std::string& text) {
              if (text.empty()) RefuseValue(text, "a revision");
              options.against = text;
            });
  AddFile(*app, "--baseline", "Compare with the JSON of an earlier run", options.baseline);
  AddParsed(*app, "--fail-if-slower", "PERCENT",
            "Exit 4 if one is surely slower by more than this, and 5 if that is unsure",
            [&options](const std::string& text) { options.fail_if_slower = ParsePercent(text); });
  AddRepeated(*app, "--only", "NAME", "Run only this benchmark (repeatable)", options.only);
  AddParsed(*app, "--format", "FORMAT", "table, json, markdown, junit or html",
            [flags](const std::string& text) { flags->format = ParseSuiteFormat(text); });
  AddRepeated(*app, "-o,--save", "FILE", "Also write .json, .md, .xml or .html (repeatable)",
              flags->outputs);
  app->footer("Example:\n  farcall suite examples/suite.toml --against HEAD --fail-if-slower 3%");
  return {app, [&common, flags] { return RunSuiteFile(common, *flags); }};
}

Subcommand ReportCommand(CLI::App& parent) {
  CLI::App* app = parent.add_subcommand("report", "Turn saved results into one HTML page");
  const auto options = std::make_shared<ReportOptions>();
  app->add_option("FILE", options->files, "JSON from bench or compare")->type_name("")->required();
  AddFormat(*app, options->format);
  app->add_option("-o,--save", options->output, "Write it here, not to stdout")->type_name("FILE");
  app->footer("Example:\n  farcall report before.json after.json -o report.html");
  return {app, [options] { return RunReport(*options); }, /*uses_server=*/false};
}

Subcommand PoolCommand(CLI::App& parent, CommonOptions& common) {
  CLI::App* app =
      parent.add_subcommand("pool", "Show a pool's devices, their holders and its queue");
  AddPoolOptions(*app, common.pool)[0]->required();
  app->add_flag("--json", common.json, "Print one JSON object");
  app->footer("Example:\n  farcall pool --etcd etcd1:2379 --pool boards");
  return {app, [&common] { return RunPool(common.pool, common.json); }, /*uses_server=*/false};
}

Subcommand KeygenCommand(CLI::App& parent) {
  CLI::App* app = parent.add_subcommand("keygen", "Make credentials for a server and its clients");
  const auto options = std::make_shared<KeygenOptions>();
  app->add_option("DIR", options->folder, "A new folder, or one to add to")
      ->type_name("")
      ->required();
  AddRepeated(*app, "--host", "NAME",
              "What clients call the server (repeatable); by default, this machine's names",
              options->hosts);
  AddRepeated(*app, "--client", "NAME", "Make a token with this name (repeatable)",
              options->clients);
  app->add_flag("--preloaded-only", options->preloaded_only,
                "These tokens can only use the modules that the server preloads");
  app->add_flag("--mutual", options->mutual, "Clients need a certificate as well as a token");
  app->footer("Example:\n  farcall keygen lab --host board --client alice --client ci");
  return {app, [options] { return RunKeygen(*options); }, /*uses_server=*/false};
}

Subcommand DeployCommand(CLI::App& parent) {
  CLI::App* app = parent.add_subcommand("deploy", "Install and start a server, through ssh");
  const auto options = std::make_shared<DeployOptions>();
  app->add_option("DEVICE", options->destination, "[USER@]HOST[:PORT], for ssh")
      ->type_name("")
      ->required();
  app->add_option("--from", options->from, "An archive of ./dev package, or a folder of them")
      ->type_name("PATH");
  AddRepeated(*app, "--with", "tvm,litert,onnx", "Also bring these runtimes", options->runtimes)
      ->delimiter(',');
  app->add_option("--keys", options->keys,
                  "As farcall keygen's DIR; by default ~/.config/farcall/keys/DEVICE")
      ->type_name("DIR");
  app->add_option("--listen", options->listen, "By default 0.0.0.0:9470; none if only for ssh://")
      ->type_name("ADDRESS");
  app->add_option("--sandbox", options->sandbox, "As farcall-server's")
      ->check(CLI::IsMember({"required", "seccomp", "auto", "off"}))
      ->type_name("MODE");
  AddParsed(*app, "--server-flags", "FLAGS", "Further flags for farcall-server",
            [options](const std::string& text) { options->server_flags = text; });
  app->add_flag_function(
      "--service,!--no-service", [options](int64_t count) { options->service = count > 0; },
      "Start the server again after a crash, and at boot");
  app->footer("Example:\n  farcall deploy pi@board --with tvm,litert");
  return {app, [options] { return RunDeploy(*options); }, /*uses_server=*/false};
}

// `command` is PROGRAM and its ARGs, which the parser never sees.
Subcommand ProgramCommand(CLI::App& parent, const CommonOptions& common,
                          const ProgramWords& words) {
  CLI::App* app =
      parent.add_subcommand("run", "Run a whole program, as if it were a local process");
  const auto program = std::make_shared<Program>();
  AddProgramOptions(*app, *program);
  AddParsed(*app, "--fetch", "PATH", "A file or folder that comes back (repeatable)",
            [program](const std::string& text) { program->fetch.emplace_back(text); })
      ->take_all();
  app->add_flag("--alone", program->alone, "Stop the device's other sessions while it runs");
  AddWords(*app, "--wrap", "COMMAND", "A tool on the device that is given the program",
           program->wrapper);
  AddBuildOptions(*app, program->build);
  app->remove_option(app->get_option("--header"));
  app->footer(
      "After the options come PROGRAM, which is an executable, a script or source, and its "
      "ARGs.\n\n"
      "Example:\n  farcall run --server board --send data --fetch out ./tests --verbose");
  return {app, [&common, &words, program] {
            const std::vector<std::string> command = words.value_or(std::vector<std::string>());
            if (command.empty())
              throw Error(ErrorKind::kBadArgument, "run needs a PROGRAM; see farcall run --help");
            program->file = command[0];
            program->arguments = {command.begin() + 1, command.end()};
            return RunWholeProgram(common, *program);
          }};
}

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

ExitStatus ParseAndRun(std::vector<std::string>& words) {
  CLI::App app("Runs compiled code on another machine, and measures it.", "farcall");
  app.set_version_flag("--version", "farcall " FARCALL_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Example:\n  farcall call examples/matmul.cc matmul 2x3xf32=1 3x2xf32=2 --server board\n\n"
      "Exit status: 0 done; 1 the function raised, crashed, timed out or was wrong;\n"
      "2 bad usage or input; 3 the server was unreachable or refused.\n"
      "With --fail-if-slower: 4 slower; 5 cannot tell.");
  CommonOptions common;
  // Not CLI11's envname, by which the commands that were not chosen would override the flag.
  if (const char* server = std::getenv("FARCALL_SERVER")) common.server = server;
  ProgramWords program;
  const std::pair<std::string_view, std::function<Subcommand()>> makers[] = {
      {"info", [&] { return InfoCommand(app, common); }},
      {"functions", [&] { return FunctionsCommand(app, common); }},
      {"call", [&] { return CallCommand(app, common); }},
      {"bench", [&] { return BenchCommand(app, common, program); }},
      {"compare", [&] { return CompareCommand(app, common, program); }},
      {"profile", [&] { return ProfileCommand(app, common); }},
      {"tune", [&] { return TuneCommand(app, common); }},
      {"suite", [&] { return SuiteCommand(app, common); }},
      {"run", [&] { return ProgramCommand(app, common, program); }},
      {"report", [&] { return ReportCommand(app); }},
      {"keygen", [&] { return KeygenCommand(app); }},
      {"deploy", [&] { return DeployCommand(app); }},
      {"pool", [&] { return PoolCommand(app, common); }},
  };
  // Setting all the commands up takes longer than a call does.
  const auto is_named = [&](const auto& maker) {
    return !words.empty() && maker.first == words[0];
  };
  const bool names_one = std::ranges::any_of(makers, is_named);
  std::vector<Subcommand> commands;
  for (const auto& maker : makers) {
    if (!names_one || is_named(maker)) commands.push_back(maker.second());
  }
  for (const Subcommand& command : commands) {
    if (command.uses_server) AddCommonOptions(*command.app, common);
  }
  program = TakeProgramWords(app, words);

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
  for (const Subcommand& command : commands) {
    if (command.app->parsed()) return command.run();
  }
  throw Error(ErrorKind::kBadArgument, "a command is required; see farcall --help");
}

// `words` are searched for --json because the error may be that they could not be parsed.
ExitStatus ReportError(const Error& error, const std::vector<std::string>& words) {
  PrintNote(Interrupted() ? "interrupted" : error.what());
  if (std::ranges::count(words, "--json") != 0) {
    Catch([&] { PrintJson({{"error", ErrorFields(error)}}); }).IgnoreError();
  }
  return ExitStatusOf(error.kind());
}

ExitStatus Main(std::vector<std::string> words) {
  try {
    return ParseAndRun(words);
  } catch (const Error& error) {
    return ReportError(error, words);
  } catch (const std::bad_alloc&) {
    return ReportError(
        Error(ErrorKind::kBadArgument, "the data does not fit in this machine's memory"), words);
  } catch (const std::exception& error) {
    return ReportError(Error(ErrorKind::kInternal, error.what()), words);
  }
}

}  // namespace
}  // namespace farcall::cli

int main(int argc, char** argv) {
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);  // Our own errors say what its lines would.
  farcall::wire::TuneProcess();
  farcall::cli::CatchInterrupts();
  const int status = farcall::cli::Main({argv + 1, argv + argc});
  farcall::cli::RaiseInterrupt();
  return status;
}
