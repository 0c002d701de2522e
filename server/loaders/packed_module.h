// A LoadedModule over a farcall::Module, for a loader that can make one of those.
#ifndef FARCALL_SERVER_LOADERS_PACKED_MODULE_H_
#define FARCALL_SERVER_LOADERS_PACKED_MODULE_H_

#include <memory>

#include "server/loaders/loader.h"

namespace farcall::server {

// `library` is the one that holds the module's code, if one does.
std::unique_ptr<LoadedModule> MakePackedModule(Module module,
                                               std::shared_ptr<SharedLibrary> library = nullptr);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_PACKED_MODULE_H_
