// Moves a session's messages into shared memory, if its client is on this machine and asks for
// that. Until then, and for all that is not a message, it is the stream that it wraps.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_LANE_TRANSPORT_H_
#define FARCALL_SERVER_GATEWAY_SESSION_LANE_TRANSPORT_H_

#include <atomic>
#include <optional>
#include <string>

#include "common/wire/lane.h"
#include "server/gateway/base/config.h"
#include "server/gateway/base/metrics.h"
#include "server/gateway/session/transport.h"

namespace farcall::server {

// Transport says who owns it, and which threads may call it. Its arguments must outlive it.
class LaneTransport final : public Transport {
 public:
  // `peer` is the client's address, as gRPC spells it.
  LaneTransport(Transport& stream, std::string peer, const Config& config, Metrics& metrics)
      : stream_(stream), peer_(std::move(peer)), config_(config), metrics_(metrics) {}
  ~LaneTransport() override;

  wire::Received Read(v1::Request& request, wire::DataSink sink) override;
  void Write(std::string_view serialised_response) override;
  void WriteChunk(std::string_view bytes) override;
  void AwaitWrites() override;
  void StepAside() override;
  bool broken() const override { return has_hung_up_ || stream_.broken(); }
  int alarm() const override { return stream_.alarm(); }
  void Wake() override { stream_.Wake(); }
  void Stop(const absl::Status& why) override { stream_.Stop(why); }

 private:
  bool IsDirectAndLocal(const v1::LaneRequest& request) const;
  absl::Status Open(const v1::LaneRequest& request);
  void Write(wire::Lane& lane, wire::Lane::Outgoing outgoing);
  // False if the stream breaks first.
  bool Await(wire::Lane& lane, absl::FunctionRef<bool()> done);

  // Of all sessions together.
  static inline std::atomic<uint64_t> bytes_in_lanes = 0;

  Transport& stream_;
  const std::string peer_;
  const Config& config_;
  Metrics& metrics_;
  wire::PollBudget poll_{config_.poll};
  bool has_read_ = false;
  std::optional<wire::Lane> lane_;  // Once it is there, it takes every write.
  bool reads_lane_ = false;
  std::atomic<bool> has_hung_up_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_LANE_TRANSPORT_H_
