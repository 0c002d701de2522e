// The one exception that Farcall's C++ headers throw.
#ifndef FARCALL_ERROR_H_
#define FARCALL_ERROR_H_

#include <stdexcept>
#include <string>

#include "farcall/abi.h"

namespace farcall {

// What went wrong, sorted by what the caller should do about it.
enum class ErrorKind {
  // Fix the request.
  kBadArgument = kFarcallBadArgument,
  kNotFound = kFarcallNotFound,
  kBadModule = kFarcallBadModule,
  kUnsupported = kFarcallUnsupported,
  // The function ran and failed. The session goes on.
  kRaised = kFarcallRaised,
  kCrashed = kFarcallCrashed,
  kTimedOut = kFarcallTimedOut,
  kCancelled = kFarcallCancelled,
  kWrongResult = kFarcallWrongResult,
  // The value went with a worker that died. Make it again.
  kLost = kFarcallLost,
  // The server said no.
  kOverQuota = kFarcallOverQuota,
  kRefused = kFarcallRefused,
  // The server cannot be reached, or the session has ended. Connect again.
  kUnavailable = kFarcallUnavailable,
  // A fault in Farcall, or in the machine under the server.
  kInternal = kFarcallInternal,
};

class FARCALL_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace farcall

#endif  // FARCALL_ERROR_H_
