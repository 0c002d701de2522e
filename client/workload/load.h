// Loads the module of a workload, whatever kind of name it has. Failure is thrown as a
// farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_LOAD_H_
#define FARCALL_CLIENT_WORKLOAD_LOAD_H_

#include <optional>
#include <string>

#include "farcall/workload.h"

namespace farcall::workload {

struct ModuleWithBuild {
  Module module;
  std::optional<BuildInfo> build;
};

// Does not wait for a file to load, so an error may come from the module's first use. `device` is
// the GPU to build a .cu file for.
ModuleWithBuild LoadModule(Session& session, const ModuleSpec& spec, DLDevice device,
                           const RunOptions& run);

// Whether the name is that of a file on this machine.
bool IsFileName(const std::string& module);

// The CPU or, if the module's extension is that of kernels, the first device of their kind.
DLDevice DefaultDevice(const std::string& module);

// `chosen`, once the server has shown that it has it, or else the module's default.
DLDevice ChooseDevice(Session& session, std::optional<DLDevice> chosen, const std::string& module);

// `given`, with what it leaves out taken from the workload. "ref.py:f" names the function too.
Implementation Complete(Implementation given, const Workload& job);

// Throws kCancelled if the session's `interrupted` says so. It is for work that does not wait for
// the server, where nobody else would ask.
void StopIfInterrupted(const Session& session);

// Writes "farcall: TEXT" to the session's stderr.
void Note(Session& session, const std::string& text);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_LOAD_H_
