// Tells the user what a file is that no loader accepts, and what to pass in its place.
#ifndef FARCALL_SERVER_LOADERS_UNKNOWN_FILE_H_
#define FARCALL_SERVER_LOADERS_UNKNOWN_FILE_H_

#include "server/loaders/loader.h"

namespace farcall::server {

// The error is kBadModule.
absl::Status ExplainUnknownFile(const ModuleFile& file);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_UNKNOWN_FILE_H_
