// Checks the arguments and the results of a model's function. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_MODELS_SIGNATURES_H_
#define FARCALL_SERVER_LOADERS_MODELS_SIGNATURES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "common/value/strings.h"
#include "server/loaders/models/graph.h"

namespace farcall::server::models {

// The signature that a graph gives a function, and the one that its caller gave, if any. The
// function owns it. It never changes, and any thread may call it.
class Signatures {
 public:
  Signatures(const Graph& graph, const std::string& callers);

  std::string text() const { return (callers_ ? *callers_ : own_).text(); }
  const std::string& NameOf(size_t input) const { return own_.argument(input).name; }
  // "argument 0 (x)"
  std::string Describe(size_t input) const { return own_.Describe(input); }

  types::Bindings Check(PackedArgs args) const;

  // One result is returned bare, and several as a tuple. Only the caller's signature checks them,
  // since the shapes in a file may be stale.
  absl::StatusOr<RetValue> Return(const std::string& function, const types::Bindings& bindings,
                                  std::vector<RetValue> results) const;

 private:
  const types::Signature own_;
  // The same without the file's names for axes. Exporters give one name to axes that may differ.
  const types::Signature unnamed_;
  std::optional<types::Signature> callers_;
};

// `argument` as a contiguous, aligned tensor of `dtype` on the CPU. A client's never needs the
// copy. A signature cannot give a dtype without a rank, so this checks it. `what` begins the error.
Tensor AdmitTensor(ArgValue argument, DLDataType dtype, const std::string& what);
// The same for strings, whose sizes a signature cannot give.
Strings AdmitStrings(ArgValue argument, const TensorType& type, const std::string& what);

// The graph's results in order, from the value of each node that one is taken from. None shares its
// memory with another, or with an input.
std::vector<RetValue> ResultsOf(const Graph& graph, const std::map<NodeId, RetValue>& values);

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_SIGNATURES_H_
