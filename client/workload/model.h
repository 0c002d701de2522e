// What a workload does differently when its module is a model. docs/models.md
// gives the rules. Failure is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_MODEL_H_
#define FARCALL_CLIENT_WORKLOAD_MODEL_H_

#include <optional>
#include <string>
#include <vector>

#include "common/types/tensor_spec.h"
#include "farcall/workload.h"

namespace farcall::workload {

// Loads a file that needs no building. An ONNX model's files of weights go to the session's folder
// first. Only for those does it wait.
Module SendWithWeights(Session& session, const std::filesystem::path& file,
                       const BuildOptions& build);

// The options for `module`, one of a run's `modules`. Where those mix models and code, the
// signature is for the code and the ModelOptions are for the models.
FunctionOptions OptionsFor(const std::string& module, const std::vector<std::string>& modules,
                           FunctionOptions options);

// What a model's `__graph__` says about `function`. It is empty if the module is no model. If
// `name` is a local file that is no model, it returns without waiting for the server.
std::optional<Map> FetchGraph(const std::string& name, const Module& module,
                              const std::string& function, bool with_nodes = false);

// Whether a model's own sizes should fill in for the dimensions that are not given.
bool UsesSavedSizes(const Inputs& inputs, const FunctionOptions& options);

// `dims`, with the model's own size for each dimension that they leave out.
std::vector<Dim> WithSavedSizes(std::vector<Dim> dims, const Map& graph);

// What each result is called, with these options.
std::vector<std::string> OutputNames(const Map& graph, const ModelOptions& options);

// The output or inner tensor that a spec means, as ModelOptions::outputs takes it. `graph` must
// have its nodes.
std::string OutputOf(const types::LoggedSpec& logged, const Map& graph);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_MODEL_H_
