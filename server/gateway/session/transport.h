// The interface through which a session reads and writes its client's messages. GrpcStream and
// LaneTransport implement it, so a session can be tested without gRPC.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_TRANSPORT_H_
#define FARCALL_SERVER_GATEWAY_SESSION_TRANSPORT_H_

#include <string_view>

#include "absl/time/time.h"
#include "common/value/status.h"
#include "common/wire/stream.h"
#include "farcall/v1/session.pb.h"

namespace farcall::server {

// The caller of Session::Serve owns it. Any thread may call Wake and Stop, and only the session's
// thread may call the rest. Writing to a broken stream does nothing.
class Transport {
 public:
  virtual ~Transport() = default;

  // Waits for the next message. A chunk goes to `sink`, and anything else to `request`. The client
  // may be able to change a chunk's bytes while the sink has them.
  virtual wire::Received Read(v1::Request& request, wire::DataSink sink) = 0;

  // Each waits only for the write before it. A chunk borrows its bytes until AwaitWrites returns.
  virtual void Write(std::string_view serialised_response) = 0;
  virtual void WriteChunk(std::string_view bytes) = 0;
  virtual void AwaitWrites() = 0;

  // Says that this thread will not read or write for a while.
  virtual void StepAside() = 0;

  // Whether the client has gone, or the server is stopping.
  virtual bool broken() const = 0;
  // An eventfd that is signalled when the stream breaks, and by Wake.
  virtual int alarm() const = 0;
  virtual void Wake() = 0;
  // Breaks the stream, and tells the client why. A client that is not reading never gets that
  // message, so call Stop again later to cut it off.
  virtual void Stop(const absl::Status& why) = 0;
};

// Why a Transport stops a client that neither sends nor reads.
inline absl::Status IdleForTooLong(Duration max_idle_time) {
  return Failure(ErrorKind::kOverQuota, "the server ended the session, which was idle for ",
                 absl::FormatDuration(absl::FromChrono(max_idle_time)), " (--max-idle-time)");
}

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_TRANSPORT_H_
