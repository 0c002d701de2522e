#include "server/call/named_inputs.h"

#include "absl/strings/str_join.h"
#include "common/types/check.h"
#include "common/value/placeholder.h"
#include "server/call/frame.h"

namespace farcall::server {
namespace {

// A call of no function. Binding it checks and allocates as for any other.
class Placement final : public Frame {
 public:
  using Frame::Frame;
  absl::Status Run(uint64_t /*times*/) override { return absl::OkStatus(); }

 private:
  bool TakesLocalMemory() const override { return true; }
};

// Some value of `type`, to check the other arguments beside. Null if there is no simple one.
RetValue StandInFor(const types::Type& type) {
  for (const RetValue& value : {RetValue(), RetValue(1), RetValue("")}) {
    if (types::CheckValue(type, value, {}).ok()) return value;
  }
  return {};
}

}  // namespace

absl::StatusOr<NamedInputs> NamedInputs::Place(const std::string& function,
                                               const types::Signature& signature,
                                               const std::vector<RetValue>& arguments) {
  NamedInputs inputs;
  std::vector<RetValue> checked = arguments;
  std::vector<std::string> unknown;
  bool has_guessed = false;
  for (size_t i = 0; i < std::min(arguments.size(), signature.plan().arguments.size()); ++i) {
    const types::Parameter& parameter = signature.argument(i);
    if (PlaceholderName(arguments[i])) {
      checked[i] = StandInFor(parameter.type);
      has_guessed |= !types::CheckValue(parameter.type, RetValue(), {}).ok();
      unknown.push_back(parameter.name);
    } else if (!parameter.name.empty()) {
      inputs.values_[parameter.name] = arguments[i];
    }
  }
  Placement placement(function, signature);
  if (const absl::Status bound = placement.Bind(Lend(checked), DeviceOf(Lend(checked)));
      !bound.ok()) {
    if (!has_guessed || arguments.size() != signature.plan().arguments.size()) return bound;
    inputs.unplaced_ = bound;
    return inputs;
  }
  inputs.operands_ = placement.Operands();
  inputs.dimensions_ = placement.Dimensions();
  for (const std::string& name : unknown) inputs.dimensions_.erase(name);
  for (const Operand& operand : inputs.operands_) {
    inputs.values_.try_emplace(operand.name, operand.tensor);
  }
  for (const auto& [name, size] : inputs.dimensions_) inputs.values_.try_emplace(name, size);
  return inputs;
}

absl::StatusOr<RetValue> NamedInputs::Find(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  FARCALL_RETURN_IF_ERROR(
      WithContext(unplaced_, Cat("%", name, " is not known before the set-up")));
  return BadArgument("the workload has no ", name, " for %", name, "; ", Offer());
}

std::string NamedInputs::Offer() const {
  if (values_.empty()) return "only a signature gives its tensors and sizes names";
  return Cat("it has ", absl::StrJoin(values_, ", ", [](std::string* out, const auto& entry) {
               out->append(entry.first);
             }));
}

}  // namespace farcall::server
