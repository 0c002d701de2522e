// The commands that time code, and the one that shows their results again.
#include <memory>

#include "absl/strings/str_split.h"
#include "client/cli/bench.h"
#include "client/cli/grammar/definitions.h"
#include "client/cli/grammar/flag_groups.h"
#include "client/cli/profile.h"
#include "client/cli/suite.h"
#include "client/cli/tune.h"

namespace farcall::cli {
namespace {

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

// Lets `bench` or `compare` take whole programs too.
Runner AllowPrograms(CLI::App& app, SharedOptions& shared,
                     const std::shared_ptr<TimingOptions>& options) {
  app.get_option("FUNCTION")->required(false);
  for (CLI::Option* flag : AddProgramOptions(app, options->program)) flag->group("Whole programs");
  return [&shared, options] {
    options->names_programs = shared.program_words.has_value();
    if (shared.program_words) options->program.arguments = *shared.program_words;
    return RunTiming(shared.common, *options);
  };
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

}  // namespace

Runner DefineBench(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<TimingOptions>();
  AddModuleName(app, "MODULE", options->job.workload.module.name);
  AddTiming(app, *options);
  AddPrecision(app, options->bench);
  app.footer(Cat(kArgumentHelp, "Example:\n",
                 "  farcall bench examples/matmul.cc matmul --dim m=64,128 --dim k=m --dim n=m "
                 "--flops '2*m*n*k'\n  farcall bench --send in.txt ./program -- in.txt"));
  return AllowPrograms(app, shared, options);
}

Runner DefineCompare(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<TimingOptions>();
  AddModuleName(app, "MODULE_A", options->job.workload.module.name);
  app.add_option("MODULE_B", options->module_b, "Another, or the same")->type_name("")->required();
  AddTiming(app, *options);
  app.get_option("FUNCTION")->description("The function's name, or NAME_A:NAME_B:...");
  app.add_option("--also", options->further_modules, "A further side's module (repeatable)")
      ->type_name("MODULE")
      ->allow_extra_args(false);
  AddParsed(app, "--side-devices", "LIST", "Where each side works: cpu,cuda:0",
            [options](const std::string& text) {
              for (const absl::string_view name : absl::StrSplit(text, ',')) {
                options->side_devices.push_back(ReadDevice(Cat(name)));
              }
            });
  AddParsed(app, "--margin", "PERCENT", "Times this close are the same (default 1%)",
            [options](const std::string& text) { options->bench.margin = ParsePercent(text); })
      ->group("Timing");
  AddParsed(app, "--confidence", "PERCENT", "That all the intervals hold (default 99%)",
            [options](const std::string& text) { options->bench.confidence = ParsePercent(text); })
      ->group("Timing");
  AddFlagsOfSides(app, *options);
  AddParsed(app, "--fail-if-slower", "PERCENT",
            "Exit 4 if B is surely slower by more than this, and 5 if that is unsure",
            [options](const std::string& text) { options->bench.gate = ParsePercent(text); });
  app.footer(Cat(kArgumentHelp, "Example:\n",
                 "  farcall compare old.c new.c matmul 64x64xf32=random 64x64xf32=random "
                 "--fail-if-slower 3%"));
  return AllowPrograms(app, shared, options);
}

Runner DefineProfile(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<ProfilingOptions>();
  TimingOptions& timing = options->timing;
  AddModuleName(app, "MODULE", timing.job.workload.module.name);
  AddProfiling(app, *options);
  AddTiming(app, timing);
  for (const char* name : {"--all", "--format"}) app.remove_option(app.get_option(name));
  app.get_option("FUNCTION")
      ->description("Its name. To compare two: MODULE_B FUNCTION, or NAME_A:NAME_B");
  app.get_option("--save")->description("Also save the profile as JSON");
  AddParsed(app, "--format", "FORMAT", "table, json or html",
            [options](const std::string& text) { options->format = ParseProfileFormat(text); });
  AddPrecision(app, timing.bench);
  AddFlagsOfSides(app, timing);
  app.footer(Cat(kArgumentHelp, "Example:\n",
                 "  farcall profile examples/matmul.cc matmul --dim m=256 --dim k=m --dim n=m "
                 "--flops '2*m*n*k' --html matmul.html"));
  return [&shared, options] { return RunProfile(shared.common, *options); };
}

Runner DefineTune(CLI::App& app, SharedOptions& shared) {
  const auto options = std::make_shared<TuningOptions>();
  AddModuleName(app, "MODULE", options->timing.job.workload.module.name);
  AddSpace(app, options->tune);
  AddTiming(app, options->timing);
  for (const char* name : {"--all", "--number", "--repeat"}) {
    app.remove_option(app.get_option(name));
  }
  app.get_option("--dim")->description("A size for random inputs; a list is tuned (repeatable)");
  app.get_option("--budget")->description("For the final; by default, it follows the search");
  app.get_option("--format")->description("table, json, csv or html");
  app.get_option("--save")->description("Also save the results as .json, .csv or .html");
  app.footer(Cat(kArgumentHelp, "Example:\n",
                 "  farcall tune examples/tiled.c matmul --signature @examples/matmul.sig "
                 "--dim m=192 --dim k=m --dim n=m --define MR=2,4,6 --define NR=8,16,32"));
  return [&shared, options] { return RunTuning(shared.common, *options); };
}

Runner DefineSuite(CLI::App& app, SharedOptions& shared) {
  const auto flags = std::make_shared<SuiteFlags>();
  SuiteOptions& options = flags->options;
  app.add_option("FILE", flags->file, "The suite, in TOML")->type_name("")->required();
  AddParsed(app, "--against", "REV", "Time this git revision by turns with the working tree",
            [&options](const std::string& text) {
              if (text.empty()) RefuseValue(text, "a revision");
              options.against = text;
            });
  AddFile(app, "--baseline", "Compare with the JSON of an earlier run", options.baseline);
  AddParsed(app, "--fail-if-slower", "PERCENT",
            "Exit 4 if one is surely slower by more than this, and 5 if that is unsure",
            [&options](const std::string& text) { options.fail_if_slower = ParsePercent(text); });
  AddRepeated(app, "--only", "NAME", "Run only this benchmark (repeatable)", options.only);
  AddParsed(app, "--format", "FORMAT", "table, json, markdown, junit or html",
            [flags](const std::string& text) { flags->format = ParseSuiteFormat(text); });
  AddRepeated(app, "-o,--save", "FILE", "Also write .json, .md, .xml or .html (repeatable)",
              flags->outputs);
  app.footer("Example:\n  farcall suite examples/suite.toml --against HEAD --fail-if-slower 3%");
  return [&shared, flags] { return RunSuiteFile(shared.common, *flags); };
}

Runner DefineReport(CLI::App& app, SharedOptions& /*shared*/) {
  const auto options = std::make_shared<ReportOptions>();
  app.add_option("FILE", options->files, "JSON from bench or compare")->type_name("")->required();
  AddFormat(app, options->format);
  app.add_option("-o,--save", options->output, "Write it here, not to stdout")->type_name("FILE");
  app.footer("Example:\n  farcall report before.json after.json -o report.html");
  return [options] { return RunReport(*options); };
}

}  // namespace farcall::cli
