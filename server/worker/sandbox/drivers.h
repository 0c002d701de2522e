// What the drivers of this machine's accelerators must reach from inside the sandbox.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_DRIVERS_H_
#define FARCALL_SERVER_WORKER_SANDBOX_DRIVERS_H_

#include <string>
#include <vector>

namespace farcall::server {

struct DriverNeeds {
  // It opens no driver. What a kind of GPU needs is left out unless its device files are there.
  static DriverNeeds OfThisMachine();

  std::vector<std::string> readable;
  std::vector<std::string> writable;
  // NVIDIA's driver listens on a Unix socket, for sharing memory with other processes.
  bool listens = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_DRIVERS_H_
