#include "common/types/results.h"

#include <algorithm>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/types/check.h"
#include "common/value/elements.h"

namespace farcall::types {
namespace {

bool IsTuple(ArgValue value) { return value.IsObjectRef<List>() && value.As<List>().is_tuple(); }

// One for each result. It is empty if the signature does not say.
std::vector<std::string> ResultNames(const std::string& text, std::span<const RetValue> arguments) {
  const absl::StatusOr<Signature> signature = Signature::Parse(text);
  if (!signature.ok()) return {};
  const FunctionType& function = signature->function();
  const std::vector<size_t> parameters = ReturnedParameters(*signature, arguments);
  if (parameters.empty()) return {};  // Its own result may be a tuple.
  std::vector<std::string> names;
  if (function.result) names.emplace_back("result");
  for (const size_t index : parameters) {
    const std::string& name = function.parameters[index].name;
    names.push_back(name.empty() ? Cat(names.size()) : name);
  }
  return names;
}

absl::StatusOr<size_t> FindResult(const std::vector<std::string>& names, const std::string& name) {
  // A parameter that is called "result" goes before the function's own.
  const auto found = std::find(names.rbegin(), names.rend(), name);
  if (found != names.rend()) return names.rend() - found - 1;
  if (names.empty() && name == "result") return 0;
  if (uint32_t at = 0; absl::SimpleAtoi(name, &at) && (names.empty() || at < names.size())) {
    return at;
  }
  return BadArgument("the function has no result '", absl::CHexEscape(name.substr(0, 100)), "'; ",
                     names.empty() ? "no output has a name, so give 'result' or a position"
                                   : Cat("it has ", absl::StrJoin(names, ", ")));
}

// Empty if `value` is neither an integer nor a tensor of one.
std::optional<double> ReadCount(ArgValue value) {
  if (value.type_code() == kFarcallInt) return static_cast<double>(value.As<int64_t>());
  if (value.type_code() == kFarcallLargeInt) return static_cast<double>(value.As<uint64_t>());
  if (!value.IsObjectRef<Tensor>()) return std::nullopt;
  const auto tensor = value.As<Tensor>();
  if (tensor.size() != 1 || !IsInteger(tensor.dtype())) return std::nullopt;
  return ReadScalar(tensor.dtype(), tensor.data(), 0);
}

std::string CountText(ArgValue value, double count) {
  if (value.type_code() == kFarcallLargeInt) return Cat(value.As<uint64_t>());
  return value.type_code() == kFarcallInt ? Cat(value.As<int64_t>()) : Cat(count);
}

Tensor FirstElements(const Tensor& tensor, int64_t count) {
  DLTensor view = tensor.dl();
  view.ndim = 1;
  view.shape = &count;
  view.strides = nullptr;
  return Tensor::Wrap(view, std::make_shared<Tensor>(tensor));
}

}  // namespace

std::vector<size_t> ReturnedParameters(const Signature& signature,
                                       std::span<const RetValue> arguments) {
  std::vector<size_t> returned = signature.plan().returned;
  for (size_t i = 0; i < std::min(arguments.size(), signature.plan().arguments.size()); ++i) {
    if (!IsNotReturned(signature.argument(i).type, arguments[i])) continue;
    std::erase(returned, signature.plan().arguments[i].parameter);
  }
  return returned;
}

Results Results::Of(const Signature* signature, std::span<const RetValue> arguments,
                    ArgValue returned) {
  if (signature == nullptr) return {RetValue(returned)};
  const std::vector<size_t> parameters = ReturnedParameters(*signature, arguments);
  if (parameters.empty()) return {RetValue(returned)};
  const std::vector<RetValue> all =
      IsTuple(returned) ? returned.As<std::vector<RetValue>>() : std::vector{RetValue(returned)};
  Results results;
  auto next = all.begin();
  if (all.size() > parameters.size()) results.own = *next++;
  for (size_t i = 0; i < parameters.size() && next != all.end(); ++i) {
    results.parameters.emplace_back(signature->function().parameters[parameters[i]].name, *next++);
  }
  return results;
}

absl::StatusOr<ResultFilter> ResultFilter::Create(
    const std::string& signature, std::span<const RetValue> arguments,
    const std::vector<std::string>& skip, const std::map<std::string, std::string>& lengths) {
  ResultFilter filter;
  if (skip.empty() && lengths.empty()) return filter;
  const std::vector<std::string> names = ResultNames(signature, arguments);
  for (const std::string& name : skip) {
    FARCALL_ASSIGN_OR_RETURN(const size_t at, FindResult(names, name));
    filter.skipped_.insert(at);
    filter.needed_ = std::max(filter.needed_, at + 1);
  }
  for (const auto& [output, source] : lengths) {
    FARCALL_ASSIGN_OR_RETURN(const size_t output_at, FindResult(names, output));
    FARCALL_ASSIGN_OR_RETURN(const size_t source_at, FindResult(names, source));
    filter.lengths_.push_back({output_at, source_at, output, source});
    filter.needed_ = std::max({filter.needed_, output_at + 1, source_at + 1});
  }
  return filter;
}

absl::StatusOr<std::vector<RetValue>> ResultFilter::Split(ArgValue returned) const {
  std::vector<RetValue> all =
      IsTuple(returned) ? returned.As<std::vector<RetValue>>() : std::vector{RetValue(returned)};
  if (all.size() >= needed_) return all;
  return BadArgument("the check names result ", needed_ - 1, ", but the function gave only ",
                     all.size(), ", counted from 0");
}

absl::StatusOr<RetValue> ResultFilter::Trim(ArgValue returned) const {
  if (lengths_.empty()) return RetValue(returned);
  FARCALL_ASSIGN_OR_RETURN(std::vector<RetValue> all, Split(returned));
  for (const auto& [output, source, output_name, source_name] : lengths_) {
    const std::optional<double> count = ReadCount(all[source]);
    if (!count || !all[output].IsObjectRef<Tensor>()) {
      return BadArgument("a tensor takes its length from an integer, but ", output_name, " is ",
                         all[output].TypeName(), " and ", source_name, " is ",
                         all[source].TypeName());
    }
    const auto tensor = all[output].As<Tensor>();
    if (*count < 0 || *count > static_cast<double>(tensor.size())) {
      return Failure(ErrorKind::kWrongResult, source_name, " should be the length of ", output_name,
                     ", which has room for ", tensor.size(), " elements, but is ",
                     CountText(all[source], *count), "; it may be an error code");
    }
    all[output] = FirstElements(tensor, static_cast<int64_t>(*count));
  }
  return RetValue(List::Tuple(std::move(all)));
}

absl::StatusOr<RetValue> ResultFilter::Skip(ArgValue returned) const {
  if (skipped_.empty()) return RetValue(returned);
  FARCALL_ASSIGN_OR_RETURN(const std::vector<RetValue> all, Split(returned));
  std::vector<RetValue> kept;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!skipped_.contains(i)) kept.push_back(all[i]);
  }
  if (kept.empty()) return RetValue();
  return kept.size() == 1 ? kept[0] : RetValue(List::Tuple(std::move(kept)));
}

}  // namespace farcall::types
