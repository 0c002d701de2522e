// What a gateway and its worker agree on for running whole programs.
#ifndef FARCALL_SERVER_IPC_PROGRAMS_H_
#define FARCALL_SERVER_IPC_PROGRAMS_H_

namespace farcall::ipc {

// The module that runs them. It is not listed, so a token that is limited to preloaded modules
// cannot have it.
inline constexpr const char* kProgramsModule = "programs";
// If the worker has a launcher, this variable holds its words, one on each line.
inline constexpr const char* kLauncherVariable = "FARCALL_LAUNCHER";
// A worker that wanted namespaces and has none says why in this variable.
inline constexpr const char* kNoNamespacesVariable = "FARCALL_NO_NAMESPACES";

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_PROGRAMS_H_
