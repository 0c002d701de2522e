// The interface through which a Connection reaches its server. grpc_link.cc implements it, so a
// Connection can be tested without gRPC.
#ifndef FARCALL_CLIENT_TRANSPORT_LINK_H_
#define FARCALL_CLIENT_TRANSPORT_LINK_H_

#include <memory>
#include <string>
#include <string_view>

#include "client/transport/credentials.h"
#include "common/wire/address.h"
#include "common/wire/stream.h"
#include "farcall/v1/session.pb.h"

namespace farcall::client {

// A Connection owns it. Nothing happens unless some thread calls Next. One thread at a time may
// call Next and Take, and one at a time the other methods. Destroy it only after kEnded.
class Link {
 public:
  enum class Event {
    kNone,      // Time ran out, or Wake was called.
    kWritable,  // One write may start. None may before the first of these.
    kReceived,  // Call Take.
    kEnded,     // The last event. See `ending`.
  };

  // `loans` counts the chunks that are still borrowed, and must outlive them. A server that is
  // silent for `keepalive` is pinged, and the link ends if it neither answers nor reads in twice
  // that.
  static std::unique_ptr<Link> Open(const wire::Address& address, const Credentials& credentials,
                                    wire::Loans& loans,
                                    std::chrono::milliseconds keepalive = wire::kDefaultKeepalive);
  // Wraps a link to this machine, so that it asks the server for a lane in shared memory.
  static std::unique_ptr<Link> WithLane(std::unique_ptr<Link> stream, wire::Loans& loans);
  virtual ~Link() = default;

  // This end's port, once the link is writable, if it is over TCP.
  virtual int port() const { return 0; }

  // Polls for `poll`, and then sleeps for at most `sleep`.
  virtual Event Next(Duration poll, Duration sleep) = 0;
  virtual wire::Received Take(v1::Response& response, wire::DataSink sink) = 0;
  virtual absl::Status ending() const = 0;

  virtual void Write(std::string_view serialised_request) = 0;
  virtual void WriteChunk(std::string_view borrowed) = 0;
  virtual void Wake() = 0;
  // Ends the stream. kEnded follows soon, whatever the server does.
  virtual void Abort() = 0;

  // Starts the Cancel RPC, which Next finishes. No other may be in flight. If it fails, or the
  // server gives no sign of life for `patience`, the link ends.
  virtual void StartCancel(const std::string& secret, uint64_t through_id, Duration patience) = 0;
  virtual bool cancelling() const = 0;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_TRANSPORT_LINK_H_
