// What a caller learns about a graph: its signature, and the graph itself as a value.
#ifndef FARCALL_SERVER_LOADERS_LITERT_DESCRIBE_H_
#define FARCALL_SERVER_LOADERS_LITERT_DESCRIBE_H_

#include <map>
#include <string>

#include "farcall/module.h"
#include "server/loaders/litert/graph.h"

namespace farcall::server::litert {

// "(x: f32[batch,4]) -> f32[?,2]"
std::string SignatureText(const Graph& graph);

// Most of what `__graph__` returns. docs/models.md lists the keys.
std::map<std::string, RetValue> DescribeGraph(const Model& model, const Graph& graph,
                                              bool with_nodes);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_DESCRIBE_H_
