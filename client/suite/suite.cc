// RunSuite and Validate of farcall/suite.h.
#include "farcall/suite.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/match.h"
#include "client/suite/baseline.h"
#include "client/suite/revision.h"
#include "client/workload/device_name.h"
#include "client/workload/fingerprint.h"
#include "client/workload/load.h"
#include "client/workload/refuse.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"

namespace farcall::suite {
namespace {

using RowStatus = SuiteRow::Status;

constexpr size_t kMostRows = 10'000;

// One point of one benchmark.
struct Case {
  SuiteBenchmark benchmark;
  std::map<std::string, int64_t> point;
};

std::vector<Case> CasesOf(const SuiteBenchmark& benchmark) {
  Validate(benchmark.workload);
  std::vector<Case> cases;
  for (const workload::Point& point :
       workload::Sweep(benchmark.workload.inputs.dims, workload::NamesFor({}))) {
    SuiteBenchmark& one = cases.emplace_back(Case{benchmark, point.swept}).benchmark;
    for (Dim& dim : one.workload.inputs.dims) {
      if (dim.values.size() == 1) continue;
      dim.values = {Cat(point.swept.at(dim.name))};
      one.name += Cat("/", dim.name, "=", dim.values[0]);
    }
  }
  return cases;
}

std::vector<Case> ChosenCases(const Suite& suite, const SuiteOptions& options) {
  if (suite.benchmarks.empty()) Refuse("the suite has no benchmarks");
  const std::set<std::string> wanted(options.only.begin(), options.only.end());
  std::set<std::string> unmatched = wanted;
  std::set<std::string> names;
  std::vector<Case> chosen;
  for (const SuiteBenchmark& benchmark : suite.benchmarks) {
    if (benchmark.name.empty()) Refuse("each benchmark needs a name");
    absl::StatusOr<std::vector<Case>> cases = Catch([&] { return CasesOf(benchmark); });
    ThrowIfError(WithContext(cases.status(), benchmark.name));
    unmatched.erase(benchmark.name);
    for (Case& one : *cases) {
      const std::string& name = one.benchmark.name;
      if (!names.insert(name).second) Refuse("two benchmarks are named '", name, "'");
      if (names.size() > kMostRows) Refuse("a suite may have ", kMostRows, " rows at most");
      unmatched.erase(name);
      if (wanted.empty() || wanted.contains(name) || wanted.contains(benchmark.name)) {
        chosen.push_back(std::move(one));
      }
    }
  }
  if (!unmatched.empty()) Refuse("the suite has no benchmark named '", *unmatched.begin(), "'");
  return chosen;
}

// One run of RunSuite, on the stack of the thread that asked for it.
class SuiteRun {
 public:
  SuiteRun(Session& session, const Suite& suite, const SuiteOptions& options)
      : session_(session), suite_(suite), options_(options), cases_(ChosenCases(suite, options)) {}

  SuiteResult Run() {
    SuiteResult result = {suite_.name, options_.baseline.string(), options_.fail_if_slower};
    if (!options_.baseline.empty()) baseline_.emplace(options_.baseline);
    // A baseline from another device is refused before any time is spent.
    for (const Case& one : cases_) {
      const Workload& job = one.benchmark.workload;
      SuiteRow& row = result.rows.emplace_back(SuiteRow{one.benchmark.name});
      Attempt(row, [&] {
        const DLDevice place = workload::ChooseDevice(session_, job.device, job.module.name);
        row.device = workload::NameOfDevice(session_, place);
      });
      if (baseline_ && !row.device.empty()) baseline_->RequireDevice(row.name, row.device);
    }
    if (!options_.against.empty()) {
      if (options_.on_progress) options_.on_progress({0, cases_.size(), ""});
      result.against = revision_.emplace(suite_, options_.against).label();
    }
    for (size_t i = 0; i < cases_.size(); ++i) {
      SuiteRow& row = result.rows[i];
      if (options_.on_progress) options_.on_progress({i, cases_.size(), row.name});
      if (row.status != RowStatus::kFailed) Attempt(row, [&] { Measure(cases_[i], row); });
      if (options_.on_row) options_.on_row(row);
    }
    return result;
  }

 private:
  // Throws a failure that is not the benchmark's own.
  void StopIfFatal(const absl::Status& status) {
    if (status.ok()) return;
    if (KindOf(status) == ErrorKind::kCancelled) ThrowIfError(status);
    session_.Info();  // Throws if the session has ended.
    workload::StopIfInterrupted(session_);
  }

  void Attempt(SuiteRow& row, const std::function<void()>& body) {
    const absl::Status status = Catch(body);
    StopIfFatal(status);
    if (status.ok()) return;
    row.status = RowStatus::kFailed;
    row.message = Cat(status.message());
  }

  void Measure(const Case& one, SuiteRow& row) {
    const Workload& job = one.benchmark.workload;
    BenchOptions bench = one.benchmark.options;
    // Bonferroni's correction: the rows share one chance of error.
    bench.confidence = 1 - (1 - bench.confidence) / static_cast<double>(cases_.size());

    row.inputs = workload::Fingerprint(job.inputs.arguments, job.inputs.seed);
    absl::Status earlier = absl::OkStatus();
    if (revision_) earlier = Catch([&] { row.record = CompareWithRevision(job, bench); });
    StopIfFatal(earlier);
    // The server names the side, and a rare fault might not come again.
    if (absl::StartsWith(earlier.message(), "B: ")) ThrowIfError(earlier);
    // If this works, what went wrong was the earlier side.
    if (!row.record) row.record = Bench(session_, job, one.benchmark.options).front();
    if (baseline_ && baseline_->Has(row.name)) {
      earlier =
          Catch([&] { baseline_->CompareWith(row, bench.margin, bench.confidence, *row.record); });
    }
    row.record->point = one.point;

    if (row.record->comparison) return ApplyGate(row);
    if (!revision_ && !baseline_) return;
    row.status = earlier.ok() ? RowStatus::kNew : RowStatus::kCannotTell;
    row.message = earlier.ok() ? "there is nothing to compare it with"
                               : Cat("it cannot be compared: ", earlier.message());
  }

  // A set-up call or a library that is missing gives the same kind of error as a missing function.
  bool LacksFunction(const Workload& job) {
    const DLDevice device = workload::ChooseDevice(session_, job.device, job.module.name);
    const ModuleSpec spec = workload::WithSteps(job.module, job.function, {});
    const Module module = workload::LoadModule(session_, spec, device, {}).module;
    session_.Functions(module);  // Throws if it cannot be loaded.
    const absl::Status status =
        Catch([&] { session_.SignatureOf(session_.Function(module, job.function)); });
    return absl::IsNotFound(status);
  }

  // Null if the module or the function is new.
  std::optional<Record> CompareWithRevision(const Workload& job, BenchOptions bench) {
    const std::optional<ModuleSpec> module = revision_->Earlier(job.module);
    if (!module) return std::nullopt;
    Workload earlier = job;
    earlier.module = *module;
    if (job.check.reference)
      earlier.check.reference = workload::Complete(*job.check.reference, job);
    bench.gate = options_.fail_if_slower;
    absl::StatusOr<Record> compared = Catch([&] {
      return Compare(session_, earlier, {job.module, job.function}, bench).front();
    });
    if (absl::IsNotFound(compared.status()) && LacksFunction(earlier)) return std::nullopt;
    Record record = ValueOrThrow(std::move(compared));
    record.sides[0].module = Cat(job.module.name, " [", revision_->label(), "]");
    record.sides[0].cflags = record.sides[1].cflags;
    return record;
  }

  void ApplyGate(SuiteRow& row) const {
    if (!options_.fail_if_slower) return;
    const GateResult gate = Gate({&*row.record, 1}, *options_.fail_if_slower);
    if (gate.passed()) return;
    const bool is_sure = gate.status == GateResult::Status::kSlower;
    row.status = is_sure ? RowStatus::kSlower : RowStatus::kCannotTell;
    row.message = Cat(is_sure ? "it is" : "it may be", " more than ",
                      100 * *options_.fail_if_slower, "% slower");
    if (!is_sure) row.message += "; raise its budget, or use a quieter machine";
  }

  Session& session_;
  const Suite& suite_;
  const SuiteOptions& options_;
  const std::vector<Case> cases_;
  std::optional<Revision> revision_;
  std::optional<Baseline> baseline_;
};

}  // namespace
}  // namespace farcall::suite

namespace farcall {

SuiteRow::Status SuiteResult::status() const {
  SuiteRow::Status worst = SuiteRow::Status::kPassed;
  for (const SuiteRow& row : rows) {
    const bool counts = row.status == SuiteRow::Status::kFailed ||
                        (fail_if_slower && row.status != SuiteRow::Status::kNew);
    if (counts) worst = std::max(worst, row.status);
  }
  return worst;
}

void Validate(const Suite& suite, const SuiteOptions& options) {
  const std::vector<suite::Case> cases = suite::ChosenCases(suite, options);
  if (!options.against.empty() && !options.baseline.empty()) {
    Refuse("a suite is compared with a revision or with a baseline, not with both");
  }
  if (const std::optional<double> gate = options.fail_if_slower) {
    if (options.against.empty() && options.baseline.empty()) {
      Refuse("the gate needs something to compare with: a revision (against) or a baseline");
    }
    if (!std::isfinite(*gate) || *gate < 0) {
      Refuse("the gate needs a fraction, such as 0.03, but got ", *gate);
    }
  }
  if (!options.against.empty()) suite::Repository(suite::FolderOf(suite)).Resolve(options.against);
  if (options.baseline.empty()) return;
  const suite::Baseline baseline(options.baseline);
  const auto is_stored = [&](const suite::Case& one) { return baseline.Has(one.benchmark.name); };
  if (std::ranges::none_of(cases, is_stored)) {
    Refuse("the baseline ", options.baseline.string(), " has none of these benchmarks");
  }
}

SuiteResult RunSuite(Session& session, const Suite& suite, const SuiteOptions& options) {
  Validate(suite, options);
  return suite::SuiteRun(session, suite, options).Run();
}

}  // namespace farcall
