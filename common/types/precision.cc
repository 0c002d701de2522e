#include "common/types/precision.h"

#include <map>
#include <string>
#include <vector>

#include "common/value/elements.h"
#include "farcall/containers.h"

namespace farcall::types {
namespace {

RetValue NarrowedTo(DLDataType dtype, ArgValue value) {
  if (value.type_code() != kFarcallFloat || !IsScalar(dtype) || !IsFloat(dtype) ||
      dtype.bits == 64) {
    return RetValue(value);
  }
  const Tensor number = Tensor::Empty({}, dtype);
  WriteScalar(dtype, number.data(), 0, value.As<double>());
  return number;
}

RetValue Narrowed(const Type& type, const Bindings& bindings, ArgValue value) {
  if (const auto* primitive = type.As<PrimitiveType>()) return NarrowedTo(primitive->dtype, value);
  if (const auto* variable = type.As<TypeVariable>()) {
    const auto bound = bindings.dtypes.find(variable->name);
    return bound == bindings.dtypes.end() ? RetValue(value) : NarrowedTo(bound->second, value);
  }
  const auto* applied = type.As<AppliedType>();
  const auto* tuple = type.As<TupleType>();
  if (applied != nullptr && applied->name == AppliedType::Name::kOptional) {
    return Narrowed(applied->argument, bindings, value);
  }
  if (applied != nullptr && value.IsObjectRef<Map>()) {
    auto entries = value.As<std::map<std::string, RetValue>>();
    for (auto& [key, item] : entries) item = Narrowed(applied->argument, bindings, item);
    return Map::Of(std::move(entries));
  }
  if ((applied == nullptr && tuple == nullptr) || !value.IsObjectRef<List>()) {
    return RetValue(value);
  }
  auto items = value.As<std::vector<RetValue>>();
  for (size_t i = 0; i < items.size() && (tuple == nullptr || i < tuple->fields.size()); ++i) {
    items[i] =
        Narrowed(tuple == nullptr ? applied->argument : tuple->fields[i], bindings, items[i]);
  }
  return List::Of(std::move(items));
}

}  // namespace

RetValue WithDeclaredPrecision(const Signature& signature, const Bindings& bindings,
                               ArgValue returned) {
  const Type& result = signature.function().result;
  // The function's own result comes before its `out` and `inout` tensors.
  const bool is_alone = signature.plan().returned.empty();
  return Narrowed(is_alone ? result : Type(TupleType{{result}}), bindings, returned);
}

}  // namespace farcall::types
