// The values of one call that placeholders can name: its arguments, its dimensions and its outputs.
#ifndef FARCALL_SERVER_CALL_NAMED_INPUTS_H_
#define FARCALL_SERVER_CALL_NAMED_INPUTS_H_

#include <map>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "server/call/callable.h"

namespace farcall::server {

// A prepared call owns it, and only that call's thread may use it.
class NamedInputs {
 public:
  // Has no names.
  NamedInputs() = default;

  // Checks `arguments` against `signature`, and allocates the outputs. No user code runs. An
  // argument that is itself a placeholder is not checked, and has no name here.
  static absl::StatusOr<NamedInputs> Place(const std::string& function,
                                           const types::Signature& signature,
                                           const std::vector<RetValue>& arguments);

  bool Has(const std::string& name) const { return values_.contains(name); }
  // The error lists the names that there are.
  absl::StatusOr<RetValue> Find(const std::string& name) const;
  // "it has a, b", for the end of an error.
  std::string Offer() const;

  const std::vector<Operand>& operands() const { return operands_; }
  const std::map<std::string, int64_t>& dimensions() const { return dimensions_; }

 private:
  std::map<std::string, RetValue> values_;
  std::vector<Operand> operands_;
  std::map<std::string, int64_t> dimensions_;
  // Why there are no dimensions or outputs, if they depend on a result of the set-up.
  absl::Status unplaced_;
};

// Lends `values` to a call.
inline PackedArgs Lend(std::vector<RetValue>& values) {
  return {reinterpret_cast<FarcallValue*>(values.data()), values.size()};
}

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_NAMED_INPUTS_H_
