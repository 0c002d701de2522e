#include "server/loaders/models/signatures.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/types/check.h"
#include "common/value/elements.h"
#include "server/call/frame.h"
#include "server/loaders/models/describe.h"

namespace farcall::server::models {
namespace {

types::Signature SignatureOf(const Graph& graph) {
  return ValueOrThrow(types::Signature::Parse(SignatureText(graph)));
}

Graph WithoutAxisNames(Graph graph) {
  for (const NodeId id : graph.inputs) {
    std::optional<std::vector<Axis>>& shape = graph.nodes[id].type->shape;
    for (size_t i = 0; shape && i < shape->size(); ++i) (*shape)[i].name.clear();
  }
  return graph;
}

Tensor CopyOf(const Tensor& tensor) {
  Tensor copy = Tensor::Empty(tensor.shape(), tensor.dtype());
  CopyElements(tensor, copy);
  return copy;
}

}  // namespace

Signatures::Signatures(const Graph& graph, const std::string& callers)
    : own_(SignatureOf(graph)), unnamed_(SignatureOf(WithoutAxisNames(graph))) {
  if (callers.empty()) return;
  callers_ = ValueOrThrow(types::Signature::Parse(callers));
  if (callers_->function().parameters.size() != graph.inputs.size() ||
      callers_->plan().arguments.size() != graph.inputs.size()) {
    ThrowIfError(BadArgument("a model's signature has its inputs and no other parameter, as in ",
                             own_.text()));
  }
}

types::Bindings Signatures::Check(PackedArgs args) const {
  std::optional<types::Bindings> callers;
  if (callers_) callers = ValueOrThrow(types::CheckArguments(*callers_, args));
  const absl::StatusOr<types::Bindings> own = types::CheckArguments(own_, args);
  if (!own.ok() && !types::CheckArguments(unnamed_, args).ok()) ThrowIfError(own.status());
  return callers.value_or(own.value_or(types::Bindings()));
}

absl::StatusOr<RetValue> Signatures::Return(const std::string& function,
                                            const types::Bindings& bindings,
                                            std::vector<RetValue> results) const {
  RetValue result;
  if (results.size() == 1) result = std::move(results[0]);
  if (results.size() > 1) result = List::Tuple(std::move(results));
  if (!callers_) return result;
  return CheckResult(function, *callers_, bindings, std::move(result));
}

Tensor AdmitTensor(ArgValue argument, DLDataType dtype, const std::string& what) {
  Tensor tensor = argument.IsObjectRef<Tensor>() ? argument.As<Tensor>() : Tensor();
  if (!tensor.defined() || !tensor.has_dtype(dtype) || !tensor.is_on(kCpu)) {
    ThrowIfError(BadArgument(what, " must be a tensor of ", internal::ShortName(dtype),
                             " on the CPU, but is ", argument.TypeName()));
  }
  const bool aligned = reinterpret_cast<uintptr_t>(tensor.data()) % internal::kAlignment == 0;
  return aligned && tensor.is_contiguous() ? tensor : CopyOf(tensor);
}

Strings AdmitStrings(ArgValue argument, const TensorType& type, const std::string& what) {
  std::optional<Strings> strings = Strings::Of(argument, type.shape ? type.shape->size() : 0);
  if (!strings) {
    ThrowIfError(BadArgument(what, " must be a string, or lists of strings whose lengths agree"));
  }
  if (!type.shape) return *std::move(strings);
  const auto fits = [](const Axis& axis, int64_t size) {
    return axis.dynamic || axis.size == size;
  };
  // An empty list hides the axes below it.
  const auto hidden = std::ranges::find(strings->shape, 0) - strings->shape.begin() + 1;
  for (size_t i = hidden; i < std::min(strings->shape.size(), type.shape->size()); ++i) {
    strings->shape[i] = (*type.shape)[i].size;
  }
  if (!std::ranges::equal(*type.shape, strings->shape, fits)) {
    ThrowIfError(BadArgument(what, " must be ", TypeText(type), ", but its shape is [",
                             absl::StrJoin(strings->shape, ","), "]"));
  }
  return *std::move(strings);
}

std::vector<RetValue> ResultsOf(const Graph& graph, const std::map<NodeId, RetValue>& values) {
  std::vector<RetValue> results;
  std::set<NodeId> returned(graph.inputs.begin(), graph.inputs.end());
  for (const NodeId output : graph.Results()) {
    const NodeId from = graph.nodes[output].from();
    const RetValue& value = values.at(from);
    const bool is_shared = !returned.insert(from).second && value.IsObjectRef<Tensor>();
    results.push_back(is_shared ? RetValue(CopyOf(value.As<Tensor>())) : value);
  }
  return results;
}

}  // namespace farcall::server::models
