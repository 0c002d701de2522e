// Between a model's file and its graphs. Failure is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_FILE_H_
#define FARCALL_SERVER_LOADERS_LITERT_FILE_H_

#include <optional>
#include <string_view>

#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/graph.h"
#include "server/loaders/litert/schema.h"

namespace farcall::server::litert {

// Tells the format from the file's four-byte identifier, and checks nothing else.
std::optional<Format> FormatOf(std::string_view file);

// Every id and index in the result is in range. `file` must outlive it.
Model ReadModel(std::string_view file);

// Throws kUnsupported, naming the cause, if `graph` has anything that TFLite would misread.
void RequireWritable(const Model& model, const Graph& graph);

// A TFLite file whose first subgraph is `graph`, with Graph::Computed for outputs.
// `graph` is one of the model's, which may have been changed.
TfliteFile WriteTflite(const Model& model, const Graph& graph);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_FILE_H_
