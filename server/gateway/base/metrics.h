// What the server counts. Calls pass through here, so counting takes no lock and looks nothing up.
// metrics_exporter.cc gives each its public name. The Gateway owns them, and any thread may use
// them.
#ifndef FARCALL_SERVER_GATEWAY_BASE_METRICS_H_
#define FARCALL_SERVER_GATEWAY_BASE_METRICS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "common/value/status.h"
#include "common/wire/stream.h"

namespace farcall::server {

class Counter {
 public:
  void Add(uint64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// Outcomes are counted by their absl::StatusCode.
inline constexpr size_t kOutcomes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;
inline size_t OutcomeOf(const absl::Status& status) { return static_cast<size_t>(status.code()); }
// "ok", or the name of the ErrorKind.
inline std::string NameOfOutcome(size_t outcome) {
  const absl::Status status(static_cast<absl::StatusCode>(outcome), "");
  if (absl::IsUnauthenticated(status)) return std::string(NameOf(ErrorKind::kRefused));
  return status.ok() ? "ok" : std::string(NameOf(KindOf(status)));
}

struct Histogram {
  // Upper bounds, from 1 microsecond to 100 seconds. A last bucket takes the rest.
  static constexpr std::array<int64_t, 17> kBoundsNs = {
      1'000,         3'000,         10'000,         30'000,         100'000,        300'000,
      1'000'000,     3'000'000,     10'000'000,     30'000'000,     100'000'000,    300'000'000,
      1'000'000'000, 3'000'000'000, 10'000'000'000, 30'000'000'000, 100'000'000'000};

  void Add(Duration time) {
    buckets[std::ranges::lower_bound(kBoundsNs, time.count()) - kBoundsNs.begin()].Add();
    total_ns.Add(time.count());
  }

  std::array<Counter, kBoundsNs.size() + 1> buckets;
  Counter total_ns;
};

struct Metrics {
  // Whether anyone reads them. If not, calls are neither counted nor timed.
  std::atomic<bool> wanted = false;

  std::array<Counter, kOutcomes> calls;
  Histogram call_times;
  std::array<Counter, kOutcomes> benchmarks;
  std::array<Counter, kOutcomes> workers_lost;
  Counter refusals;     // For credentials.
  Counter turned_away;  // By a server that is full or draining.
  Counter received_bytes;
  Counter sent_bytes;
  Counter cache_hits;
  Counter cache_misses;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BASE_METRICS_H_
