#include "client/cli/signature_flags.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/console.h"
#include "client/cli/model.h"
#include "client/cli/refuse.h"
#include "common/posix/file.h"
#include "common/types/generate.h"
#include "common/types/parser.h"

namespace farcall::cli {
namespace {

using types::Input;
using types::LoggedSpec;
using types::Signature;
using types::TensorLayout;
using types::TensorSpec;

template <typename T>
T OrThrow(absl::StatusOr<T> result, std::string_view context) {
  ThrowIfError(WithContext(result.status(), context));
  return *std::move(result);
}

std::vector<LoggedSpec> ReadSpecs(const std::string& path) {
  return OrThrow(types::ParseSpecs(ValueOrThrow(Mapping::OfFile(path)).view()), path);
}

std::optional<Signature> SignatureOf(Session& session, const PackedFunc& function) {
  const std::string text = session.SignatureOf(function);
  if (text.empty()) return std::nullopt;
  return ValueOrThrow(Signature::Parse(text));
}

// The place in `names` of the spec's name or logging name, or the size of `names`.
size_t PlaceOf(const LoggedSpec& logged, const std::vector<std::string>& names) {
  const auto is_it = [&](const std::string& name) {
    return !name.empty() && (name == logged.spec.name() || name == logged.logging_name);
  };
  return std::ranges::find_if(names, is_it) - names.begin();
}

void CheckNames(const std::string& function, const Signature& signature,
                const types::Bindings& dims) {
  const std::vector<std::string> names = types::DimensionNames(signature);
  for (const auto& [name, value] : dims.dimensions) {
    if (std::ranges::count(names, name) != 0) continue;
    Refuse("--dim: ", function, " has no dimension ", name, "; it has ",
           names.empty() ? "none" : absl::StrJoin(names, ", "));
  }
  for (const auto& binding : dims.dtypes) {
    const auto is_it = [&](const types::Type& variable) {
      return variable.As<types::TypeVariable>()->name == binding.first;
    };
    if (std::ranges::any_of(signature.function().variables, is_it)) continue;
    Refuse("--dim: ", function, " has no type variable ", binding.first);
  }
}

// Whether the function takes tensors alone, and says all about them.
bool NeedsNothing(const Signature& signature) {
  const auto inputs = types::DescribeInputs(
      signature, types::CompleteBindings(signature, {}).value_or(types::Bindings()));
  return inputs.ok() && std::ranges::all_of(*inputs, [](const Input& input) {
           return std::holds_alternative<TensorLayout>(input.recipe);
         });
}

Map FieldsOf(const std::string& name, const TensorLayout& layout, size_t port) {
  return ValueOrThrow(TensorSpec::Create(name, layout.dtype, layout.shape, port)).Fields();
}

bool HasTensor(const types::Type& type) {
  if (const auto* applied = type.As<types::AppliedType>()) return HasTensor(applied->argument);
  return type.As<types::TensorType>() || type.As<types::ReferenceType>();
}

}  // namespace

std::string ReadSignatureFlag(const std::string& text) {
  if (text.empty()) return text;
  if (std::error_code unused; std::filesystem::is_regular_file(text, unused)) {
    Refuse("to read the file ", text, ", write @", text);
  }
  if (!text.starts_with('@')) return ValueOrThrow(Signature::Parse(text)).text();
  const std::string path = text.substr(1);
  return OrThrow(Signature::Parse(ValueOrThrow(Mapping::OfFile(path)).view()), path).text();
}

types::Bindings ParseDims(const std::vector<std::string>& texts) {
  types::Bindings dims;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    const std::string name(absl::StripAsciiWhitespace(text.substr(0, equals)));
    if (equals == std::string::npos || name.empty())
      Refuse("--dim: '", text, "' is not like n=4096");
    if (dims.dimensions.contains(name) || dims.dtypes.contains(name)) {
      Refuse("--dim: ", name, " is given twice");
    }
    const std::string value(absl::StripAsciiWhitespace(text.substr(equals + 1)));
    if (const std::optional<DLDataType> dtype = ParseDataType(value)) {
      dims.dtypes[name] = *dtype;
      continue;
    }
    const std::string context = "--dim " + name;
    const types::Expr expr = OrThrow(types::ParseExpr(value), context);
    dims.dimensions[name] = OrThrow(types::Evaluate(expr, dims.dimensions), context);
  }
  return dims;
}

Inputs::Inputs(const InvocationOptions& options)
    : function_(options.function),
      seed_(options.seed),
      given_(ParseArguments(options.arguments, options.seed)) {
  if (options.input_specs.empty()) return;
  if (!options.dims.empty()) Refuse("--dim and --input-specs both make the inputs; give one");
  specs_ = ReadSpecs(options.input_specs);
}

std::vector<Argument> Inputs::For(Session& session, const PackedFunc& function,
                                  const types::Bindings& dims) const {
  const bool has_dims = !dims.dimensions.empty() || !dims.dtypes.empty();
  if (!has_dims && !specs_ && !given_.empty()) return given_;
  const std::optional<Signature> signature = SignatureOf(session, function);
  Slots slots;
  if (specs_) {
    slots = FromSpecs(signature);
  } else if (signature && (has_dims || NeedsNothing(*signature))) {
    slots = FromDims(*signature, dims);
  } else if (has_dims) {
    Refuse("--dim: ", function_, " has no signature to make inputs from; give --signature");
  }
  const size_t open = std::ranges::count_if(slots, [](const auto& slot) { return !slot; });
  if (open != given_.size()) {
    Refuse(function_, ": ", slots.size() - open, " of its ", slots.size(),
           " arguments are made by ", specs_ ? "--input-specs" : "--dim", ", so it takes ", open,
           open == 1 ? " ARG" : " ARGs", ", but was given ", given_.size());
  }
  // Seeds go by position, so each tensor is the one that `=random` would give in its place.
  std::vector<Argument> arguments;
  auto next = given_.begin();
  for (const std::optional<Argument>& slot : slots) {
    arguments.push_back((slot ? *slot : *next++).WithSeed(seed_ + arguments.size()));
  }
  return arguments;
}

Inputs::Slots Inputs::FromDims(const Signature& signature, const types::Bindings& dims) const {
  CheckNames(function_, signature, dims);
  const types::Bindings bindings = OrThrow(types::CompleteBindings(signature, dims), function_);
  const absl::StatusOr<std::vector<Input>> inputs = types::DescribeInputs(signature, bindings);
  if (!inputs.ok()) {
    const bool lacks_size = absl::EndsWith(inputs.status().message(), "has no value");
    Refuse(function_, ": ", inputs.status().message(), lacks_size ? "; give it with --dim" : "");
  }
  Slots slots;
  for (const Input& input : *inputs) {
    std::optional<Argument>& slot = slots.emplace_back();
    const auto* fallback = std::get_if<Input::Default>(&input.recipe);
    if (const auto* layout = std::get_if<TensorLayout>(&input.recipe)) {
      slot = Argument::Random(layout->shape, layout->dtype, input.bounds);
    } else if (const auto* number = std::get_if<int64_t>(&input.recipe)) {
      slot = Argument::Of(*number);
    } else if (fallback != nullptr && given_.empty()) {
      slot = Argument::Of(fallback->value);
    } else if (given_.empty()) {
      const size_t index = slots.size() - 1;
      const bool is_size = !input.name.empty() && types::IsInteger(signature.argument(index).type);
      Refuse(function_, ": ", signature.Describe(signature.plan().arguments[index].parameter),
             " has no value; give ", is_size ? Cat("--dim ", input.name, "=N") : "it as an ARG");
    }
  }
  return slots;
}

Inputs::Slots Inputs::FromSpecs(const std::optional<Signature>& signature) const {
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
      Refuse("--input-specs: ", function_, " has no ",
             by_name ? "argument named" : "argument left for", " '", logged.spec.name(), "'");
    }
    if (slots[place]) Refuse("--input-specs: '", names[place], "' is given twice");
    if (!by_name && signature && !names[place].empty()) {
      PrintNote(Cat("--input-specs: no argument is named '", logged.spec.name(),
                    "', so it goes to ", names[place], ", by its place"));
    }
    slots[place] = Argument::Random(logged.spec.shape(), logged.spec.type());
  }
  return slots;
}

Outputs::Outputs(const std::string& path) : path_(path) {
  if (path.empty()) return;
  specs_ = ReadSpecs(path);
  if (specs_.empty()) Refuse(path, ": it has no specs");
}

void Outputs::AskOfModel(const Map& graph, ModelOptions& options) {
  if (specs_.empty()) return;
  if (!options.outputs.empty()) Refuse("--output and --output-specs both pick results; give one");
  for (const LoggedSpec& logged : specs_) options.outputs.push_back(OutputOf(logged, graph));
  picked_by_model_ = true;
}

RetValue Outputs::Pick(Session& session, const PackedFunc& function, RetValue returned) const {
  if (specs_.empty()) return returned;
  std::vector<std::string> names;
  std::vector<RetValue> results;
  if (returned.IsObjectRef<Map>()) {
    for (auto& [name, value] : returned.As<std::map<std::string, RetValue>>()) {
      names.push_back(name);
      results.push_back(std::move(value));
    }
  } else {
    results = returned.IsObjectRef<List>() ? returned.As<std::vector<RetValue>>()
                                           : std::vector<RetValue>(1, returned);
    if (const std::optional<Signature> signature = SignatureOf(session, function)) {
      for (auto& output : types::DescribeOutputs(*signature, {})) names.push_back(output.name);
    }
    // A result that the signature does not declare comes first.
    if (names.size() < results.size())
      names.insert(names.begin(), results.size() - names.size(), "");
    names.resize(results.size());
  }

  std::vector<RetValue> picked;
  for (const LoggedSpec& logged : specs_) {
    const TensorSpec& spec = logged.spec;
    size_t place = picked_by_model_ ? picked.size() : PlaceOf(logged, names);
    if (place == names.size() && std::cmp_less(spec.port(), names.size()) &&
        names[spec.port()].empty()) {
      place = spec.port();
    }
    if (place >= names.size()) {
      std::vector<std::string> known = names;
      for (size_t i = 0; i < known.size(); ++i) {
        if (known[i].empty()) known[i] = Cat("port ", i);
      }
      Refuse(path_, ": no result is named '", spec.name(), "', and port ", spec.port(),
             " is not an unnamed one; the results are ", absl::StrJoin(known, ", "));
    }
    const RetValue& result = picked.emplace_back(results[place]);
    const std::string wanted =
        Cat(internal::ShortName(spec.type()), "[", absl::StrJoin(spec.shape(), ","), "]");
    if (result.IsObjectRef<Tensor>() && result.TypeName() == wanted) continue;
    throw Error(ErrorKind::kWrongResult, Cat(path_, ": result ", place, " (", logged.logging_name,
                                             ") must be ", wanted, ", but is ", result.TypeName()));
  }
  return picked.size() == 1 ? picked[0] : RetValue(List::Tuple(std::move(picked)));
}

void Outputs::AddNames(JsonFields& fields) const {
  if (specs_.empty()) return;
  std::vector<std::string> names;
  names.reserve(specs_.size());
  for (const LoggedSpec& logged : specs_) names.push_back(logged.logging_name);
  fields["result_names"] = std::move(names);
}

void AddSpecs(const std::string& text, const types::Bindings& dims, JsonFields& fields) {
  const absl::StatusOr<Signature> signature = Signature::Parse(text);
  if (!signature.ok()) return;
  const absl::StatusOr<types::Bindings> bindings = types::CompleteBindings(*signature, dims);
  if (!bindings.ok()) return;

  const auto inputs = types::DescribeInputs(*signature, *bindings);
  std::vector<Map> specs;
  bool settled = inputs.ok();
  for (size_t i = 0; settled && i < inputs->size(); ++i) {
    const auto& [name, recipe, bounds] = (*inputs)[i];
    const auto* layout = std::get_if<TensorLayout>(&recipe);
    if (layout != nullptr) specs.push_back(FieldsOf(name, *layout, 0));
    settled = layout != nullptr || !HasTensor(signature->argument(i).type);
  }
  if (settled && !specs.empty()) fields["input_specs"] = specs;

  specs.clear();
  const std::vector<types::Output> outputs = types::DescribeOutputs(*signature, *bindings);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, is_tensor, layout] = outputs[i];
    if (is_tensor && !layout) return;
    if (layout) specs.push_back(FieldsOf(name, *layout, i));
  }
  if (!specs.empty()) fields["output_specs"] = specs;
}

}  // namespace farcall::cli
