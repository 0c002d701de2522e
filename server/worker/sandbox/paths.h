// The files and folders that a worker may reach.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_PATHS_H_
#define FARCALL_SERVER_WORKER_SANDBOX_PATHS_H_

#include <filesystem>
#include <vector>

#include "server/ipc/launch.h"
#include "server/worker/sandbox/drivers.h"

namespace farcall::server {

struct GrantedPath {
  enum class Access { kList, kRead, kWrite };

  std::filesystem::path path;  // It may not exist.
  Access access;
};

std::vector<GrantedPath> GrantedPaths(const ipc::Launch& launch, const DriverNeeds& drivers);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_PATHS_H_
