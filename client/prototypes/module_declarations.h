// Finds a module's plain functions by their written names, with their prototypes.
#ifndef FARCALL_CLIENT_PROTOTYPES_MODULE_DECLARATIONS_H_
#define FARCALL_CLIENT_PROTOTYPES_MODULE_DECLARATIONS_H_

#include <filesystem>
#include <optional>
#include <vector>

#include "client/compile/compile.h"
#include "client/prototypes/hidden_functions.h"
#include "farcall/session.h"

namespace farcall::prototypes {

// What it takes to call the functions that BuildOptions::functions names.
struct NamedFunctions {
  bool is_for_cpu = false;
  std::vector<SourceFunction> hidden;       // Those that the library does not export.
  std::optional<compile::Library> library;  // If there are any, the same with their addresses.
};

NamedFunctions BuildNamedFunctions(Session& session,
                                   const std::vector<std::filesystem::path>& inputs,
                                   const BuildOptions& options, const compile::Library& library);

// Each of these loads a module whose lookups then use prototypes. Failure is thrown. Only the last
// waits for the module to load.

// `library` was built from `inputs`. It is built again if `options` names a function that it does
// not export.
Module SendBuilt(Session& session, const std::vector<std::filesystem::path>& inputs,
                 const BuildOptions& options, const compile::Library& library);
// The same, when that has been done.
Module SendBuilt(Session& session, const std::vector<std::filesystem::path>& inputs,
                 const BuildOptions& options, const compile::Library& library,
                 const NamedFunctions& named);
// A file of any kind.
Module SendFile(Session& session, const std::filesystem::path& file, const BuildOptions& options);
Module LoadFromDevice(Session& session, const std::string& path, const BuildOptions& options);

compile::Options CompileOptionsOf(const BuildOptions& options);

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_MODULE_DECLARATIONS_H_
