#include "client/workload/named_arrays.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "client/workload/npy.h"
#include "client/workload/refuse.h"
#include "common/types/parameter_name.h"

namespace farcall::workload {
namespace {

constexpr size_t kMostListedNames = 8;
constexpr size_t kLongestQuotedName = 100;

// A name that is spelt exactly comes first. Null if there is none.
const RetValue* FindArray(const NamedArrays& arrays, const std::string& name) {
  auto found = std::ranges::find(arrays, name, &NamedArrays::value_type::first);
  if (found != arrays.end()) return &found->second;
  const auto is_alike = [&](const auto& array) {
    return types::ParameterName(array.first) == name;
  };
  if (std::ranges::count_if(arrays, is_alike) != 1) return nullptr;
  return &std::ranges::find_if(arrays, is_alike)->second;
}

// Empty unless their order is all that tells the arrays apart.
std::vector<Argument> InOrder(const NamedArrays& arrays) {
  if (arrays.size() == 1) return {Argument(arrays[0].second)};
  const std::map<std::string, RetValue> by_name(arrays.begin(), arrays.end());
  std::vector<Argument> ordered;
  while (ordered.size() < arrays.size()) {
    const auto next = by_name.find(NameOfUnnamed(ordered.size()));
    if (next == by_name.end()) return {};
    ordered.emplace_back(next->second);
  }
  return ordered;
}

// NumPy saves a number as an array of rank 0.
RetValue AsParameter(const RetValue& value, const types::Type& type) {
  if (!type.As<types::PrimitiveType>() || !value.IsObjectRef<Tensor>()) return value;
  return NumberIn(value.As<Tensor>()).value_or(value);
}

}  // namespace

std::string QuoteName(std::string_view name) {
  return Cat("'", absl::Utf8SafeCHexEscape(Cat(name.substr(0, kLongestQuotedName))), "'");
}

std::string ListNames(const NamedArrays& arrays) {
  const size_t count = std::min(arrays.size(), kMostListedNames);
  const auto quote = [](std::string* out, const auto& array) { *out += QuoteName(array.first); };
  return Cat(absl::StrJoin(std::span(arrays).first(count), ", ", quote),
             count < arrays.size() ? Cat(" and ", arrays.size() - count, " more") : "");
}

std::string NameOfUnnamed(size_t index) { return Cat("arr_", index); }

bool HasNamedArrays(const std::vector<Argument>& arguments) {
  return std::ranges::any_of(arguments, [](const Argument& one) { return !one.arrays().empty(); });
}

MatchedArguments MatchArguments(const std::vector<Argument>& given,
                                const std::optional<types::Signature>& signature) {
  MatchedArguments matched;
  std::vector<std::string> names;
  for (size_t i = 0; signature && i < signature->plan().arguments.size(); ++i)
    names.push_back(signature->argument(i).name);
  for (const Argument& argument : given) {
    const NamedArrays& arrays = argument.arrays();
    const size_t placed_before = matched.placed.size();
    for (size_t i = 0; i < names.size() && !arrays.empty(); ++i) {
      const RetValue* value = FindArray(arrays, names[i]);
      if (value != nullptr &&
          !matched.placed.emplace(i, AsParameter(*value, signature->argument(i).type)).second) {
        Refuse("two files have an array for ", names[i]);
      }
    }
    if (matched.placed.size() != placed_before) continue;
    const std::vector<Argument> ordered = arrays.empty() ? std::vector{argument} : InOrder(arrays);
    if (ordered.empty()) {
      std::erase(names, "");
      Refuse("none of the arrays ", ListNames(arrays), " has a parameter's name",
             names.empty() ? "" : Cat(" (", absl::StrJoin(names, ", "), ")"),
             "; pass each as @FILE:NAME");
    }
    matched.rest.insert(matched.rest.end(), ordered.begin(), ordered.end());
  }
  return matched;
}

std::vector<Argument> MatchExpected(const std::vector<Argument>& given,
                                    const std::vector<std::string>& names) {
  std::vector<Argument> expected;
  for (const Argument& argument : given) {
    const NamedArrays& arrays = argument.arrays();
    std::vector<Argument> found;
    for (size_t i = expected.size(); i < names.size(); ++i) {
      const RetValue* value = FindArray(arrays, names[i]);
      if (value == nullptr) break;
      found.emplace_back(*value);
    }
    if (found.empty()) found = arrays.empty() ? std::vector{argument} : InOrder(arrays);
    if (found.empty()) {
      Refuse("none of the arrays ", ListNames(arrays), " has the name of result ", expected.size(),
             expected.size() < names.size() ? Cat(", ", QuoteName(names[expected.size()])) : "",
             "; expect each as @FILE:NAME");
    }
    expected.insert(expected.end(), found.begin(), found.end());
  }
  return expected;
}

}  // namespace farcall::workload
