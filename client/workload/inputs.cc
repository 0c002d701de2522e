#include "client/workload/inputs.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/workload/load.h"
#include "client/workload/named_arrays.h"
#include "client/workload/refuse.h"
#include "common/types/check.h"
#include "common/types/generate.h"

namespace farcall::workload {
namespace {

using types::Input;
using types::LoggedSpec;
using types::Signature;
using types::TensorLayout;

// Above this, one round trip costs less than an upload to a function that turns out not to exist.
constexpr uint64_t kLargeUpload = 4 << 20;

// Whether the function takes tensors alone, and says all about them.
bool NeedsNothing(const Signature& signature) {
  const auto inputs = types::DescribeInputs(
      signature, types::CompleteBindings(signature, {}).value_or(types::Bindings()));
  return inputs.ok() && std::ranges::all_of(*inputs, [](const Input& input) {
           return std::holds_alternative<TensorLayout>(input.recipe);
         });
}

// Whether each of `dims` is a number that the caller passes, and all the other arguments are given.
bool NamesOnlyScalars(const Signature& signature, const types::Bindings& dims, size_t given) {
  const size_t count = signature.plan().arguments.size();
  size_t named = 0;
  for (size_t i = 0; i < count; ++i) {
    const types::Parameter& parameter = signature.argument(i);
    named += parameter.type.As<types::PrimitiveType>() && dims.dimensions.contains(parameter.name);
  }
  return given != 0 && dims.dtypes.empty() && named == dims.dimensions.size() &&
         named + given == count;
}

std::optional<Interval> RangeOf(const Input& input) {
  if (!input.bounds) return std::nullopt;
  return Interval{input.bounds->low, input.bounds->high};
}

}  // namespace

InputMaker::InputMaker(const Workload& workload, const OptionNames& names)
    : names_(names),
      function_(workload.function),
      seed_(workload.inputs.seed),
      given_(workload.inputs.arguments) {
  if (workload.inputs.specs.empty()) return;
  if (!workload.inputs.dims.empty()) {
    Refuse(names.dim, " and ", names.input_specs, " both make the inputs; give one");
  }
  specs_ = ReadSpecs(workload.inputs.specs);
}

void InputMaker::UseExamples(const Map& graph) {
  // An older server has none.
  if (const RetValue* examples = graph.find("examples"))
    examples_ = examples->As<decltype(examples_)>();
}

std::vector<RetValue> InputMaker::Make(Session& session, const PackedFunc& function,
                                       const types::Bindings& dims, DLDevice device) const {
  const std::vector<Argument> arguments = Plan(session, function, dims);
  const auto is_large = [](const Argument& one) { return one.upload_bytes() > kLargeUpload; };
  if (std::ranges::any_of(arguments, is_large)) session.SignatureOf(function);
  // Seeds go by position, so each tensor is the one that `=random` would give in its place.
  std::vector<RetValue> values;
  values.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    values.push_back(argument.Remote(session, device, seed_ + values.size()));
  }
  return values;
}

void InputMaker::CheckNames(const Signature& signature, const types::Bindings& dims) const {
  const std::vector<std::string> names = types::DimensionNames(signature);
  for (const auto& [name, value] : dims.dimensions) {
    if (std::ranges::count(names, name) != 0) continue;
    Refuse(names_.dim, ": ", function_, " has no dimension ", name, "; it has ",
           names.empty() ? "none" : absl::StrJoin(names, ", "));
  }
  for (const auto& binding : dims.dtypes) {
    const auto is_it = [&](const types::Type& variable) {
      return variable.As<types::TypeVariable>()->name == binding.first;
    };
    if (std::ranges::any_of(signature.function().variables, is_it)) continue;
    Refuse(names_.dim, ": ", function_, " has no type variable ", binding.first);
  }
}

std::vector<Argument> InputMaker::Plan(Session& session, const PackedFunc& function,
                                       const types::Bindings& dims) const {
  const bool has_dims = !dims.dimensions.empty() || !dims.dtypes.empty();
  if (!has_dims && !specs_ && !given_.empty() && !HasNamedArrays(given_)) return given_;
  const std::optional<Signature> signature = SignatureOf(session, function);
  const auto [placed, given] = MatchArguments(given_, signature);
  if (!has_dims && !specs_ && !given.empty() && placed.empty()) return given;
  Slots slots;
  if (specs_) {
    slots = FromSpecs(session, signature);
  } else if (signature && NamesOnlyScalars(*signature, dims, given.size() + placed.size())) {
    for (size_t i = 0; i < signature->plan().arguments.size(); ++i) {
      const auto named = dims.dimensions.find(signature->argument(i).name);
      std::optional<Argument>& slot = slots.emplace_back();
      if (named != dims.dimensions.end()) slot = Argument(named->second);
    }
  } else if (!has_dims && !placed.empty()) {
    slots.resize(signature->plan().arguments.size());
  } else if (signature && (has_dims || !examples_.empty() || NeedsNothing(*signature))) {
    slots = FromDims(*signature, dims);
  } else if (has_dims) {
    Refuse(names_.dim, ": ", function_, " has no signature to make inputs from; give ",
           names_.signature);
  } else if (signature) {
    const absl::Status bare = types::CheckArguments(*signature, PackedArgs(nullptr, 0)).status();
    if (!bare.ok()) {
      Refuse(function_, ": ", bare.message(), "; give them, or give the sizes with ", names_.dim,
             " to have random ones made");
    }
  }
  for (const auto& [place, argument] : placed) slots[place] = argument;
  const size_t open = std::ranges::count_if(slots, [](const auto& slot) { return !slot; });
  if (open > given.size() && !placed.empty()) {
    const size_t first = std::ranges::find_if(slots, std::logical_not()) - slots.begin();
    Refuse(function_, ": no array is named for ",
           signature->Describe(signature->plan().arguments[first].parameter),
           "; add one to the file, or give it as an ", names_.argument);
  }
  if (open != given.size()) {
    Refuse(function_, ": ", slots.size() - open, " of its ", slots.size(),
           " arguments are made by ",
           specs_                       ? Cat(names_.input_specs)
           : has_dims || placed.empty() ? Cat(names_.dim)
                                        : "the file",
           ", so it takes ", open, " ", names_.argument, open == 1 ? "" : "s", ", but was given ",
           given.size());
  }
  std::vector<Argument> arguments;
  arguments.reserve(slots.size());
  auto next = given.begin();
  for (const std::optional<Argument>& slot : slots) {
    arguments.push_back(slot ? *slot : *next++);
  }
  return arguments;
}

InputMaker::Slots InputMaker::FromDims(const Signature& signature,
                                       const types::Bindings& dims) const {
  CheckNames(signature, dims);
  const absl::StatusOr<types::Bindings> bindings = types::CompleteBindings(signature, dims);
  ThrowIfError(WithContext(bindings.status(), function_));
  const absl::StatusOr<std::vector<Input>> inputs = types::DescribeInputs(signature, *bindings);
  if (!inputs.ok()) {
    const bool lacks_size = absl::EndsWith(inputs.status().message(), "has no value");
    Refuse(function_, ": ", inputs.status().message(),
           lacks_size ? Cat("; give it with ", names_.dim) : "");
  }
  Slots slots;
  for (const Input& input : *inputs) {
    std::optional<Argument>& slot = slots.emplace_back();
    const auto* fallback = std::get_if<Input::Default>(&input.recipe);
    if (const auto* layout = std::get_if<TensorLayout>(&input.recipe)) {
      slot = Argument::Random(layout->shape, layout->dtype, RangeOf(input));
    } else if (const auto* number = std::get_if<int64_t>(&input.recipe)) {
      slot = Argument(*number);
    } else if (examples_.contains(input.name)) {
      slot = Argument(examples_.at(input.name));
    } else if (fallback != nullptr && given_.empty()) {
      slot = Argument(fallback->value);
    } else if (given_.empty()) {
      const size_t index = slots.size() - 1;
      const bool is_size = !input.name.empty() && types::IsInteger(signature.argument(index).type);
      Refuse(function_, ": ", signature.Describe(signature.plan().arguments[index].parameter),
             " has no value; give ",
             is_size ? Cat(names_.dim, " ", input.name, "=N") : Cat("it as an ", names_.argument));
    }
  }
  return slots;
}

InputMaker::Slots InputMaker::FromSpecs(Session& session,
                                        const std::optional<Signature>& signature) const {
  std::vector<std::string> names;
  for (size_t i = 0; signature && i < signature->plan().arguments.size(); ++i) {
    names.push_back(signature->argument(i).name);
  }
  const bool by_name = std::ranges::any_of(
      *specs_, [&](const LoggedSpec& logged) { return PlaceOf(logged, names) < names.size(); });
  // Without names, the specs go to the tensor parameters in order, or else before the ARGs.
  Slots slots(signature ? names.size() : specs_->size() + given_.size());
  const auto takes_tensor = [&](size_t place) {
    const types::Type* type = signature ? &signature->argument(place).type : nullptr;
    return type == nullptr || HasTensor(*type) || type->As<types::IncompleteType>();
  };
  size_t next = 0;
  for (const LoggedSpec& logged : *specs_) {
    while (next < slots.size() && !takes_tensor(next)) ++next;
    const size_t place = by_name ? PlaceOf(logged, names) : next++;
    if (place >= slots.size()) {
      Refuse(names_.input_specs, ": ", function_, " has no ",
             by_name ? "argument named" : "argument left for", " '", logged.spec.name(), "'");
    }
    if (slots[place]) Refuse(names_.input_specs, ": '", names[place], "' is given twice");
    if (!by_name && signature && !names[place].empty()) {
      Note(session, Cat(names_.input_specs, ": no argument is named '", logged.spec.name(),
                        "', so it goes to ", names[place], ", by its place"));
    }
    slots[place] = Argument::Random(logged.spec.shape(), logged.spec.type());
  }
  return slots;
}

}  // namespace farcall::workload
