// A graph of a model as a function.
#ifndef FARCALL_SERVER_LOADERS_LITERT_CALLABLE_H_
#define FARCALL_SERVER_LOADERS_LITERT_CALLABLE_H_

#include <memory>
#include <string>

#include "server/call/callable.h"
#include "server/call/module_context.h"
#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/graph.h"

namespace farcall::server::litert {

struct GraphFunction {
  std::string name;
  std::shared_ptr<const Model> model;
  Graph graph;
  std::string signature;  // If not empty, it is checked besides the graph's own.
  int threads = 1;
  // Whether a run assigns to variables. `context` is told of each such run.
  bool has_state = false;
  std::shared_ptr<ModuleContext> context;
  uint64_t resident_before = 0;  // As StartCosts takes it.
};

// Throws if the graph cannot be run.
std::shared_ptr<const Callable> MakeGraphCallable(GraphFunction function, const Engine& engine);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_CALLABLE_H_
