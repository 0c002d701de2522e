#include "server/gateway/exporter.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <limits>
#include <vector>

#include "server/gateway/gateway.h"

namespace farcall::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

MetricFamily CounterFamily(const char* name, const char* help, const Counter& counter) {
  const ClientMetric metric = {.counter = {static_cast<double>(counter.value())}};
  return {name, help, MetricType::Counter, {metric}};
}

MetricFamily GaugeFamily(const char* name, const char* help, uint64_t value) {
  return {name, help, MetricType::Gauge, {ClientMetric{.gauge = {static_cast<double>(value)}}}};
}

// The outcomes that are worth an alert are there from the start, so that a rate sees the first.
MetricFamily OutcomeFamily(const char* name, const char* help,
                           const std::array<Counter, kOutcomes>& counters) {
  std::map<std::string, double> totals;
  for (size_t i = 0; i < kOutcomes; ++i) totals[NameOfOutcome(i)] += counters[i].value();
  MetricFamily family = {name, help, MetricType::Counter};
  for (const auto& [outcome, total] : totals) {
    if (total == 0 && outcome != "crashed" && outcome != "timed_out" && outcome != "over_quota") {
      continue;
    }
    family.metric.push_back({.label = {{"outcome", outcome}}, .counter = {total}});
  }
  return family;
}

MetricFamily RefusalFamily(const Metrics& metrics) {
  const auto of = [](const char* reason, const Counter& counter) {
    return ClientMetric{.label = {{"reason", reason}},
                        .counter = {static_cast<double>(counter.value())}};
  };
  return {"farcall_refusals_total",
          "Requests refused before a session began.",
          MetricType::Counter,
          {of("credentials", metrics.refusals), of("capacity", metrics.turned_away)}};
}

MetricFamily HistogramFamily(const char* name, const char* help, const Histogram& histogram) {
  constexpr double kNsInSecond = 1e9;
  ClientMetric::Histogram out = {.sample_sum = histogram.total_ns.value() / kNsInSecond};
  for (size_t i = 0; i < histogram.buckets.size(); ++i) {
    out.sample_count += histogram.buckets[i].value();
    out.bucket.push_back({out.sample_count, i < Histogram::kBoundsNs.size()
                                                ? Histogram::kBoundsNs[i] / kNsInSecond
                                                : std::numeric_limits<double>::infinity()});
  }
  return {name, help, MetricType::Histogram, {ClientMetric{.histogram = std::move(out)}}};
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Gateway& gateway) : gateway_(gateway) {}

  std::vector<MetricFamily> Collect() const override {
    const Metrics& metrics = gateway_.metrics();
    return {
        GaugeFamily("farcall_sessions", "Open sessions.", gateway_.roster().size()),
        RefusalFamily(metrics),
        OutcomeFamily("farcall_calls_total", "Calls, by how they ended.", metrics.calls),
        HistogramFamily("farcall_call_duration_seconds",
                        "From the start of a call to its result, as the gateway sees them.",
                        metrics.call_times),
        OutcomeFamily("farcall_benchmarks_total", "Benchmarks, by how they ended.",
                      metrics.benchmarks),
        GaugeFamily("farcall_queue_length", "Benchmarks that wait for the device.",
                    gateway_.queue().length()),
        OutcomeFamily("farcall_workers_lost_total", "Workers that crashed or were stopped at work.",
                      metrics.workers_lost),
        CounterFamily("farcall_received_bytes_total", "Of sessions' messages.",
                      metrics.received_bytes),
        CounterFamily("farcall_sent_bytes_total", "Of sessions' messages.", metrics.sent_bytes),
        GaugeFamily("farcall_tensor_bytes", "Memory held for tensors.", gateway_.tensor_bytes()),
        CounterFamily("farcall_cache_hits_total", "Uploads that the cache saved.",
                      metrics.cache_hits),
        CounterFamily("farcall_cache_misses_total", "Hashes that the cache was asked for in vain.",
                      metrics.cache_misses),
        GaugeFamily("farcall_cache_bytes", "What the cache holds.", gateway_.cache().size()),
    };
  }

 private:
  Gateway& gateway_;
};

class HttpExporter final : public Exporter {
 public:
  HttpExporter(Gateway& gateway, wire::Address address)
      : address_(std::move(address)),
        collector_(std::make_shared<Collector>(gateway)),
        exposer_(address_.ToString()) {
    address_.port = exposer_.GetListeningPorts().at(0);
    exposer_.RegisterCollectable(collector_);
    gateway.metrics().wanted = true;
  }

  const wire::Address& address() const override { return address_; }

 private:
  wire::Address address_;
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(Gateway& gateway, wire::Address address) {
  const std::string asked_for = address.ToString();
  if (!address.socket.empty()) return BadArgument("--metrics ", asked_for, ": write HOST:PORT");
  try {
    return std::make_unique<HttpExporter>(gateway, std::move(address));
  } catch (const std::runtime_error&) {
    return Failure(ErrorKind::kUnavailable, "cannot serve metrics on ", asked_for,
                   "; is it in use, or not an address of this machine?");
  }
}

}  // namespace farcall::server
