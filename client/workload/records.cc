#include "client/workload/records.h"

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/session/session_bench.h"
#include "common/value/status.h"

namespace farcall::workload {

std::vector<std::string> ControlFlags(const BenchOptions& options) {
  std::vector<std::string> words;
  if (options.cold_cache) words.emplace_back("--cold-cache");
  if (options.restore) words.emplace_back(*options.restore ? "--restore" : "--no-restore");
  if (options.vary_inputs) {
    words.emplace_back(*options.vary_inputs ? "--vary-inputs" : "--no-vary-inputs");
  }
  if (!options.cpus.empty()) words.push_back(Cat("--cpus ", absl::StrJoin(options.cpus, ",")));
  if (options.threads != 0) words.push_back(Cat("--threads ", options.threads));
  if (options.cooldown.count() != 0) {
    words.push_back(Cat("--cooldown ", absl::FormatDuration(absl::FromChrono(options.cooldown))));
  }
  return words;
}

std::vector<Record> StartRecords(Session& session, Record common,
                                 const std::vector<RecordSide>& sides) {
  common.date = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  common.server_version = session.Info().version;
  common.sides = {sides.front()};
  std::vector<Record> records(std::max<size_t>(sides.size() - 1, 1), common);
  for (size_t i = 1; i < sides.size(); ++i) records[i - 1].sides.push_back(sides[i]);
  return records;
}

void TimeInto(std::vector<Record>& records, Session& session, const std::vector<BenchSide>& timed,
              const BenchOptions& options, PackedArgs arguments, const Timer& timer) {
  std::vector<CompareResult> results = timer ? timer(timed, options, arguments)
                                             : client::RunBench(session, timed, options, arguments);
  if (timed.size() == 1) {
    records[0].sides[0].result = std::move(results[0].a);
    return;
  }
  for (size_t i = 0; i < records.size(); ++i) {
    CompareResult& result = results[i];
    records[i].sides[0].result = std::move(result.a);
    records[i].sides[1].result = std::move(result.b);
    records[i].comparison = {result.ratio,
                             result.ci,
                             result.verdict,
                             std::move(result.warnings),
                             result.verdict_withheld,
                             result.margin,
                             result.confidence};
  }
}

}  // namespace farcall::workload
