// Makes the arguments of a call from a workload's Inputs. docs/signatures.md gives the rules.
// Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_WORKLOAD_INPUTS_H_
#define FARCALL_CLIENT_WORKLOAD_INPUTS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/workload/specs.h"

namespace farcall::workload {

// One run owns it, and its workload must outlive it.
class InputMaker {
 public:
  // Reads the file of specs, and needs no server.
  InputMaker(const Workload& workload, const OptionNames& names);

  // Takes the values of the inputs that the signature cannot describe from a model's `__graph__`.
  void UseExamples(const Map& graph);

  // The arguments at one point of the sweep, with the tensors on `device`. It waits for the
  // function's signature, unless the given arguments are all that there is and they are small.
  std::vector<RetValue> Make(Session& session, const PackedFunc& function,
                             const types::Bindings& dims, DLDevice device) const;

 private:
  // An empty slot is left for a given argument.
  using Slots = std::vector<std::optional<Argument>>;

  std::vector<Argument> Plan(Session& session, const PackedFunc& function,
                             const types::Bindings& dims) const;
  void CheckNames(const types::Signature& signature, const types::Bindings& dims) const;
  Slots FromDims(const types::Signature& signature, const types::Bindings& dims) const;
  Slots FromSpecs(Session& session, const std::optional<types::Signature>& signature) const;

  const OptionNames& names_;
  const std::string& function_;
  const uint64_t seed_;
  const std::vector<Argument>& given_;
  std::optional<std::vector<types::LoggedSpec>> specs_;
  std::map<std::string, RetValue> examples_;
};

// Lends `values` to a call.
inline PackedArgs Pack(std::vector<RetValue>& values) {
  return {reinterpret_cast<FarcallValue*>(values.data()), values.size()};
}

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_INPUTS_H_
