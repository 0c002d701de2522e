// Bench and Compare of farcall/workload.h.
#include "client/workload/timing.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/prototypes/elf_image.h"
#include "client/results/text.h"
#include "client/workload/expected.h"
#include "client/workload/inputs.h"
#include "client/workload/load.h"
#include "client/workload/model.h"
#include "client/workload/python_reference.h"
#include "client/workload/records.h"
#include "client/workload/refuse.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"

namespace farcall::workload {
namespace {

std::string ControlsText(const BenchOptions& bench, const Workload& job,
                         const FunctionOptions& lookup) {
  std::vector<std::string> words = ControlFlags(bench);
  const ModelOptions& model = job.options.model;
  for (const std::string& output : model.outputs) words.push_back(Cat("--output ", output));
  if (model.quantize) words.emplace_back("--quantize");
  if (model.dequantize) words.emplace_back("--dequantize");
  if (job.inputs.seed != 0) words.push_back(Cat("--seed ", job.inputs.seed));
  if (!lookup.grid.empty()) words.push_back(Cat("--grid ", absl::StrJoin(lookup.grid, ",")));
  if (!lookup.block.empty()) words.push_back(Cat("--block ", absl::StrJoin(lookup.block, ",")));
  std::ranges::move(PreparationFlags(lookup), std::back_inserter(words));
  return absl::StrJoin(words, " ");
}

// One run of Bench or Compare, on the stack of the thread that asked for it.
class TimingRun {
 public:
  TimingRun(Session& session, const Workload& job, BenchOptions options, const RunOptions& run,
            Timer timer = nullptr)
      : session_(session),
        job_(job),
        run_(run),
        options_(std::move(options)),
        timer_(std::move(timer)) {}

  // Without `others`, it is a benchmark.
  std::vector<Record> Run(const std::vector<Implementation>& others) {
    Validate(job_, run_);
    if (!job_.check.output_specs.empty()) {
      Refuse("only a single call takes ", names_.output_specs, "; leave them out to time it");
    }
    CheckPlaceholders(job_, names_);
    InputMaker inputs(job_, names_);
    device_ = ChooseDevice(session_, job_.device, job_.module.name);
    modules_ = {job_.module.name};
    for (const Implementation& other : others) modules_.push_back(other.module.name);
    std::optional<Implementation> reference;
    if (job_.check.reference) {
      reference = Complete(*job_.check.reference, job_);
      modules_.push_back(reference->module.name);
    }

    sides_.push_back(Load({job_.module, job_.function}));
    for (const Implementation& other : others) sides_.push_back(Load(other));
    std::vector<Dim> dims = job_.inputs.dims;
    if (UsesSavedSizes(job_.inputs, OptionsFor(job_.module.name, modules_, job_.options))) {
      const auto graph = FetchGraph(job_.module.name, sides_[0].module, job_.function);
      if (graph) dims = WithSavedSizes(std::move(dims), *graph);
      if (graph) inputs.UseExamples(*graph);
    }
    SetCheck(reference);

    std::vector<Record> records;
    for (const Point& point : Sweep(dims, names_)) {
      std::vector<Record> measured;
      const absl::Status status = Catch([&] {
        measured = Measure(inputs.Make(session_, sides_[0].function, point.dims, device_), point);
      });
      ThrowIfError(point.swept.empty() ? status
                                       : WithContext(status, results::PointText(point.swept)));
      for (Record& record : measured) {
        records.push_back(std::move(record));
        if (run_.on_record) run_.on_record(records.back());
      }
    }
    return records;
  }

 private:
  struct LoadedFunction {
    Module module;
    PackedFunc function;
    RecordSide side;                 // All but the result.
    std::optional<DLDevice> device;  // If it is not the workload's.
  };

  // Kernels can run only on a device of their own kind.
  DLDevice DeviceOf(const Implementation& code) const {
    if (code.device) return ChooseDevice(session_, code.device, code.module.name);
    const DLDevice own = DefaultDevice(code.module.name);
    return own.device_type == kDLCPU || own.device_type == device_.device_type ? device_ : own;
  }

  LoadedFunction Load(const Implementation& code, bool is_reference = false) {
    const std::string& name = code.module.name;
    const DLDevice device = is_reference ? device_ : DeviceOf(code);
    FunctionOptions lookup = OptionsFor(name, modules_, job_.options);
    if (!sides_.empty()) lookup = OptionsOfSide(session_, lookup, code, sides_[0].function, names_);
    // Beside kernels, code for the CPU has no use for their sizes.
    const auto has_kernels = [](const std::string& file) {
      return DefaultDevice(file).device_type != kDLCPU;
    };
    if (!has_kernels(name) && (is_reference || std::ranges::any_of(modules_, has_kernels))) {
      lookup.grid.clear();
      lookup.block.clear();
    }
    const ModuleWithBuild loaded =
        LoadModule(session_, WithSteps(code.module, code.function, lookup), device, run_);
    RecordSide side = {.module = name,
                       .function = code.function,
                       .controls = ControlsText(options_, job_, lookup)};
    if (loaded.build) {
      side.cflags = compile::JoinWords(code.module.build.flags);
      side.commands = loaded.build->commands;
      side.compiler = loaded.build->compiler;
    } else if (IsFileName(name)) {
      const auto prebuilt = prototypes::ElfImage::OfFile(name);
      if (prebuilt != nullptr) side.compiler = prebuilt->Compilers();
    }
    const bool is_elsewhere = !internal::Same(device, device_);
    if (is_elsewhere) {
      side.controls += Cat(side.controls.empty() ? "" : " ", "--device ", ToString(device));
    }
    return {loaded.module, session_.Function(loaded.module, code.function, lookup), std::move(side),
            is_elsewhere ? std::optional(device) : std::nullopt};
  }

  void SetCheck(const std::optional<Implementation>& reference) {
    const Check& check = job_.check;
    if (!check.expect.empty())
      options_.expect = ExpectedValues(session_, job_, sides_[0].module, sides_[0].function);
    if (check.rtol) options_.rtol = check.rtol;
    if (check.atol) options_.atol = check.atol;
    if (!check.skip.empty()) options_.skip = check.skip;
    if (!check.lengths.empty()) options_.lengths = check.lengths;
    if (!reference) return;
    options_.reference = LocalReferenceOf(session_, job_, *reference);
    if (options_.reference.defined()) return;
    if (reference->module.name == job_.module.name && reference->function == job_.function) {
      Note(session_, Cat("the reference is ", job_.function, " in ", job_.module.name,
                         " itself, so the checks cannot show that it is right; ",
                         names_.reference_function, " names another"));
    }
    options_.reference = Load(*reference, /*is_reference=*/true).function;
    options_.reference_on_device = check.reference_on_device;
  }

  std::vector<Record> Measure(std::vector<RetValue> arguments, const Point& point) {
    Record record = {.device = ToString(device_), .point = point.swept};
    BenchOptions options = options_;
    // With no tensor to show where the function works, the server needs to be told.
    const auto is_tensor = [](const RetValue& value) { return value.IsObjectRef<Tensor>(); };
    if (!options.device && std::ranges::none_of(arguments, is_tensor)) options.device = device_;
    for (const RetValue& argument : arguments) {
      record.arguments.push_back(is_tensor(argument) ? argument.TypeName() : FormatValue(argument));
    }
    std::vector<BenchSide> timed;
    std::vector<RecordSide> sides;
    for (const LoadedFunction& loaded : sides_) {
      sides.push_back(loaded.side);
      timed.push_back({loaded.function, loaded.device});
    }
    std::vector<Record> records = StartRecords(session_, std::move(record), sides);
    for (const Record& started : records) {
      if (run_.on_start) run_.on_start(started);
    }
    TimeInto(records, session_, timed, options, Pack(arguments), timer_);
    return records;
  }

  Session& session_;
  const Workload& job_;
  const RunOptions& run_;
  const OptionNames& names_ = NamesFor(run_);
  BenchOptions options_;
  const Timer timer_;
  DLDevice device_ = kCpu;
  std::vector<std::string> modules_;  // The names of all that take part, the reference's too.
  std::vector<LoadedFunction> sides_;
};

}  // namespace

std::vector<Record> TimeWith(const Timer& timer, Session& session, const Workload& job,
                             const std::vector<Implementation>& others, const BenchOptions& options,
                             const RunOptions& run) {
  return TimingRun(session, job, options, run, timer).Run(others);
}

}  // namespace farcall::workload

namespace farcall {

std::vector<Record> Bench(Session& session, const Workload& workload, const BenchOptions& options,
                          const RunOptions& run) {
  return workload::TimingRun(session, workload, options, run).Run({});
}

std::vector<Record> Compare(Session& session, const Workload& workload, const Implementation& b,
                            const BenchOptions& options, const RunOptions& run) {
  return CompareAll(session, workload, {b}, options, run);
}

std::vector<Record> CompareAll(Session& session, const Workload& workload,
                               const std::vector<Implementation>& others,
                               const BenchOptions& options, const RunOptions& run) {
  if (others.empty()) Refuse("a comparison needs two sides or more");
  std::vector<Implementation> complete;
  complete.reserve(others.size());
  for (const Implementation& other : others)
    complete.push_back(workload::Complete(other, workload));
  return workload::TimingRun(session, workload, options, run).Run(complete);
}

}  // namespace farcall
