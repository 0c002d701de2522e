#include "client/profile/roofline.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/compile/compile.h"
#include "client/compile/object_cache.h"
#include "client/profile/peaks_source.h"
#include "common/wire/sha256.h"

namespace farcall::profile {
namespace {

// For a device that does not list its caches. Every CPU that runs Linux has this much.
constexpr uint64_t kAssumedFirstCache = 32 << 10;
constexpr size_t kMostCacheLevels = 4;
constexpr uint64_t kBufferStep = 4096;
// The buffer that measures the memory is this many times the last cache, within these.
constexpr uint64_t kMemoryOverCache = 6;
constexpr uint64_t kLeastMemoryBuffer = 64 << 20;
constexpr uint64_t kMostMemoryBuffer = 1 << 30;
// The share of a measurement's time that other work may take.
constexpr double kMostLoad = 0.2;
// Without a count of its flops, a function is called memory-bound from this share of the roof.
constexpr double kNearMemoryRoof = 0.4;
// The roofs are of simple loops, and another may beat them by this factor.
constexpr double kMostOverRoof = 1.5;

// The last cache is taken to be shared, and the others to be each core's own.
uint64_t CapacityOf(const Roofline& roofs, size_t level) {
  const bool is_shared = level > 0 && level + 2 == roofs.levels.size();
  return roofs.levels[level].bytes * (is_shared ? 1 : roofs.threads);
}

// For each thread: well inside this level and, where that is possible, well past the one before.
uint64_t BufferFor(const Roofline& roofs, size_t level) {
  const uint64_t inner = level == 0 ? 0 : CapacityOf(roofs, level - 1);
  uint64_t bytes = CapacityOf(roofs, level) / 2;
  if (level + 1 == roofs.levels.size()) {
    bytes = std::clamp(kMemoryOverCache * inner, kLeastMemoryBuffer, kMostMemoryBuffer);
  } else if (level > 0) {
    bytes = std::min(bytes, 4 * inner);
  }
  return std::max(bytes / roofs.threads / kBufferStep, uint64_t{1}) * kBufferStep;
}

// One for each buffer.
std::vector<double> MeasureRates(Session& session, const RoofRequest& request,
                                 const std::vector<uint64_t>& buffers, bool& was_disturbed) {
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path source = folder.path() / "peaks.c";
  ThrowIfError(WriteFile(source, kPeaksSource));
  const BuildOptions build = {.flags = {request.is_double ? "-DREAL=double" : "-DREAL=float",
                                        "-ffp-contract=fast", "-pthread"},
                              .compiler = request.build.compiler,
                              .sysroot = request.build.sysroot};
  const PackedFunc peak = session.Function(session.Load(source, build), "peak");
  // A benchmark has the device to itself, and a worker that the session can do without.
  const BenchOptions once = {.number = 1, .repeat = 1, .cpus = request.cpus, .fresh_worker = true};
  std::vector<double> rates;
  for (const uint64_t bytes : buffers) {
    const BenchResult result =
        session.Bench(peak, once, static_cast<int64_t>(bytes), request.threads);
    const double* rate = result.returned ? std::get_if<double>(&*result.returned) : nullptr;
    if (rate == nullptr || !std::isnormal(*rate)) {
      throw Error(ErrorKind::kOverQuota, Cat("the device has no room for ", request.threads,
                                             " threads with ", bytes, " bytes each"));
    }
    rates.push_back(*rate);
    const Conditions& seen = result.conditions;
    was_disturbed |= seen.wait_fraction.value_or(0) + seen.steal_fraction.value_or(0) > kMostLoad;
  }
  return rates;
}

std::vector<double> ParseRates(const std::string& text) {
  std::vector<double> rates;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (!absl::SimpleAtod(word, &rates.emplace_back())) return {};
  }
  return rates;
}

}  // namespace

FoundRoofs FindRoofs(Session& session, const RoofRequest& request, const RunOptions& run) {
  const ServerInfo server = session.Info();
  Roofline roofs = {.threads = request.threads, .dtype = request.is_double ? "f64" : "f32"};
  for (const uint64_t bytes : request.cache_bytes) {
    if (roofs.levels.size() == kMostCacheLevels) break;
    roofs.levels.push_back({Cat("L", roofs.levels.size() + 1), std::min(bytes, kMostMemoryBuffer)});
  }
  if (roofs.levels.empty()) roofs.levels.push_back({"L1", kAssumedFirstCache});
  roofs.levels.push_back({"memory"});
  std::vector<uint64_t> buffers = {0};
  for (size_t level = 0; level < roofs.levels.size(); ++level) {
    buffers.push_back(BufferFor(roofs, level));
  }
  const std::string key =
      Sha256()
          .Add(Cat("roofs 1\n", request.device, "\n", server.triple, "\n",
                   absl::StrJoin(server.cpu_features, " "), "\n", absl::StrJoin(buffers, " "), "\n",
                   absl::StrJoin(request.cpus, " "), "\n", roofs.dtype, roofs.threads,
                   kPeaksSource))
          .Finish();
  std::vector<double> rates;
  if (request.may_be_kept) {
    rates = ParseRates(compile::FetchEntry(key, compile::CacheArea::kCpuFlags).value_or(""));
  }
  bool was_disturbed = false;
  if (rates.size() != buffers.size()) {
    if (run.on_status) run.on_status("measuring the device's peak rates");
    rates = MeasureRates(session, request, buffers, was_disturbed);
    if (run.on_status) run.on_status("");
    if (!was_disturbed) {
      compile::StoreEntry(key, absl::StrJoin(rates, " "), compile::CacheArea::kCpuFlags);
    }
  }
  roofs.peak_gflops = rates[0];
  for (size_t i = 0; i < roofs.levels.size(); ++i) roofs.levels[i].gbytes_per_s = rates[i + 1];
  return {std::move(roofs), was_disturbed};
}

void PlaceUnderRoofs(uint64_t working_set_bytes, Roofline& roofline) {
  size_t& level = roofline.level;
  while (level + 1 < roofline.levels.size() && working_set_bytes > CapacityOf(roofline, level)) {
    ++level;
  }
  const auto share_of = [&](size_t i) {
    return roofline.gbytes_per_s / roofline.levels[i].gbytes_per_s;
  };
  // Data that is a little too large for a cache still comes from it in part.
  if (level > 0 && share_of(level) > kMostOverRoof &&
      working_set_bytes / 2 < CapacityOf(roofline, level - 1)) {
    --level;
  }
  const double of_memory = share_of(level);
  const double of_compute = roofline.gflops.value_or(0) / roofline.peak_gflops;
  roofline.share_of_roof = std::max(of_memory, of_compute);
  if (roofline.share_of_roof > kMostOverRoof) return;
  if (of_compute > of_memory) {
    roofline.bound = Roofline::Bound::kCompute;
  } else if (roofline.gflops || of_memory >= kNearMemoryRoof) {
    roofline.bound = Roofline::Bound::kMemory;
  }
}

}  // namespace farcall::profile
