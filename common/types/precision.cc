#include "common/types/precision.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "common/value/elements.h"
#include "farcall/containers.h"

namespace farcall::types {
namespace {

RetValue NarrowedTo(DLDataType dtype, ArgValue value) {
  const bool is_complex = dtype.code == kDLComplex;
  const DLDataType scalar = ScalarType(dtype);
  if (value.type_code() != (is_complex ? kFarcallComplex : kFarcallFloat) || !IsScalar(dtype) ||
      !IsFloat(scalar) || scalar.bits == 64) {
    return RetValue(value);
  }
  const Tensor number = Tensor::Empty({}, dtype);
  WriteScalar(scalar, number.data(), 0, value.As<Complex>().real);
  if (is_complex) WriteScalar(scalar, number.data(), 1, value.As<Complex>().imaginary);
  return number;
}

// The type of one item of a list or map of `type`. It is empty if `type` does not say.
Type ItemType(const Type& type, size_t index, std::string_view key) {
  if (const auto* applied = type.As<AppliedType>()) return applied->argument;
  if (const auto* pointer = type.As<PointerType>()) return pointer->target;
  const auto* tuple = type.As<TupleType>();
  if (tuple == nullptr) return {};
  if (!tuple->names.empty()) index = std::ranges::find(tuple->names, key) - tuple->names.begin();
  return index < tuple->fields.size() ? tuple->fields[index] : Type();
}

RetValue Narrowed(const Type& type, const Bindings& bindings, ArgValue value) {
  if (!type) return RetValue(value);
  if (const auto* primitive = type.As<PrimitiveType>()) return NarrowedTo(primitive->dtype, value);
  if (const auto* variable = type.As<TypeVariable>()) {
    const auto bound = bindings.dtypes.find(variable->name);
    return bound == bindings.dtypes.end() ? RetValue(value) : NarrowedTo(bound->second, value);
  }
  const auto* applied = type.As<AppliedType>();
  if ((applied != nullptr && applied->name == AppliedType::Name::kOptional) ||
      (type.As<PointerType>() && !value.IsObjectRef<List>())) {
    return Narrowed(ItemType(type, 0, ""), bindings, value);
  }
  if (value.IsObjectRef<Map>()) {
    auto entries = value.As<std::map<std::string, RetValue>>();
    for (auto& [key, item] : entries) item = Narrowed(ItemType(type, 0, key), bindings, item);
    return Map::Of(std::move(entries));
  }
  if (!value.IsObjectRef<List>()) return RetValue(value);
  auto items = value.As<std::vector<RetValue>>();
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = Narrowed(ItemType(type, i, ""), bindings, items[i]);
  }
  return value.As<List>().is_tuple() ? List::Tuple(std::move(items)) : List::Of(std::move(items));
}

}  // namespace

RetValue WithDeclaredPrecision(const Signature& signature, const Bindings& bindings,
                               ArgValue returned) {
  const FunctionType& function = signature.function();
  TupleType results;
  for (const size_t index : signature.plan().returned) {
    if (std::ranges::count(bindings.not_returned, index) != 0) continue;
    results.fields.push_back(WithoutReference(function.parameters[index].type));
  }
  // The function's own result comes before its `out` and `inout` parameters.
  if (function.result) results.fields.insert(results.fields.begin(), function.result);
  return Narrowed(results.fields.size() == 1 ? results.fields[0] : results, bindings, returned);
}

}  // namespace farcall::types
