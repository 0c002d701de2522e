#include "client/workload/specs.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/workload/model.h"
#include "client/workload/refuse.h"
#include "common/posix/file.h"
#include "common/types/generate.h"

namespace farcall::workload {
namespace {

using types::LoggedSpec;
using types::Signature;
using types::TensorLayout;
using types::TensorSpec;

Map FieldsOf(const std::string& name, const TensorLayout& layout, size_t port) {
  return ValueOrThrow(TensorSpec::Create(name, layout.dtype, layout.shape, port)).Fields();
}

}  // namespace

std::vector<LoggedSpec> ReadSpecs(const std::filesystem::path& path) {
  auto specs = types::ParseSpecs(ValueOrThrow(Mapping::OfFile(path)).view());
  ThrowIfError(WithContext(specs.status(), path.string()));
  return *std::move(specs);
}

size_t PlaceOf(const LoggedSpec& logged, const std::vector<std::string>& names) {
  const auto is_it = [&](const std::string& name) {
    return !name.empty() && (name == logged.spec.name() || name == logged.logging_name);
  };
  return std::ranges::find_if(names, is_it) - names.begin();
}

bool HasTensor(const types::Type& type) {
  if (const auto* applied = type.As<types::AppliedType>()) return HasTensor(applied->argument);
  const types::Type& target = types::WithoutReference(type);
  const auto* pointer = target.As<types::PointerType>();
  return target.As<types::TensorType>() || (pointer != nullptr && pointer->target);
}

std::optional<Signature> SignatureOf(Session& session, const PackedFunc& function) {
  const std::string text = session.SignatureOf(function);
  if (text.empty()) return std::nullopt;
  return ValueOrThrow(Signature::Parse(text));
}

void AddSpecs(const types::Bindings& dims, FunctionDescription& function) {
  const absl::StatusOr<Signature> signature = Signature::Parse(function.signature);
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
  if (settled) function.input_specs = specs;

  specs.clear();
  const std::vector<types::Output> outputs = types::DescribeOutputs(*signature, *bindings);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, is_tensor, layout] = outputs[i];
    if (is_tensor && !layout) return;
    if (layout) specs.push_back(FieldsOf(name, *layout, i));
  }
  function.output_specs = std::move(specs);
}

OutputPicker::OutputPicker(const std::filesystem::path& path) : path_(path) {
  if (path.empty()) return;
  specs_ = ReadSpecs(path);
  if (specs_.empty()) Refuse(path_, ": it has no specs");
}

void OutputPicker::AskOfModel(const Map& graph, ModelOptions& options, const OptionNames& names) {
  if (specs_.empty()) return;
  if (!options.outputs.empty())
    Refuse(names.output, " and ", names.output_specs, " both pick results; give one");
  for (const LoggedSpec& logged : specs_) options.outputs.push_back(OutputOf(logged, graph));
  picked_by_model_ = true;
}

RetValue OutputPicker::Pick(Session& session, const PackedFunc& function, RetValue returned) const {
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

std::vector<std::string> OutputPicker::Names() const {
  std::vector<std::string> names;
  names.reserve(specs_.size());
  for (const LoggedSpec& logged : specs_) names.push_back(logged.logging_name);
  return names;
}

}  // namespace farcall::workload
