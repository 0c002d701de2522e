// Turns files into modules, and finds functions in them. It runs in the worker only.
#ifndef FARCALL_SERVER_LOADERS_LOADER_H_
#define FARCALL_SERVER_LOADERS_LOADER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "server/loaders/callable.h"
#include "server/loaders/model/model.h"

namespace farcall::server {

// A module that has no file: "builtin", or "tvm", which has the TVM runtime's global functions.
absl::StatusOr<Module> BuiltinModule(const std::string& name);

// Picks a loader by what the file holds. Messages call the module `name`.
absl::StatusOr<Module> LoadModule(const std::string& name, const std::filesystem::path& path);

// A function of any module. `signature`, if not empty, takes the place of the function's own.
// Only a model takes `options`.
absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(const Module& module,
                                                             const std::string& name,
                                                             const std::string& signature,
                                                             const model::Options& options);

// The signature that a function declares, without parsing it. Empty if it has none.
std::string DeclaredSignature(const Module& module, const std::string& name);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_LOADER_H_
