#include "server/gateway/main/metrics_exporter.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <map>
#include <string>
#include <thread>

#include "absl/strings/str_format.h"
#include "common/posix/file.h"
#include "common/posix/threads.h"
#include "server/gateway/session/gateway.h"

namespace farcall::server {
namespace {

// Each of these is one family in Prometheus's text format. No label or help needs escaping.
std::string FamilyHeading(const char* name, const char* type, const char* help) {
  return Cat("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
}

std::string CounterFamily(const char* name, const char* help, const Counter& counter) {
  return Cat(FamilyHeading(name, "counter", help), name, " ", counter.value(), "\n");
}

std::string GaugeFamily(const char* name, const char* help, uint64_t value) {
  return Cat(FamilyHeading(name, "gauge", help), name, " ", value, "\n");
}

std::string LabelledFamily(const char* name, const char* help, const char* label,
                           const std::map<std::string, uint64_t>& totals) {
  std::string text = FamilyHeading(name, "counter", help);
  for (const auto& [value, total] : totals) {
    absl::StrAppendFormat(&text, "%s{%s=\"%s\"} %d\n", name, label, value, total);
  }
  return text;
}

std::string OutcomeFamily(const char* name, const char* help,
                          const std::array<Counter, kOutcomes>& counters) {
  // The outcomes that are worth an alert are there from the start, so that a rate sees the first.
  std::map<std::string, uint64_t> totals = {{"crashed", 0}, {"over_quota", 0}, {"timed_out", 0}};
  for (size_t i = 0; i < kOutcomes; ++i) {
    if (counters[i].value() > 0) totals[NameOfOutcome(i)] += counters[i].value();
  }
  return LabelledFamily(name, help, "outcome", totals);
}

std::string HistogramFamily(const char* name, const char* help, const Histogram& histogram) {
  constexpr double kNsInSecond = 1e9;
  std::string text = FamilyHeading(name, "histogram", help);
  uint64_t count = 0;
  for (size_t i = 0; i < histogram.buckets.size(); ++i) {
    count += histogram.buckets[i].value();
    const std::string bound = i < Histogram::kBoundsNs.size()
                                  ? absl::StrFormat("%g", Histogram::kBoundsNs[i] / kNsInSecond)
                                  : "+Inf";
    absl::StrAppendFormat(&text, "%s_bucket{le=\"%s\"} %d\n", name, bound, count);
  }
  return text + absl::StrFormat("%s_sum %.9f\n%s_count %d\n", name,
                                histogram.total_ns.value() / kNsInSecond, name, count);
}

std::string MetricsPage(Gateway& gateway) {
  const Metrics& metrics = gateway.metrics();
  return Cat(
      GaugeFamily("farcall_sessions", "Open sessions.", gateway.sessions().size()),
      LabelledFamily(
          "farcall_refusals_total", "Requests refused before a session began.", "reason",
          {{"credentials", metrics.refusals.value()}, {"capacity", metrics.turned_away.value()}}),
      OutcomeFamily("farcall_calls_total", "Calls, by how they ended.", metrics.calls),
      HistogramFamily("farcall_call_duration_seconds",
                      "From the start of a call to its result, as the gateway sees them.",
                      metrics.call_times),
      OutcomeFamily("farcall_benchmarks_total", "Benchmarks, by how they ended.",
                    metrics.benchmarks),
      GaugeFamily("farcall_queue_length", "Benchmarks that wait for the device.",
                  gateway.scheduler().length()),
      OutcomeFamily("farcall_workers_lost_total", "Workers that crashed or were stopped at work.",
                    metrics.workers_lost),
      CounterFamily("farcall_received_bytes_total", "Of sessions' messages.",
                    metrics.received_bytes),
      CounterFamily("farcall_sent_bytes_total", "Of sessions' messages.", metrics.sent_bytes),
      GaugeFamily("farcall_tensor_bytes", "Memory held for tensors.", gateway.tensor_bytes()),
      CounterFamily("farcall_cache_hits_total", "Uploads that the cache saved.",
                    metrics.cache_hits),
      CounterFamily("farcall_cache_misses_total", "Hashes that the cache was asked for in vain.",
                    metrics.cache_misses),
      GaugeFamily("farcall_cache_bytes", "What the cache holds.", gateway.cache().size()));
}

void AnswerScrape(evhttp_request* request, void* gateway) {
  const std::string page = MetricsPage(*static_cast<Gateway*>(gateway));
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                    "text/plain; version=0.0.4; charset=utf-8");
  evbuffer_add(evhttp_request_get_output_buffer(request), page.data(), page.size());
  evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

// On libevent, because Debian has no static prometheus-cpp, and the packages link statically.
class HttpExporter final : public MetricsExporter {
 public:
  HttpExporter(wire::Address address, Pipe stop)
      : address_(std::move(address)), stop_(std::move(stop)) {}

  ~HttpExporter() override {
    stop_.write_end = Fd();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Listen(Gateway& gateway) {
    constexpr int kPatienceSeconds = 10;
    constexpr int kLargestHeaders = 16 << 10;
    evhttp_bound_socket* const bound =
        http_ == nullptr
            ? nullptr
            : evhttp_bind_socket_with_handle(http_.get(), address_.host.c_str(), address_.port);
    if (bound == nullptr) {
      return Failure(ErrorKind::kUnavailable, "cannot serve metrics on ", address_.ToString(),
                     "; is it in use, or not an address of this machine?");
    }
    sockaddr_in6 own = {};  // IPv4 has its port in the same place.
    socklen_t size = sizeof(own);
    getsockname(evhttp_bound_socket_get_fd(bound), reinterpret_cast<sockaddr*>(&own), &size);
    address_.port = ntohs(own.sin6_port);

    // With no descriptor to spare, `accept` fails again at once, and the loop would take a core.
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound),
                                [](evconnlistener*, void*) {
                                  std::this_thread::sleep_for(std::chrono::milliseconds(100));
                                });
    evhttp_set_timeout(http_.get(), kPatienceSeconds);
    evhttp_set_max_headers_size(http_.get(), kLargestHeaders);
    evhttp_set_max_body_size(http_.get(), 0);
    evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET);
    evhttp_set_cb(http_.get(), "/metrics", AnswerScrape, &gateway);
    const auto stop = [](evutil_socket_t, auto /*events*/, void* loop) {
      event_base_loopbreak(static_cast<event_base*>(loop));
    };
    event_base_once(loop_.get(), stop_.read_end.get(), EV_READ, stop, loop_.get(), nullptr);
    gateway.metrics().wanted = true;
    FARCALL_ASSIGN_OR_RETURN(thread_, StartThread([this] { event_base_dispatch(loop_.get()); }));
    return absl::OkStatus();
  }

  const wire::Address& address() const override { return address_; }

 private:
  wire::Address address_;
  Pipe stop_;
  const std::unique_ptr<event_base, void (*)(event_base*)> loop_ = {event_base_new(),
                                                                    event_base_free};
  const std::unique_ptr<evhttp, void (*)(evhttp*)> http_ = {
      loop_ == nullptr ? nullptr : evhttp_new(loop_.get()), evhttp_free};
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsExporter>> MetricsExporter::Start(Gateway& gateway,
                                                                        wire::Address address) {
  if (!address.socket.empty()) {
    return BadArgument("--metrics ", address.ToString(), ": write HOST:PORT");
  }
  event_set_log_callback([](int, const char*) {});  // Its lines would not be JSON.
  FARCALL_ASSIGN_OR_RETURN(Pipe stop, Pipe::Create());
  auto exporter = std::make_unique<HttpExporter>(std::move(address), std::move(stop));
  FARCALL_RETURN_IF_ERROR(exporter->Listen(gateway));
  return exporter;
}

}  // namespace farcall::server
