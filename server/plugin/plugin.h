// Plug-ins: the parts of the worker that are files of their own, so that the core runs without
// them.
//
// A plug-in is lib/farcall/NAME.so, from the same build as the worker. It holds one object, which
// implements an abstract class that the code which opens it defines:
//
//   FARCALL_PLUGIN(Driver, CudaDriver);                     // In the plug-in.
//   absl::StatusOr<Driver*> cuda = OpenPlugin<Driver>("cuda");  // In the worker.
#ifndef FARCALL_SERVER_PLUGIN_PLUGIN_H_
#define FARCALL_SERVER_PLUGIN_PLUGIN_H_

#include <string_view>

#include "common/value/status.h"
#include "farcall/abi.h"

// Use it once in a plug-in, at namespace scope.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define FARCALL_PLUGIN(Interface, Implementation)                        \
  extern "C" FARCALL_API void* farcall_plugin(const FarcallHost* host) { \
    farcall_host = host;                                                 \
    static Interface* const object = new Implementation;                 \
    return object;                                                       \
  }                                                                      \
  static_assert(true)
// NOLINTEND(bugprone-macro-parentheses)

namespace farcall::server {

absl::StatusOr<void*> OpenPluginObject(std::string_view name);

// Gives the plug-in's object, which is never destroyed. It is thread-safe. If the plug-in cannot be
// opened, the error is kUnsupported and reads "lacks the plug-in lib/farcall/NAME.so".
template <typename Interface>
absl::StatusOr<Interface*> OpenPlugin(std::string_view name) {
  FARCALL_ASSIGN_OR_RETURN(void* object, OpenPluginObject(name));
  return static_cast<Interface*>(object);
}

}  // namespace farcall::server

#endif  // FARCALL_SERVER_PLUGIN_PLUGIN_H_
