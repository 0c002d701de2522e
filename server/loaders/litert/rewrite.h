// The operators that Farcall adds to a graph before LiteRT gets it. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_REWRITE_H_
#define FARCALL_SERVER_LOADERS_LITERT_REWRITE_H_

#include <vector>

#include "server/loaders/litert/graph.h"

namespace farcall::server::litert {

// Puts a QUANTIZE after each quantised input, or a DEQUANTIZE before each quantised result.
void QuantizeInputs(Graph& graph);
void DequantizeResults(Graph& graph);

// LiteRT writes results only into buffers that are made before the run, so one whose size is not
// known by then has to leave through the sink of engine.h. This sends each of Graph::Computed
// there, and makes the sink's own result the graph's only one.
//
// LiteRT cannot hand an empty tensor to the sink. So if IsSunkPadded, a result goes as two
// operands: its shape, and then its elements, each as a vector with a spare element at the end.
void SinkResults(Graph& graph);
bool IsSunkPadded(const TensorType& type);

// Adds the shape of a tensor as the last result, and gives its node.
NodeId ReturnShapeOf(Graph& graph, NodeId tensor);

// Puts the clock of engine.h before the first operator, and after each of those that it returns.
// It leaves out the operators that unpack weights, which run only once.
std::vector<NodeId> AddClocks(Graph& graph);

bool UnpacksWeights(const Graph& graph, NodeId id);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_REWRITE_H_
