// Tensor specs, the JSON files that describe a function's tensors: reading them, writing them from
// a signature, and picking results by them. docs/signatures.md gives the rules. Failure is thrown
// as a farcall::Error.
#ifndef FARCALL_CLIENT_WORKLOAD_SPECS_H_
#define FARCALL_CLIENT_WORKLOAD_SPECS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/workload/option_names.h"
#include "common/types/signature.h"
#include "common/types/substitute.h"
#include "common/types/tensor_spec.h"

namespace farcall::workload {

std::vector<types::LoggedSpec> ReadSpecs(const std::filesystem::path& path);

// The place in `names` of the spec's name or logging name, or the size of `names`.
size_t PlaceOf(const types::LoggedSpec& logged, const std::vector<std::string>& names);

// Whether an argument of this type is a tensor, or may hold one.
bool HasTensor(const types::Type& type);

// Asks the server for the function's signature, and waits. It is empty if the function has none.
std::optional<types::Signature> SignatureOf(Session& session, const PackedFunc& function);

// Sets the specs of `function` from its signature, as far as `dims` settles them.
void AddSpecs(const types::Bindings& dims, FunctionDescription& function);

// Check::output_specs: which results to keep, and what they must be. One call owns it.
class OutputPicker {
 public:
  // With an empty `path`, it keeps everything.
  explicit OutputPicker(const std::filesystem::path& path);

  // Has the model return just these, which may be inner tensors. Pick then only checks them.
  void AskOfModel(const Map& graph, ModelOptions& options, const OptionNames& names);

  // The chosen results, in the file's order: one bare, or several as a tuple. They may be remote.
  RetValue Pick(Session& session, const PackedFunc& function, RetValue returned) const;

  // The logging name of each chosen result.
  std::vector<std::string> Names() const;

 private:
  std::string path_;
  std::vector<types::LoggedSpec> specs_;
  bool picked_by_model_ = false;
};

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_SPECS_H_
