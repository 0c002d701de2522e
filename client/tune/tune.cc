// Tune and Validate of farcall/tune.h.
#include "farcall/tune.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "client/compile/compile.h"
#include "client/session/connection.h"
#include "client/tune/devices.h"
#include "client/tune/final.h"
#include "client/tune/identity.h"
#include "client/tune/search.h"
#include "client/tune/standings.h"
#include "client/workload/device_name.h"
#include "client/workload/refuse.h"
#include "client/workload/sides.h"

namespace farcall::tune {
namespace {

using Phase = TuneProgress::Phase;

// A batch has this many candidates at most for each compiler or device.
constexpr size_t kLongestBatch = 16;
// It takes no more than this share of what is left of the run, so that the search can learn.
constexpr size_t kBatchesInRest = 4;
// By default the final lasts as long as the trials did.
constexpr std::chrono::milliseconds kShortestFinal(2000);
// A winner whose rare slow calls add more than this may have kept steadier rivals out of the final.
constexpr double kNotableStallFactor = 1.2;
// A step of the final starts workers and makes more calls than a trial does.
constexpr int kFinalLimitFactor = 10;
// When none of so many has worked, the candidates are probably not to blame. Those that timed out
// are slow and not hung, and the job may have a mistake.
constexpr size_t kTrialsBeforeDoubt = 12;
constexpr int kMostJobs = 1024;

std::vector<CandidateId> Pick(const std::vector<CandidateId>& ids,
                              const std::vector<size_t>& indices) {
  std::vector<CandidateId> picked;
  picked.reserve(indices.size());
  for (const size_t index : indices) picked.push_back(ids[index]);
  return picked;
}

std::vector<std::string> UnmentionedMacros(const std::vector<TuneParameter>& parameters,
                                           const std::set<std::filesystem::path>& files) {
  std::vector<std::string> names;
  for (const TuneParameter& parameter : parameters) {
    const auto mentions = [&](const std::filesystem::path& file) {
      // The headers of a .cu file are not listed.
      return compile::ExtensionOf(file) == ".cu" ||
             absl::StrContains(ReadFile(file).value_or(""), parameter.name);
    };
    if (parameter.kind != TuneParameter::Kind::kDefine || files.empty()) continue;
    if (std::ranges::none_of(files, mentions)) names.push_back(parameter.name);
  }
  return names;
}

// One run of Tune, on the stack of the thread that asked for it. It goes through batches of
// candidates: all of a batch are compiled, and then all are measured, with a thread for each
// device.
class TuningRun {
 public:
  TuningRun(const Workload& job, const TuneOptions& options)
      : job_(job), options_(options), space_(job, options), builds_(options.jobs) {
    if (options.store.empty()) return;
    store_.emplace(options.store);
    store_->Require(IdentityOf(job, options));
  }

  TuneResult Run(Devices& devices) {
    devices_ = &devices;
    Search search(space_, std::random_device()());
    devices.WithOne([&](Session& session) { Prepare(session, search); });
    for (size_t count = 0; (count = BatchSize()) != 0;) {
      const std::vector<CandidateId> batch = search.Next(count, standings_.Ranking(), Spent());
      if (batch.empty()) break;
      Screen(batch);
      const bool has_many = standings_.size() >= kTrialsBeforeDoubt;
      if (has_many) RefuseIfMistyped();
      ScreenAgain(/*may_relent=*/has_many);
      builds_.KeepOnly(WorkloadsOf(standings_.Contenders()));
    }
    RefuseIfMistyped();
    ScreenAgain(/*may_relent=*/true);
    if (standings_.size() == 0) Refuse("no candidate that meets the conditions could be found");
    std::vector<TuneCandidate> finalists;
    while (finalists.empty() && standings_.Best()) {
      devices.WithOne([&](Session& session) { finalists = Decide(session); });
    }
    return Result(std::move(finalists));
  }

 private:
  void Prepare(Session& session, Search& search) {
    began_ = Clock::now();
    device_ = workload::NameOfDevice(
        session, workload::ChooseDevice(session, job_.device, job_.module.name));
    const Duration timeout =
        job_.options.timeout.value_or(client::ConnectionOf(session)->options().timeout);
    if (timeout != Duration::zero()) given_limit_ = timeout;
    if (job_.check.reference) {
      reference_.emplace(Reference::Make(session, job_, space_.WorkloadOf(space_.first())));
    }

    const absl::MutexLock lock(&mutex_);
    if (!store_) return;
    store_->Require({{"device", device_}});
    if (!job_.inputs.specs.empty()) store_->RequireFiles({job_.inputs.specs});
    if (reference_) store_->RequireFiles(reference_->built.files);
    for (const Trial& trial : store_->trials()) {
      const std::optional<CandidateId> id = space_.Find(trial.candidate.defines);
      if (!id) continue;
      search.Exclude(*id);
      standings_.Add(*id, trial);
    }
  }

  bool IsLate() const { return Clock::now() - began_ >= options_.time && standings_.size() != 0; }

  // The fraction of the time or of the candidates that has gone, whichever is more.
  double Spent() const {
    const double time = (Clock::now() - began_) / std::chrono::duration<double>(options_.time);
    if (options_.max_candidates == 0) return time;
    return std::max(time, static_cast<double>(standings_.size()) / options_.max_candidates);
  }

  size_t BatchSize() const {
    if (Spent() >= 1 && standings_.size() != 0) return 0;
    const size_t width = std::max(builds_.jobs(), devices_->width());
    size_t count = 2 * width;
    if (screened_ != 0) {
      const std::chrono::duration<double> spent = Clock::now() - began_;
      const double fitting = (options_.time - spent) / spent * static_cast<double>(screened_);
      count = static_cast<size_t>(
          std::clamp<double>(fitting / kBatchesInRest, width, kLongestBatch * width));
    }
    if (options_.max_candidates == 0) return count;
    const size_t left = options_.max_candidates - standings_.size();
    return std::min({count, left, std::max(width, left / kBatchesInRest)});
  }

  std::vector<Workload> WorkloadsOf(const std::vector<CandidateId>& ids) const {
    std::vector<Workload> workloads;
    workloads.reserve(ids.size());
    for (const CandidateId id : ids) workloads.push_back(space_.WorkloadOf(id));
    return workloads;
  }

  void Compile(Session& session, const std::vector<CandidateId>& ids) {
    const std::vector<Workload> workloads = WorkloadsOf(ids);
    builds_.Add(session, workloads, [&] { Report(Phase::kCompiling); });
    const absl::MutexLock lock(&mutex_);
    std::set<std::filesystem::path> files;
    for (const Workload& variant : workloads) {
      const Build& build = builds_.Of(variant);
      if (!build.ok()) continue;
      files.insert(build->files.begin(), build->files.end());
      if (build->library == nullptr) continue;
      compiler_ = build->library->compiler;
      if (store_) store_->Require({{"compiler", compiler_}});
    }
    if (store_) store_->RequireFiles({files.begin(), files.end()});
    files_.merge(files);
  }

  Entrant EntrantOf(CandidateId id) const {
    Entrant entrant = {.workload = space_.WorkloadOf(id), .options = options_.bench};
    const Build& build = builds_.Of(entrant.workload);
    ThrowIfError(build.status());
    entrant.built = &*build;
    entrant.options.flops = space_.Substitute(entrant.options.flops, id);
    entrant.options.bytes = space_.Substitute(entrant.options.bytes, id);
    return entrant;
  }

  // Only the thread that has the session may use its tester.
  Tester& TesterOf(Session& session) {
    const std::shared_ptr<client::Connection>& connection = client::ConnectionOf(session);
    {
      const absl::MutexLock lock(&mutex_);
      const auto known = testers_.find(connection);
      if (known != testers_.end()) return known->second;
    }
    if (const std::string name = workload::NameOfDevice(session, DeviceOf(job_)); name != device_) {
      Refuse("the pool has both '", device_, "' and '", name, "'; pick one kind by a label");
    }
    const Reference* reference = reference_ ? &*reference_ : nullptr;
    const absl::MutexLock lock(&mutex_);
    return testers_.try_emplace(connection, session, reference, options_.name_flags).first->second;
  }

  void Screen(const std::vector<CandidateId>& batch) {
    devices_->WithOne([&](Session& session) { Compile(session, batch); });
    devices_->ForEach(batch.size(), [&](Session& session, size_t i) {
      workload::StopIfInterrupted(session);
      if (IsLate()) return;
      if (const Build& build = builds_.Of(space_.WorkloadOf(batch[i])); !build.ok()) {
        Keep(batch[i], {{.status = TuneCandidate::Status::kCompileError,
                         .message = Cat(build.status().message())}});
      } else {
        const std::optional<Trial> best = standings_.Best();
        Keep(batch[i], TesterOf(session).Screen(EntrantOf(batch[i]),
                                                given_limit_.value_or(standings_.Limit()),
                                                best ? best->cost : HUGE_VAL));
      }
      Report(Phase::kMeasuring);
    });
    screened_ += batch.size();
    const absl::MutexLock lock(&mutex_);
    if (!devices_->keeps_sessions()) testers_.clear();
  }

  // Tries again those that timed out under a limit that has turned out to be too short.
  void ScreenAgain(bool may_relent) {
    while (!IsLate()) {
      if (may_relent) standings_.Relent();
      const std::vector<CandidateId> again =
          standings_.TimedOutBefore(given_limit_.value_or(standings_.Limit() / 2));
      if (again.empty()) return;
      Screen(again);
    }
  }

  void RefuseIfMistyped() const {
    if (const auto mistake = standings_.CommonMistake()) Refuse(*mistake);
  }

  // Whether only a change that the store watches could alter the outcome. It knows nothing of a
  // missing header, a full disk or what a callable computes, and those failures are quick to find
  // again.
  bool Lasts(TuneCandidate::Status status) const {
    using enum TuneCandidate::Status;
    if (status == kWrongResult)
      return !job_.check.reference || !job_.check.reference->local.defined();
    return status != kCompileError && status != kFailed;
  }

  void Keep(CandidateId id, Trial trial) {
    trial.candidate.defines = space_.DefinesOf(id);
    const absl::MutexLock lock(&mutex_);
    if (store_ && Lasts(trial.candidate.status)) store_->Add(trial);
    if (!trial.shapes.empty()) input_shapes_.insert(trial.shapes);
    standings_.Add(id, std::move(trial));
  }

  // Gives the finalists from the winner down, or none if the standings have had to be corrected.
  std::vector<TuneCandidate> Decide(Session& session) {
    std::vector<CandidateId> ids = standings_.Contenders();
    Compile(session, ids);
    Tester& tester = TesterOf(session);
    const Duration limit =
        std::max(given_limit_.value_or(Duration()), kFinalLimitFactor * standings_.Limit());
    const Duration budget =
        options_.bench.budget.value_or(std::max<Duration>(kShortestFinal, standings_.Spent()));
    const auto is_faulty = [&](CandidateId id, std::optional<Duration> sampling) {
      const Trial trial = tester.Verify(EntrantOf(id), limit, sampling);
      if (!trial.worked()) Keep(id, trial);
      return !trial.worked();
    };

    const absl::StatusOr<std::vector<Finalist>> order = Catch([&] {
      if (ids.size() > kMostFinalists) {
        std::vector<double> works = WorksOf(ids);
        for (size_t i = 0; i < ids.size(); ++i)
          works[i] /= standings_.Of(ids[i]).stall_factor.value_or(1);
        const auto turns = tester.TakeTurns(ContendersOf(ids), kQualifyingRounds, {}, limit);
        ids = Pick(ids, Qualify(turns, works));
      }
      return Race(tester, ids, budget, limit);
    });
    if (order.ok()) {
      if (AllowForStalls(ids, *order) || is_faulty(ids[order->front().index], std::nullopt))
        return {};
      return Describe(ids, *order);
    }
    // Many calls have shown a fault that a few did not. Each finalist is tried alone for it.
    const auto is_to_blame = [&](CandidateId id) { return is_faulty(id, budget / 2); };
    if (KindOf(order.status()) == ErrorKind::kCancelled || std::ranges::none_of(ids, is_to_blame)) {
      ThrowIfError(WithContext(order.status(), "the final"));
    }
    return {};
  }

  // Screening is too short to meet a rare slow call. If the winner has such calls, this adds them
  // to the finalists' costs, so that others may take their places. Gives whether it has.
  bool AllowForStalls(const std::vector<CandidateId>& ids, const std::vector<Finalist>& order) {
    const Finalist& winner = order.front();
    if (winner.placing.stall_factor < kNotableStallFactor ||
        standings_.Of(ids[winner.index]).stall_factor ||
        standings_.Ranking().size() == ids.size()) {
      return false;
    }
    for (const auto& [index, placing] : order) {
      Trial trial = standings_.Of(ids[index]);
      if (trial.stall_factor) continue;
      trial.stall_factor = std::max(1.0, placing.stall_factor);
      trial.cost *= *trial.stall_factor;
      standings_.Add(ids[index], std::move(trial));
    }
    return true;
  }

  std::vector<Finalist> Race(Tester& tester, const std::vector<CandidateId>& ids, Duration budget,
                             Duration limit) {
    if (ids.size() == 1) return {{0, {.median_ns = *standings_.Of(ids[0]).candidate.median_ns}}};
    return RunFinal(WorksOf(ids), budget, [&](const std::vector<size_t>& left, Duration share) {
      Report(Phase::kFinal, left.size());
      return tester.Heat(ContendersOf(Pick(ids, left)), share, limit);
    });
  }

  std::vector<Entrant> ContendersOf(const std::vector<CandidateId>& ids) const {
    std::vector<Entrant> entrants;
    entrants.reserve(ids.size());
    for (const CandidateId id : ids) {
      entrants.emplace_back(EntrantOf(id)).call_ns = *standings_.Of(id).candidate.median_ns;
    }
    return entrants;
  }

  std::vector<double> WorksOf(const std::vector<CandidateId>& ids) const {
    std::vector<double> work;
    work.reserve(ids.size());
    for (const CandidateId id : ids) work.push_back(WorkOf(standings_.Of(id).candidate));
    return work;
  }

  std::vector<TuneCandidate> Describe(const std::vector<CandidateId>& ids,
                                      const std::vector<Finalist>& order) {
    std::vector<TuneCandidate> finalists;
    for (const auto& [index, placing] : order) {
      TuneCandidate& candidate = finalists.emplace_back(standings_.Of(ids[index]).candidate);
      for (std::optional<double>* rate : {&candidate.gflops, &candidate.gbytes_per_s}) {
        if (*rate && placing.median_ns > 0) **rate *= *candidate.median_ns / placing.median_ns;
      }
      candidate.median_ns = placing.median_ns;
      candidate.ratio = placing.ratio;
      candidate.ratio_ci = placing.ci;
    }
    warnings_ = order[0].placing.warnings;
    return finalists;
  }

  void Report(Phase phase, size_t finalists = 0) {
    if (!options_.on_progress) return;
    const absl::MutexLock lock(&reporting_);
    TuneProgress progress = {phase, standings_.size(), space_.size(), finalists};
    if (const std::optional<Trial> best = standings_.Best()) progress.best = best->candidate;
    options_.on_progress(progress);
  }

  TuneResult Result(std::vector<TuneCandidate> finalists) {
    TuneResult result = {job_.module.name,     job_.function, device_,  space_.parameters(),
                         std::move(finalists), space_.size(), warnings_};
    std::set<Defines> listed;
    for (const TuneCandidate& finalist : result.candidates) listed.insert(finalist.defines);
    for (TuneCandidate& candidate : standings_.Candidates()) {
      if (!listed.contains(candidate.defines)) result.candidates.push_back(std::move(candidate));
    }
    const char* dashes = options_.name_flags ? "--" : "";
    if (!job_.check.reference && job_.check.expect.empty()) {
      result.warnings.push_back(Cat("no result was checked; give ", dashes, "reference"));
    }
    const absl::MutexLock lock(&mutex_);
    for (const std::string& name : UnmentionedMacros(options_.parameters, files_)) {
      result.warnings.push_back(
          Cat("neither the source nor its own headers mention ", name, "; is it misspelt?"));
    }
    result.compiler = compiler_;
    result.cflags = compile::JoinWords(job_.module.build.flags);
    if (input_shapes_.size() > 1 && options_.bench.flops.empty() && options_.bench.bytes.empty()) {
      result.warnings.push_back(Cat("the candidates' inputs differ in size; give ", dashes,
                                    "flops or ", dashes, "bytes to rank them by rate"));
    }
    return result;
  }

  const Workload& job_;
  const TuneOptions& options_;
  const Space space_;
  Standings standings_;

  // These do not change while a batch is measured.
  Builds builds_;
  Devices* devices_ = nullptr;
  Clock::time_point began_;
  std::string device_;
  std::optional<Reference> reference_;
  std::optional<Duration> given_limit_;
  size_t screened_ = 0;  // By this run.
  std::vector<std::string> warnings_;

  absl::Mutex reporting_;  // Held during `on_progress`.
  absl::Mutex mutex_;
  std::string compiler_ ABSL_GUARDED_BY(mutex_);
  std::optional<Store> store_ ABSL_GUARDED_BY(mutex_);
  std::map<std::shared_ptr<client::Connection>, Tester> testers_ ABSL_GUARDED_BY(mutex_);
  std::set<std::filesystem::path> files_ ABSL_GUARDED_BY(mutex_);  // Those of all the builds.
  std::set<std::string> input_shapes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace farcall::tune

namespace farcall {

void Validate(const Workload& workload, const TuneOptions& options) {
  const tune::Space space(workload, options);
  const Workload first = space.WorkloadOf(space.first());
  Validate(first, RunOptions{.name_flags = options.name_flags});
  workload::CheckPlaceholders(first, workload::NamesFor({.name_flags = options.name_flags}));
  const std::string& module = workload.module.name;
  const bool is_file = workload::IsFileName(module);
  for (const TuneParameter& parameter : options.parameters) {
    if (parameter.kind == TuneParameter::Kind::kLaunch) {
      if (space.IsUsed(parameter.name)) continue;
      Refuse("nothing uses ", parameter.name, "; name it in the grid, the block or a dim");
    }
    if (is_file && compile::NeedsBuilding(module)) continue;
    Refuse(module, " is not source, so ", parameter.name, " cannot change how it is compiled");
  }
  if (is_file) ThrowIfError(InputFile::Open(module).status());
  if (!workload.check.output_specs.empty()) Refuse("only a single call takes output specs");
  const BenchOptions& bench = options.bench;
  if (bench.reference.defined() || !bench.expect.empty() || bench.in_place) {
    Refuse("tuning takes its check from the workload, and never works in place");
  }
  if (options.time <= Duration::zero()) Refuse("the time for tuning must be above zero");
  if (options.jobs < 0 || options.jobs > tune::kMostJobs) {
    Refuse("jobs may be ", tune::kMostJobs, " at most, and not negative");
  }
}

TuneResult Tune(Session& session, const Workload& workload, const TuneOptions& options) {
  Validate(workload, options);
  tune::OneSession devices(session);
  return tune::TuningRun(workload, options).Run(devices);
}

TuneResult Tune(const Pool& pool, const Workload& workload, const TuneOptions& options,
                const PoolRequest& request, const SessionOptions& session) {
  Validate(workload, options);
  tune::TuningRun run(workload, options);
  tune::PoolDevices devices(pool, request, session);
  return run.Run(devices);
}

}  // namespace farcall
