// What the command line says, and how that becomes a session and a workload. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_CLIENT_CLI_OPTIONS_H_
#define FARCALL_CLIENT_CLI_OPTIONS_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "farcall/pool.h"
#include "farcall/workload.h"

namespace farcall::cli {

// --pool, and the flags that go with it.
struct PoolChoice {
  std::string name;  // If it is not empty, it takes the place of the server.
  PoolOptions options;
  std::vector<std::string> labels;
  int priority = 0;
  std::chrono::nanoseconds wait = PoolRequest().wait;
};

// The flags that every command takes.
struct CommonOptions {
  std::string server;  // If empty, a private one is started.
  PoolChoice pool;
  std::string credentials;
  std::string signature;
  std::optional<DLDevice> device;
  std::vector<std::string> grid;
  std::vector<std::string> block;
  std::chrono::nanoseconds timeout{0};
  bool json = false;
};

// MODULE, FUNCTION, and the flags that describe a workload.
struct WorkloadOptions {
  Workload workload;  // But for what CommonOptions and these two hold.
  std::vector<std::string> arguments;
  std::vector<std::string> expected;
};

// The flags that one side of a comparison, or the reference, has for itself.
struct SideOptions {
  std::optional<std::string> signature;
  std::vector<RetValue> arguments;
  // These add to those that all sides have.
  std::vector<std::filesystem::path> headers;
  std::vector<Step> setup;
  std::vector<Step> teardown;
};

// SIG or @FILE, checked, on one line.
std::string ReadSignatureFlag(const std::string& text);

// Reads the files that the flags name, except the modules.
Workload ReadWorkload(const CommonOptions& common, const WorkloadOptions& options);
// The same, and it reports each mistake that can be found without a server.
Workload MakeWorkload(const CommonOptions& common, const WorkloadOptions& options);

// The options with which the library's messages name the CLI's flags, and its status shows on the
// terminal.
RunOptions TerminalRun();

// What the session's code prints goes to stderr, and Ctrl-C cancels its operations.
SessionOptions SessionOptionsOf(const CommonOptions& options);
Session OpenSession(const CommonOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_OPTIONS_H_
