// The graphs that this loader reads and writes are those that all models share.
#ifndef FARCALL_SERVER_LOADERS_LITERT_GRAPH_H_
#define FARCALL_SERVER_LOADERS_LITERT_GRAPH_H_

#include "server/loaders/models/graph.h"

namespace farcall::server::litert {

using models::Axis, models::Constant, models::Entry, models::Graph, models::Input, models::kNoNode,
    models::Model, models::Node, models::NodeId, models::Opcode, models::Operator, models::Output,
    models::Part, models::Quantization, models::Scratch, models::TensorType, models::Variable;

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_GRAPH_H_
