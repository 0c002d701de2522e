// What the commands share: opening the session, loading MODULE, and fetching results.
// Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_CLI_REMOTE_H_
#define FARCALL_CLIENT_CLI_REMOTE_H_

#include <chrono>
#include <string>
#include <vector>

#include "client/compile/compile.h"
#include "farcall/pool.h"
#include "farcall/session.h"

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

// MODULE, and how to build it if it is source.
struct ModuleOptions {
  std::string name;
  std::vector<std::string> sources;  // Further ones.
  compile::Options compile;
};

struct LoadedModule {
  Module module;
  RetValue build;  // What goes under the JSON key "build". Null if nothing was built.
};

// What the session's code prints goes to stderr, and Ctrl-C cancels its operations.
Session OpenSession(const CommonOptions& options);

// Does not wait for a file to load, so an error may come from the module's first use.
LoadedModule LoadModule(Session& session, const ModuleOptions& options, DLDevice device);

// Where tensors go: --device, or else the first device of the kind that MODULE's extension implies.
DLDevice DeviceFor(const CommonOptions& common, const std::string& module);

// Splits at the commas that are outside parentheses: "n,min(2,3)" has two parts.
std::vector<std::string> SplitExpressions(const std::string& text);

// `value`, with each tensor in it downloaded.
RetValue Fetch(Session& session, ArgValue value);

// A function's results: the items of a tuple, or else the one value.
std::vector<RetValue> ResultsOf(ArgValue returned);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_REMOTE_H_
