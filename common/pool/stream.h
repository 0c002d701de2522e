// One call to one member of etcd, without gRPC. A unary call is a stream of one message each way.
#ifndef FARCALL_COMMON_POOL_STREAM_H_
#define FARCALL_COMMON_POOL_STREAM_H_

#include <functional>
#include <memory>
#include <string>

#include "common/pool/access.h"
#include "common/wire/stream.h"

namespace farcall::etcd {

// Whoever started the call owns it, and reads it from one thread. Destroying it cancels the call.
class Stream {
 public:
  virtual ~Stream() = default;

  // Waits up to `time` for the next message, and is false if none came. Once the call has ended it
  // fails, with gRPC's own code, and must not be called again.
  virtual absl::StatusOr<bool> Read(Duration time, std::string& message) = 0;
};

// A connection to one member. The Cluster owns it, any thread may call it, and its streams may
// outlive it.
class Channel {
 public:
  static std::unique_ptr<Channel> Open(const wire::Address& member, const Access& access);
  virtual ~Channel() = default;

  // `method` is as in "KV/Range". `request` is the only message that is sent.
  virtual std::unique_ptr<Stream> Start(const char* method, const std::string& token,
                                        const std::string& request) = 0;
};

}  // namespace farcall::etcd

#endif  // FARCALL_COMMON_POOL_STREAM_H_
