// A module as the worker holds it: whatever a loader made, kept apart from the other modules.
#ifndef FARCALL_SERVER_LOADERS_SESSION_MODULE_H_
#define FARCALL_SERVER_LOADERS_SESSION_MODULE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/loaders/loader.h"

namespace farcall::server {

// The client's handle, the module's functions and the modules that need it share its ownership.
// Its functions run in its ModuleContext, and what they return may outlive it. It is thread-safe.
class SessionModule : public std::enable_shared_from_this<SessionModule> {
 public:
  struct Function {
    std::string name;
    std::string signature;  // Unparsed, and empty if it declares none.
  };

  // The module that a function has just returned.
  static std::shared_ptr<const SessionModule> Of(const Module& returned);

  SessionModule(std::unique_ptr<LoadedModule> loaded, std::shared_ptr<ModuleContext> context,
                std::vector<std::shared_ptr<const SessionModule>> dependencies = {})
      : dependencies_(std::move(dependencies)),
        context_(std::move(context)),
        loaded_(std::move(loaded)) {}

  absl::StatusOr<std::vector<Function>> ListFunctions() const;
  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const;

  // What other modules see of it. Their calls are checked as a client's are.
  Module AsValue() const;

  // Null if its code is in none.
  std::shared_ptr<SharedLibrary> library() const { return loaded_->library(); }

 private:
  const std::vector<std::shared_ptr<const SessionModule>> dependencies_;
  const std::shared_ptr<ModuleContext> context_;
  const std::unique_ptr<LoadedModule> loaded_;
};

// A Callable for the function that a function has just returned. It runs as its module's do.
absl::StatusOr<std::shared_ptr<const Callable>> CallableOf(const PackedFunc& returned);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_SESSION_MODULE_H_
