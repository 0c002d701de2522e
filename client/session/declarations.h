// What the client knows of a module's code. client/prototypes implements these.
#ifndef FARCALL_CLIENT_SESSION_DECLARATIONS_H_
#define FARCALL_CLIENT_SESSION_DECLARATIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "farcall/session.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::client {

struct Handle;

// The source lines of one library. It never changes, and any thread may call it.
class SourceLines {
 public:
  virtual ~SourceLines() = default;

  // What backtraces call the library.
  virtual const std::string& name() const = 0;
  // "conv.c:12", for the code at this offset in the library.
  virtual std::optional<std::string> LineAt(uint64_t offset) const = 0;
};

// The plain functions of one module. The module's Handle owns it, and any thread may call it.
// Failure is thrown.
class Declarations {
 public:
  struct Found {
    // Empty if the server is to find the function by its name alone.
    std::vector<v1::Declaration> overloads;
    Module module;  // If it is defined, the function is in this build of the module.
    std::shared_ptr<const SourceLines> lines;
  };

  virtual ~Declarations() = default;

  // `signature` may be empty. One that does not fit the prototype is refused.
  virtual Found Find(const Handle& module, const std::string& name,
                     const std::string& signature) = 0;
  // Adds prototypes to what the server has listed, and the functions that it cannot see.
  virtual void Complete(std::vector<FunctionInfo>& functions) = 0;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_DECLARATIONS_H_
