#include "common/types/untyped_call.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "common/types/generate.h"
#include "common/value/elements.h"

namespace farcall::types {
namespace {

std::vector<size_t> ParametersFrom(const Signature& signature,
                                   std::initializer_list<Plan::Source> sources) {
  std::vector<size_t> found;
  for (size_t i = 0; i < signature.plan().sources.size(); ++i) {
    if (std::ranges::count(sources, signature.plan().sources[i]) != 0) found.push_back(i);
  }
  return found;
}

std::string ListParameters(const Signature& signature, std::span<const size_t> parameters) {
  return absl::StrJoin(parameters, ", ", [&](std::string* out, size_t index) {
    const std::string& name = signature.function().parameters[index].name;
    *out += name.empty() ? signature.Describe(index) : name;
  });
}

// A vector's lanes count as a last axis, which is how NumPy holds them.
Shape AxesAndLanes(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (tensor.dtype().lanes > 1) shape.push_back(tensor.dtype().lanes);
  return shape;
}

// Undefined unless `value` is a number or a tensor.
Tensor NumbersIn(ArgValue value) {
  switch (value.type_code()) {
    case kFarcallTensor:
      return Contiguous(value.As<Tensor>());
    case kFarcallBool:
    case kFarcallInt:
      return Tensor::Of<int64_t>({}, {value.As<int64_t>()});
    case kFarcallLargeInt:
      return Tensor::Of<uint64_t>({}, {value.As<uint64_t>()});
    case kFarcallFloat:
      return Tensor::Of<double>({}, {value.As<double>()});
    case kFarcallComplex:
      return TensorOf(value.As<Complex>());
    default:
      return {};
  }
}

bool HasExactly(DLDataType integer, double number) {
  const int bits =
      integer.code == internal::kBool ? 1 : integer.bits - (integer.code == kDLInt ? 1 : 0);
  const double end = std::ldexp(1, bits);
  return number == std::floor(number) && number < end &&
         number >= (integer.code == kDLInt ? -end : 0);
}

}  // namespace

absl::StatusOr<std::vector<size_t>> ChooseParameters(const Signature& signature,
                                                     std::span<const std::string> required) {
  using enum Plan::Source;
  std::vector<size_t> passed = ParametersFrom(signature, {kCaller});
  if (required.size() <= passed.size()) return passed;
  std::vector<size_t> all = ParametersFrom(signature, {kCaller, kOut, kDimension, kFill});
  std::vector<size_t> named;
  for (const std::string& name : required) {
    const auto found = std::ranges::find(
        all, name, [&](size_t index) { return signature.function().parameters[index].name; });
    if (!name.empty() && found != all.end()) named.push_back(*found);
  }
  if (named.size() == required.size()) return named;
  if (all.size() == required.size()) return all;
  std::vector<size_t> with_outputs = ParametersFrom(signature, {kCaller, kOut});
  if (with_outputs.size() == required.size()) return with_outputs;
  return BadArgument("it has ", required.size(), " parameters, but must take (",
                     ListParameters(signature, passed), "), or some of (",
                     ListParameters(signature, all), ") by those names");
}

absl::StatusOr<UntypedResults> UntypedResults::Of(const Signature& signature,
                                                  std::span<const size_t> chosen,
                                                  ArgValue returned) {
  const std::vector<size_t>& all = signature.plan().returned;
  std::vector<size_t> missing = all;
  std::erase_if(missing, [&](size_t index) { return std::ranges::count(chosen, index) != 0; });
  const size_t own = signature.function().result ? 1 : 0;
  if (all.empty() || (returned.is_null() && missing.empty())) return UntypedResults{returned};

  std::vector<RetValue> items;
  if (returned.IsObjectRef<List>()) {
    items = returned.As<std::vector<RetValue>>();
  } else if (!returned.is_null()) {
    items = {RetValue(returned)};
  }
  for (const std::span<const size_t> outputs :
       {std::span(all), std::span(std::as_const(missing))}) {
    if (items.size() != own + outputs.size()) continue;
    UntypedResults results = {own != 0 ? items[0] : RetValue()};
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!items[own + i].is_null()) results.outputs[outputs[i]] = items[own + i];
    }
    return results;
  }
  if (own != 0 && missing.empty()) return UntypedResults{returned};
  return Failure(ErrorKind::kWrongResult, "it returned ", items.size(),
                 items.size() == 1 ? " value" : " values", ", but must return ",
                 own != 0 ? "its result and then " : "", ListParameters(signature, all));
}

absl::Status StoreByValue(ArgValue value, const Tensor& to) {
  const auto refuse = [&](const std::string& why) {
    return Failure(ErrorKind::kWrongResult, "must be ", internal::DescribeTensor(to.dl()),
                   ", but is ", value.TypeName(), why);
  };
  const Tensor from = NumbersIn(value);
  if (!from.defined() || (from.dtype().code == kDLComplex) != (to.dtype().code == kDLComplex)) {
    return refuse("");
  }
  const DLDataType given = ScalarType(from.dtype());
  const DLDataType wanted = ScalarType(to.dtype());
  const auto count = static_cast<int64_t>(to.byte_size() / (wanted.bits / 8));
  const bool is_one_number =
      from.size() * from.dtype().lanes == 1 && to.size() * to.dtype().lanes == 1;
  if (!is_one_number && AxesAndLanes(from) != AxesAndLanes(to)) return refuse("");
  // As in C, integers of one width differ only in how their bits are read.
  if (given.bits == wanted.bits &&
      (given.code == wanted.code || (IsInteger(given) && IsInteger(wanted)))) {
    if (from.data() != to.data()) std::ranges::copy(BytesOf(from), BytesOf(to).begin());
    return absl::OkStatus();
  }
  for (int64_t i = 0; i < count; ++i) {
    const double number = ReadScalar(given, from.data(), i);
    if (!IsFloat(wanted) && !HasExactly(wanted, number)) return refuse(Cat(" and holds ", number));
    WriteScalar(wanted, to.data(), i, number);
  }
  return absl::OkStatus();
}

absl::StatusOr<RetValue> AsDeclared(const Signature& signature, const Bindings& bindings,
                                    RetValue own) {
  const Type& declared = signature.function().result;
  if (!declared) return own;
  const std::vector<Output> outputs = DescribeOutputs(signature, bindings);
  const bool is_several = declared.As<TupleType>() != nullptr && own.IsObjectRef<List>() &&
                          signature.plan().returned.empty();
  std::vector<RetValue> items = is_several ? own.As<std::vector<RetValue>>() : std::vector{own};
  for (size_t i = 0; i < std::min(items.size(), outputs.size()); ++i) {
    const std::optional<TensorLayout>& layout = outputs[i].layout;
    if (!layout || items[i].is_null()) continue;
    FARCALL_ASSIGN_OR_RETURN(Tensor made,
                             Catch([&] { return Tensor::Empty(layout->shape, layout->dtype); }));
    if (const absl::Status stored = StoreByValue(items[i], made); !stored.ok()) {
      return Failure(KindOf(stored), is_several ? Cat("result ", i) : "the result", " ",
                     stored.message());
    }
    items[i] = std::move(made);
  }
  return is_several ? RetValue(List::Tuple(std::move(items))) : items[0];
}

}  // namespace farcall::types
