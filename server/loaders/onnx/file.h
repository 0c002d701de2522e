// Between an ONNX file and its graphs. Failure is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_ONNX_FILE_H_
#define FARCALL_SERVER_LOADERS_ONNX_FILE_H_

#include <map>
#include <string>
#include <string_view>

#include "server/loaders/models/graph.h"
#include "server/loaders/onnx/types.h"

namespace farcall::server::onnx {

// Its one entry is `main`. An operator's `table` is its place among its graph's nodes, from 1.
// `file` must outlive the result.
models::Model ReadModel(std::string_view file);

// The main graph's inputs, by name.
std::map<std::string, ValueType> ReadInputTypes(std::string_view file);

// The model's file with only the operators and the results of `graph`, which is its main graph
// after Graph::PickOutputs and Graph::Prune.
std::string WriteModel(const models::Model& model, const models::Graph& graph);

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_FILE_H_
