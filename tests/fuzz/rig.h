// A real gateway with real processes for workers, and a list of messages in place of the network.
#ifndef FARCALL_TESTS_FUZZ_RIG_H_
#define FARCALL_TESTS_FUZZ_RIG_H_

#include <memory>
#include <string>
#include <vector>

#include "common/posix/file.h"
#include "server/gateway/session/gateway.h"

namespace farcall::fuzz {

class Rig {
 public:
  // It sets the folders, and small limits.
  explicit Rig(server::Config config);

  // Runs a session of serialised Requests. Returns whether it and every operation succeeded.
  bool Serve(const std::vector<std::string>& requests);

 private:
  const TemporaryFolder folder_ = ValueOrThrow(TemporaryFolder::Create());
  std::unique_ptr<server::Gateway> gateway_;
};

}  // namespace farcall::fuzz

#endif  // FARCALL_TESTS_FUZZ_RIG_H_
