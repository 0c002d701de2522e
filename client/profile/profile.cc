// Profile, ProfileBoth and the parsers of farcall/profile.h.
#include "farcall/profile.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/profile/formats.h"
#include "client/profile/remarks.h"
#include "client/profile/roofline.h"
#include "client/profile/shares.h"
#include "client/profile/side_profile.h"
#include "client/session/remote.h"
#include "client/session/session_bench.h"
#include "client/workload/load.h"
#include "client/workload/refuse.h"
#include "client/workload/sides.h"
#include "client/workload/timing.h"

namespace farcall::profile {
namespace {

using prototypes::LibraryFile;

// Threads that wait for each other are seldom busy all of the time.
constexpr double kIdleShareOfThread = 0.3;
constexpr double kMostRoofThreads = 256;

// One run of Profile or ProfileBoth, on the stack of the thread that asked for it.
class ProfileRun {
 public:
  ProfileRun(Session& session, const Workload& job, const ProfileOptions& options,
             const RunOptions& run)
      : session_(session), job_(job), options_(options), run_(run) {}

  std::vector<ProfileResult> Run(const std::vector<Implementation>& others) {
    if (options_.duration.count() <= 0) Refuse("a profile's duration must be above zero");
    if (!options_.keep.empty()) ThrowIfError(MakeFolders(options_.keep));
    modules_ = {workload::WithSteps(job_.module, job_.function, job_.options)};
    for (const Implementation& other : others) {
      modules_.push_back(workload::WithSteps(other.module, other.function, job_.options));
    }
    RunOptions run = run_;
    run.on_record = [this](const Record& record) {
      ProfileResult& result = results_.back();
      result.record = record;
      if (record.comparison) result.changes = FindChanges(result);
      if (run_.on_record) run_.on_record(record);
      if (options_.on_result) options_.on_result(result);
    };
    workload::TimeWith(std::bind_front(&ProfileRun::Measure, this), session_, job_, others,
                       options_.bench, run);
    return std::move(results_);
  }

 private:
  std::vector<CompareResult> Measure(const std::vector<BenchSide>& sides, const BenchOptions& bench,
                                     PackedArgs args) {
    client::Profiles profiles;
    profiles.request.set_sampler(static_cast<v1::ProfileRequest::Sampler>(options_.sampler));
    profiles.request.set_duration_ns(options_.duration.count());
    std::vector<CompareResult> times = client::RunBench(session_, sides, bench, args, &profiles);
    if (profiles.taken.size() != sides.size()) {
      throw Error(ErrorKind::kUnsupported, "the server takes no profiles; upgrade it");
    }
    ProfileResult& result = results_.emplace_back();
    for (size_t i = 0; i < sides.size(); ++i) {
      const BenchResult& own_times = i == 0 ? times[0].a : times[0].b;
      const std::shared_ptr<const LibraryFile> file = FileOf(sides[i].function);
      SideProfile& side = result.sides.emplace_back(ReadSideProfile(
          profiles.taken[i], own_times, session_.Info().triple, SearchFor(file, modules_[i])));
      Attempt("there are no remarks", side, [&] { AddRemarksOf(i, side); });
      Attempt("there is no roofline", side, [&] {
        side.roofline = RooflineOf(profiles.taken[i], own_times, side, args, modules_[i]);
      });
      if (!options_.keep.empty()) Keep(i, file.get(), side);
    }
    return times;
  }

  // The profile is worth having without the part that failed.
  static void Attempt(std::string_view outcome, SideProfile& side, absl::FunctionRef<void()> part) {
    const absl::Status status = Catch(part);
    if (status.ok()) return;
    if (KindOf(status) == ErrorKind::kCancelled) ThrowIfError(status);
    side.notes.push_back(Cat(outcome, ": ", status.message()));
  }

  std::shared_ptr<const LibraryFile> FileOf(const PackedFunc& function) const {
    return std::dynamic_pointer_cast<const LibraryFile>(
        client::Handle::Of(*client::ConnectionOf(session_), function).lines);
  }

  LibrarySearch SearchFor(const std::shared_ptr<const LibraryFile>& own,
                          const ModuleSpec& module) const {
    LibrarySearch search = {.sysroot = module.build.sysroot};
    if (own != nullptr) search.sent.push_back(own);
    for (const auto& known : client::ConnectionOf(session_)->backtraces().Libraries()) {
      if (auto file = std::dynamic_pointer_cast<const LibraryFile>(known)) {
        search.sent.push_back(std::move(file));
      }
    }
    return search;
  }

  void AddRemarksOf(size_t index, SideProfile& side) {
    if (std::ranges::none_of(side.hot_code, &HotCode::is_loop)) return;
    if (!remarks_.contains(index)) remarks_[index] = CompileForRemarks(session_, modules_[index]);
    AddRemarks(remarks_[index], side.hot_code);
  }

  std::optional<Roofline> RooflineOf(const v1::Profile& sent, const BenchResult& times,
                                     SideProfile& side, PackedArgs args, const ModuleSpec& module) {
    // A model's traffic is mostly its weights, which are not among its tensors.
    const bool knows_work = times.gflops || times.gbytes_per_s ||
                            (sent.tensor_bytes() != 0 && !times.conditions.runtime);
    if (options_.roofs == Roofs::kOff || !sent.has_code() || !knows_work) return std::nullopt;
    if (times.conditions.emulated) throw Error(ErrorKind::kUnsupported, "the CPU is emulated");
    RoofRequest request = {
        .device = Cat(times.conditions.cpu, " ", times.conditions.governor.value_or("")),
        .threads = static_cast<int>(
            std::clamp(std::ceil(side.busy_threads - kIdleShareOfThread), 1.0, kMostRoofThreads)),
        .cache_bytes = {sent.code().cache_bytes().begin(), sent.code().cache_bytes().end()},
        .cpus = options_.bench.cpus,
        .build = module.build};
    for (size_t i = 0; i < args.size(); ++i) {
      request.is_double |= args[i].IsObjectRef<Tensor>() &&
                           internal::Same(args[i].As<Tensor>().dtype(), DataTypeOf<double>());
    }
    request.may_be_kept = options_.roofs == Roofs::kKept;
    const std::pair key(request.threads, request.is_double);
    if (!roofs_.contains(key)) roofs_[key] = FindRoofs(session_, request, run_);
    auto [roofline, was_disturbed] = roofs_[key];
    if (was_disturbed) {
      side.notes.emplace_back("the roofs may be too low, and are not kept: the device was busy");
    }
    const double bytes = static_cast<double>(sent.bytes_read() + sent.bytes_written());
    roofline.gflops = times.gflops;
    roofline.gbytes_per_s = times.gbytes_per_s.value_or(bytes / std::max(times.median_ns, 0.1));
    // Its data is no larger than what it moves, nor than its tensors if it has any.
    auto working_set = static_cast<uint64_t>(roofline.gbytes_per_s * times.median_ns);
    if (sent.tensor_bytes() != 0) working_set = std::min(working_set, sent.tensor_bytes());
    PlaceUnderRoofs(options_.bench.cold_cache ? UINT64_MAX : working_set, roofline);
    return roofline;
  }

  void Keep(size_t index, const LibraryFile* file, SideProfile& side) const {
    const std::filesystem::path source = modules_[index].name;
    const auto image = file != nullptr && compile::NeedsBuilding(source) ? file->Open() : nullptr;
    if (image == nullptr) {
      side.notes.push_back(Cat("no library was built for ", source.string(), ", so none is kept"));
      return;
    }
    const char* suffix = modules_.size() == 1 ? ".so" : index == 0 ? ".a.so" : ".b.so";
    side.kept = options_.keep / Cat(source.stem().string(), suffix);
    size_t size = 0;
    const char* bytes = elf_rawfile(image->elf(), &size);
    ThrowIfError(WriteFile(side.kept, {bytes, size}));
  }

  Session& session_;
  const Workload& job_;
  const ProfileOptions& options_;
  const RunOptions& run_;
  std::vector<ModuleSpec> modules_;  // One for each side.
  std::map<size_t, std::vector<Remark>> remarks_;
  std::map<std::pair<int, bool>, FoundRoofs> roofs_;  // By threads, and whether they are in f64.
  std::vector<ProfileResult> results_;
};

// `names` are in the order of the enumerators.
template <typename Enum>
Enum ParseChoice(std::string_view name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) Refuse("'", name, "' is not one of ", absl::StrJoin(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace
}  // namespace farcall::profile

namespace farcall {

std::vector<ProfileResult> Profile(Session& session, const Workload& workload,
                                   const ProfileOptions& options, const RunOptions& run) {
  return profile::ProfileRun(session, workload, options, run).Run({});
}

std::vector<ProfileResult> ProfileBoth(Session& session, const Workload& workload,
                                       const Implementation& b, const ProfileOptions& options,
                                       const RunOptions& run) {
  return profile::ProfileRun(session, workload, options, run)
      .Run({workload::Complete(b, workload)});
}

ProfileFormat ParseProfileFormat(std::string_view name) {
  return profile::ParseChoice<ProfileFormat>(name, {"table", "json", "html", "pprof"});
}

ProfileSampler ParseProfileSampler(std::string_view name) {
  return profile::ParseChoice<ProfileSampler>(name, {"any", "perf", "timer"});
}

Roofs ParseRoofs(std::string_view name) {
  return profile::ParseChoice<Roofs>(name, {"kept", "fresh", "off"});
}

std::string FormatProfiles(std::span<const ProfileResult> results, ProfileFormat format) {
  if (results.empty()) Refuse("there are no profiles");
  constexpr std::string (*kWriters[])(std::span<const ProfileResult>) = {
      profile::ToText, profile::ToJson, profile::ToHtml, profile::ToPprof};
  return kWriters[static_cast<int>(format)](results);
}

}  // namespace farcall
