// Loading in two steps, for a caller that builds many modules before it sends any. Failure is
// thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_BUILT_MODULE_H_
#define FARCALL_CLIENT_WORKLOAD_BUILT_MODULE_H_

#include <memory>
#include <vector>

#include "client/compile/compile.h"
#include "client/workload/load.h"

namespace farcall::prototypes {
struct NamedFunctions;
}  // namespace farcall::prototypes

namespace farcall::workload {

// It can be sent to any number of sessions whose servers have the same target.
struct BuiltModule {
  ModuleSpec spec;
  std::shared_ptr<const compile::Library> library;  // Null if it needed no building.
  std::shared_ptr<const prototypes::NamedFunctions> named;
  // The files on this machine that it was made from, but for the system's.
  std::vector<std::filesystem::path> files;
};

// It passes the object cache by. A look-up costs a fifth of a small compile, and hundreds of
// variants would push out all else. `device` is the GPU to build a .cu file for.
BuiltModule BuildModule(Session& session, const ModuleSpec& spec, DLDevice device);

// As LoadModule, it does not wait for a file to load.
Module SendBuilt(Session& session, const BuiltModule& built);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_BUILT_MODULE_H_
