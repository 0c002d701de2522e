#include "server/call/overloads.h"

#include <limits>

namespace farcall::server {
namespace {

// How far a number is from the parameter's own type.
int ConversionCost(const types::Type& type, ArgValue value) {
  const types::Type* wanted = &types::WithoutReference(type);
  if (const auto* pointer = wanted->As<types::PointerType>()) {
    if (value.IsObjectRef<Tensor>()) {
      const auto* element = pointer->target.As<types::PrimitiveType>();
      return element != nullptr && internal::Same(element->dtype, value.As<Tensor>().dtype()) ? 0
                                                                                              : 1;
    }
    wanted = &pointer->target;
  }
  // A number is passed by value if it can be.
  const int by_pointer = type.As<types::PrimitiveType>() ? 0 : 8;
  const auto* primitive = wanted->As<types::PrimitiveType>();
  if (value.IsObjectRef<ObjectRef>() && value.type_code() != kFarcallComplex) return 0;
  if (primitive == nullptr) return by_pointer;
  const DLDataType dtype = primitive->dtype;
  if (value.type_code() == kFarcallBool)
    return by_pointer + (dtype.code == internal::kBool ? 0 : 1);
  if (value.type_code() == kFarcallInt && types::IsInteger(dtype)) {
    return by_pointer +
           (dtype.bits == 32   ? 0
            : dtype.bits == 64 ? 2
                               : 4) +
           (dtype.code == kDLInt ? 0 : 1);
  }
  const DLDataType nearest =
      value.type_code() == kFarcallComplex ? DLDataType{kDLComplex, 128, 1} : DataTypeOf<double>();
  return by_pointer + (value.type_code() == kFarcallInt ? 6 : 0) +
         (internal::Same(dtype, nearest) ? 0 : 1);
}

class OverloadSet final : public Callable {
 public:
  OverloadSet(std::string name, std::vector<Overload> overloads)
      : name_(std::move(name)), overloads_(std::move(overloads)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    // An overload that is only tried must not take what was moved.
    std::vector<FarcallValue> borrowed;
    for (size_t i = 0; i < args.size(); ++i) borrowed.push_back(args[i].raw());
    std::unique_ptr<Invocation> best;
    int least = std::numeric_limits<int>::max();
    std::vector<std::string> tied;
    std::string refusals;
    for (const auto& [parameters, signature, callable] : overloads_) {
      auto bound = callable->Bind({borrowed.data(), borrowed.size()});
      if (!bound.ok()) {
        refusals += Cat("\n  ", name_, parameters, bound.status().message().substr(name_.size()));
        continue;
      }
      int cost = 0;
      for (size_t i = 0; i < args.size(); ++i)
        cost += ConversionCost(signature.argument(i).type, args[i]);
      if (cost > least) continue;
      if (std::exchange(least, cost) > cost) tied.clear();
      tied.push_back(name_ + parameters);
      best = *std::move(bound);
    }
    if (tied.size() == 1) return best;
    if (tied.empty()) return BadArgument(name_, ": no overload takes these arguments", refusals);
    return BadArgument(name_, ": the arguments fit both '", tied[0], "' and '", tied[1],
                       "'; give one of those as the function's name");
  }

  std::string signature() const override { return ""; }

 private:
  const std::string name_;
  const std::vector<Overload> overloads_;
};

}  // namespace

std::shared_ptr<const Callable> MakeOverloadSet(std::string name, std::vector<Overload> overloads) {
  return std::make_shared<OverloadSet>(std::move(name), std::move(overloads));
}

}  // namespace farcall::server
