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
  std::vector<std::string> listable;  // Folders whose files stay out of reach.
  // NVIDIA's driver listens on a Unix socket, for sharing memory with other processes. It also
  // tries to connect to that of the Multi-Process Service.
  bool listens = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_DRIVERS_H_
