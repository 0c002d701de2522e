// The gateway's record of an object that lives on the device.
//
// In the gateway, values are ordinary RetValues. A host tensor is a real Tensor over the arena, one
// on an accelerator is a Tensor with no data, and anything else that is held by handle is an opaque
// stand-in. Each leads to a WorkerObject.
#ifndef FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_H_
#define FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_H_

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "farcall/tensor.h"
#include "farcall/v1/session.pb.h"
#include "server/gateway/state/arena.h"
#include "server/gateway/state/module_source.h"

namespace farcall::server {

class WorkerObjectTable;

// What a function is looked up by.
struct FunctionSource {
  RetValue module;
  v1::FindFunction request;
};

// How any worker can make an object again. Closures and opaque objects have none.
using Recipe = std::variant<std::monostate, ModuleSource, FunctionSource>;

// The value that stands for the object owns it.
struct WorkerObject {
  // Null for a value that is not held by handle.
  static WorkerObject* Of(ArgValue value);

  // Fills in all but the `ref`.
  static void Describe(ArgValue value, v1::Object* out);

  // "f32[2,3]", "the function conv", "i64": any value, for messages.
  static std::string NameOf(ArgValue value);

  v1::Object::Kind kind = v1::Object::KIND_UNSPECIFIED;
  // The worker that holds it, counted from 1, and its id there. 0 if none does.
  uint64_t generation = 0;
  uint64_t id = 0;
  std::string name;  // Of a function or a module; the type key of an opaque object.
  std::string signature;
  Recipe recipe;
  // Why the worker that held it ended. It is empty for as long as that worker lives.
  std::shared_ptr<const std::string> cause_of_loss;
  std::shared_ptr<Arena::Block> block;  // Of a host tensor.
  // Of the random numbers that the server put in a small tensor. It may hold others by now.
  std::optional<size_t> random_digest;
  const WorkerObjectTable* table = nullptr;  // That of the executor which made it.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_H_
