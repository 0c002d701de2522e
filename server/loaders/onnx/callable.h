// The graph of an ONNX model as a function.
#ifndef FARCALL_SERVER_LOADERS_ONNX_CALLABLE_H_
#define FARCALL_SERVER_LOADERS_ONNX_CALLABLE_H_

#include <memory>
#include <string>

#include "server/call/callable.h"
#include "server/loaders/models/graph.h"
#include "server/loaders/onnx/engine.h"

namespace farcall::server::onnx {

struct GraphFunction {
  std::string name;
  std::shared_ptr<const models::Model> model;
  models::Graph graph;
  bool is_changed = false;  // Whether `graph` has other outputs than the file's.
  std::string signature;    // If not empty, it is checked besides the graph's own.
  LoadOptions options;
  uint64_t resident_before = 0;  // As StartCosts takes it.
};

// Throws if the graph cannot be run. The runtime loads the model when it is first bound.
std::shared_ptr<const Callable> MakeGraphCallable(GraphFunction function, const Engine& engine);

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_CALLABLE_H_
