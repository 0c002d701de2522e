// Turns files into modules, and finds functions in them. It runs in the worker only.
#ifndef FARCALL_SERVER_LOADERS_LOADER_H_
#define FARCALL_SERVER_LOADERS_LOADER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "server/loaders/callable.h"
#include "server/loaders/kernels.h"
#include "server/loaders/model/model.h"

namespace farcall::server {

// A module that has no file: "builtin", or "tvm", which has the TVM runtime's global functions.
absl::StatusOr<Module> BuiltinModule(const std::string& name);

// Picks a loader by what the file holds. Messages call the module `name`.
absl::StatusOr<Module> LoadModule(const std::string& name, const std::filesystem::path& path);

struct Lookup {
  std::string name;
  std::string signature;  // If not empty, it takes the place of the function's own.
  model::Options model;   // Only a model takes these,
  LaunchSizes launch;     // and only a kernel these.
};

// A function of any module.
absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(const Module& module,
                                                             const Lookup& lookup);

// The signature that a function declares, without parsing it. Empty if it has none.
std::string DeclaredSignature(const Module& module, const std::string& name);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_LOADER_H_
