// What a caller learns about a graph: its signature, and the graph itself as a value.
#ifndef FARCALL_SERVER_LOADERS_MODELS_DESCRIBE_H_
#define FARCALL_SERVER_LOADERS_MODELS_DESCRIBE_H_

#include <map>
#include <string>

#include "farcall/module.h"
#include "server/loaders/models/graph.h"

namespace farcall::server::models {

// "(x: f32[batch,4]) -> f32[?,2]"
std::string SignatureText(const Graph& graph);

// "f32[1,?]"
std::string TypeText(const TensorType& type);

// Most of what `__graph__` returns. docs/models.md lists the keys.
std::map<std::string, RetValue> DescribeGraph(const Model& model, const Graph& graph,
                                              bool with_nodes);

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_DESCRIBE_H_
