// What the commands do differently when MODULE is a .tflite or .circle model. docs/models.md gives
// the rules. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_CLI_MODEL_H_
#define FARCALL_CLIENT_CLI_MODEL_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "common/types/tensor_spec.h"

namespace farcall::cli {

// For `module`, one of the command's `modules`. Where those mix models and code, the signature is
// for the code and the model's flags are for the models.
FunctionOptions OptionsFor(const std::string& module, const std::vector<std::string>& modules,
                           const std::string& signature, const ModelOptions& model);

// What a model's `__graph__` says about `function`. Empty for any other module, which it does not
// wait for if `name` is a file.
std::optional<Map> FetchGraph(const std::string& name, const Module& module,
                              const std::string& function, bool with_nodes = false);

// Whether the command must make the arguments from the signature.
bool MakesInputs(const InvocationOptions& invocation);

// The texts of --dim, with the model's own size for each dimension that they leave out.
std::vector<std::string> WithSavedSizes(const std::vector<std::string>& dims, const Map& graph);

// The output or inner tensor that a spec means, as ModelOptions::outputs takes it. `graph` must
// have its nodes.
std::string OutputOf(const types::LoggedSpec& logged, const Map& graph);

// Indented lines: the inputs, the outputs, the operators' counts, and the nodes if it has them.
std::string GraphText(const Map& graph);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_MODEL_H_
