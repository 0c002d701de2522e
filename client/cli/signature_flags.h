// The flags that lean on a function's signature: --signature, --dim, --input-specs and
// --output-specs. docs/signatures.md gives their rules. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_CLI_SIGNATURE_FLAGS_H_
#define FARCALL_CLIENT_CLI_SIGNATURE_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/argument.h"
#include "client/cli/commands.h"
#include "client/cli/format.h"
#include "common/types/signature.h"
#include "common/types/tensor_spec.h"

namespace farcall::cli {

// SIG or @FILE, checked, on one line.
std::string ReadSignatureFlag(const std::string& text);

// Each text is NAME=N for a dimension, or NAME=DTYPE for a type variable.
types::Bindings ParseDims(const std::vector<std::string>& texts);

// A call's arguments: its ARGs, and the tensors that --dim or --input-specs makes on the device.
class Inputs {
 public:
  // Reads every file, and needs no server.
  explicit Inputs(const InvocationOptions& options);

  // `dims` is what ParseDims gave, or one point of a sweep. This waits for the function's
  // signature, unless the ARGs are all that there is.
  std::vector<Argument> For(Session& session, const PackedFunc& function,
                            const types::Bindings& dims) const;

 private:
  // An empty slot is left for an ARG.
  using Slots = std::vector<std::optional<Argument>>;

  Slots FromDims(const types::Signature& signature, const types::Bindings& dims) const;
  Slots FromSpecs(const std::optional<types::Signature>& signature) const;

  std::string function_;
  uint64_t seed_;
  std::vector<Argument> given_;
  std::optional<std::vector<types::LoggedSpec>> specs_;
};

// --output-specs: which results to keep, and what they must be.
class Outputs {
 public:
  // With an empty `path`, it keeps everything.
  explicit Outputs(const std::string& path);

  // Has the model return just these, which may be inner tensors. Pick then only checks them.
  void AskOfModel(const Map& graph, ModelOptions& options);

  // The chosen results, in the file's order: one bare, or several as a tuple. They may be remote.
  RetValue Pick(Session& session, const PackedFunc& function, RetValue returned) const;

  // Adds "result_names", if there is a file.
  void AddNames(JsonFields& fields) const;

 private:
  std::string path_;
  std::vector<types::LoggedSpec> specs_;
  bool picked_by_model_ = false;
};

// Adds "input_specs" and "output_specs", each if `dims` settles the shapes of all those tensors.
void AddSpecs(const std::string& text, const types::Bindings& dims, JsonFields& fields);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_SIGNATURE_FLAGS_H_
