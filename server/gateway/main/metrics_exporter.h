// Serves the gateway's metrics to Prometheus, over HTTP at /metrics.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_METRICS_EXPORTER_H_
#define FARCALL_SERVER_GATEWAY_MAIN_METRICS_EXPORTER_H_

#include <memory>

#include "common/value/status.h"
#include "common/wire/address.h"

namespace farcall::server {

class Gateway;

// The main function owns it, and it is for the main thread. It answers on a thread of its own.
class MetricsExporter {
 public:
  // `gateway` must outlive it.
  static absl::StatusOr<std::unique_ptr<MetricsExporter>> Start(Gateway& gateway,
                                                                wire::Address address);
  virtual ~MetricsExporter() = default;

  // With the port that was picked, if 0 was asked for.
  virtual const wire::Address& address() const = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_METRICS_EXPORTER_H_
