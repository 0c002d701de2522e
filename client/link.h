// The stream to a server, without gRPC.
#ifndef FARCALL_CLIENT_LINK_H_
#define FARCALL_CLIENT_LINK_H_

#include <memory>
#include <string>
#include <string_view>

#include "client/credentials.h"
#include "common/wire/address.h"
#include "common/wire/stream.h"
#include "farcall/v1/session.pb.h"

namespace farcall::client {

// Nothing happens unless some thread calls Next. One thread at a time may call Next and Take, and
// one at a time the other methods. Destroy it only after kEnded.
class Link {
 public:
  enum class Event {
    kNone,      // Time ran out, or Wake was called.
    kWritable,  // One write may start. None may before the first of these.
    kReceived,  // Call Take.
    kEnded,     // The last event. See `ending`.
  };

  // `loans` counts the chunks that are still borrowed, and must outlive them.
  static std::shared_ptr<Link> Open(const wire::Address& address, const Credentials& credentials,
                                    wire::Loans& loans);
  virtual ~Link() = default;

  // Polls for `poll`, and then sleeps for at most `sleep`.
  virtual Event Next(Duration poll, Duration sleep) = 0;
  virtual wire::Received Take(v1::Response& response, wire::DataSink sink) = 0;
  virtual absl::Status ending() const = 0;

  virtual void Write(std::string_view serialised_request) = 0;
  virtual void WriteChunk(std::string_view borrowed) = 0;
  virtual void Wake() = 0;
  virtual void Abort() = 0;

  // The Cancel RPC. It waits, and may be called from any thread.
  virtual void Cancel(const std::string& secret, uint64_t through_id) = 0;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LINK_H_
