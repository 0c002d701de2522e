// A graph as a function.
//
// An engine runs it. That is the module of a plug-in, with these functions:
//
//   name() -> str
//   compile(tflite: u8[?], threads: i64, input_shapes: List[List[i64]], outputs: i64) -> module
//
// The second gives a module with these:
//
//   output_shapes() -> List[List[i64]]
//   bind(inputs_and_outputs: List[tensor]) -> fn(times: i64)
#ifndef FARCALL_SERVER_LOADERS_MODEL_CALLABLE_H_
#define FARCALL_SERVER_LOADERS_MODEL_CALLABLE_H_

#include <memory>
#include <string>

#include "server/loaders/callable.h"
#include "server/loaders/model/graph.h"

namespace farcall::server::model {

// Throws if the graph cannot be run. `signature`, if not empty, is checked besides the graph's own.
std::shared_ptr<const Callable> MakeGraphCallable(std::string name,
                                                  std::shared_ptr<const Model> model, Graph graph,
                                                  const std::string& signature, Module engine,
                                                  int threads);

}  // namespace farcall::server::model

#endif  // FARCALL_SERVER_LOADERS_MODEL_CALLABLE_H_
