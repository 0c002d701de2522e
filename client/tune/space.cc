#include "client/tune/space.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/workload/refuse.h"

namespace farcall::tune {
namespace {

// Listing this many takes a fraction of a second.
constexpr uint64_t kMostListed = 1 << 18;
constexpr uint64_t kMostCombinations = uint64_t{1} << 62;
constexpr size_t kMostValues = 10'000;

bool IsNamePart(char c) { return absl::ascii_isalnum(c) || c == '_'; }

bool IsName(const std::string& text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, IsNamePart);
}

// `text`, with each name in it replaced by what `replace` gives for it.
template <typename Replace>
std::string MapNames(const std::string& text, const Replace& replace) {
  std::string result;
  for (auto next = text.begin(); next != text.end();) {
    const auto end = std::find_if_not(next, text.end(), IsNamePart);
    if (end == next) {
      result += *next++;
    } else {
      result += replace(std::string(std::exchange(next, end), end));
    }
  }
  return result;
}

bool Mentions(const std::string& text, const std::string& name) {
  return MapNames(text, [&](const std::string& word) { return word == name ? "" : word; }) != text;
}

void CheckValue(const TuneParameter& parameter, const std::string& value) {
  if (std::ranges::any_of(value, absl::ascii_iscntrl)) {
    Refuse(parameter.name, ": a value may not hold a line break or another control character");
  }
  if (parameter.kind == TuneParameter::Kind::kFlags) {
    ThrowIfError(WithContext(compile::SplitWords(value).status(), parameter.name));
  }
}

}  // namespace

Space::Space(const Workload& workload, const TuneOptions& options)
    : workload_(workload),
      names_(workload::NamesFor({.name_flags = options.name_flags})),
      given_(options.parameters.size()) {
  for (const TuneParameter& parameter : options.parameters) {
    Add(parameter);
    if (parameter.kind != TuneParameter::Kind::kLaunch) continue;
    for (const Scalar& value : scalars_.back()) {
      if (const auto* text = std::get_if<std::string>(&value)) {
        Refuse(parameter.name, ": '", *text, "' is not a whole number");
      }
    }
  }
  for (const Dim& dim : workload.inputs.dims) {
    if (dim.values.size() > 1) Add({dim.name, dim.values, TuneParameter::Kind::kLaunch});
  }
  if (parameters_.empty()) {
    Refuse("there is nothing to tune; give ",
           options.name_flags ? "--define NAME=V1,V2" : "a parameter", " or several values for ",
           names_.dim);
  }
  uint64_t stride = combinations_;
  for (const TuneParameter& parameter : parameters_) {
    strides_.push_back(stride /= parameter.values.size());
  }

  // A condition sees the given parameters, and then every dim.
  std::vector<std::string> names;
  names.reserve(options.parameters.size() + workload.inputs.dims.size());
  for (const TuneParameter& parameter : options.parameters) names.push_back(parameter.name);
  for (const Dim& dim : workload.inputs.dims) names.push_back(dim.name);
  for (const std::string& text : options.where) {
    conditions_.emplace_back(text, names);
    for (const Dim& dim : workload.inputs.dims) conditions_use_dims_ |= Mentions(text, dim.name);
  }

  if (combinations_ > kMostListed) return;
  listed_.emplace();
  for (CandidateId id = 0; id < combinations_; ++id) {
    if (Allows(id)) listed_->push_back(id);
  }
  if (listed_->empty()) Refuse("none of the ", combinations_, " candidates meets the conditions");
}

void Space::Add(TuneParameter parameter) {
  const std::string& name = parameter.name;
  if (!IsName(name)) Refuse("'", name, "' is not a name for a parameter, such as TILE");
  if (std::ranges::count(parameters_, name, &TuneParameter::name) != 0) {
    Refuse("the parameter ", name, " is given twice");
  }
  const size_t count = parameter.values.size();
  if (count == 0 || count > kMostValues) {
    Refuse(name, " has ", count, " values, but needs 1 to ", kMostValues);
  }
  if (combinations_ > kMostCombinations / count) Refuse("there are more than 2^62 combinations");
  combinations_ *= count;
  std::set<std::string> seen;
  std::vector<Scalar>& scalars = scalars_.emplace_back();
  for (const std::string& value : parameter.values) {
    CheckValue(parameter, value);
    if (!seen.insert(value).second) Refuse(name, " has the value '", value, "' twice");
    scalars.push_back(ScalarOf(value));
  }
  parameters_.push_back(std::move(parameter));
}

std::optional<uint64_t> Space::size() const {
  if (listed_) return listed_->size();
  return conditions_.empty() ? std::optional(combinations_) : std::nullopt;
}

bool Space::IsUsed(const std::string& name) const {
  std::string text = Cat(absl::StrJoin(workload_.options.grid, " "), " ",
                         absl::StrJoin(workload_.options.block, " "));
  for (const Dim& dim : workload_.inputs.dims) text += " " + absl::StrJoin(dim.values, " ");
  return Mentions(text, name);
}

bool Space::Allows(CandidateId id) const {
  if (conditions_.empty()) return true;
  std::vector<const Scalar*> values;
  values.reserve(given_);
  for (size_t i = 0; i < given_; ++i) values.push_back(&scalars_[i][IndexOf(id, i)]);
  try {
    std::vector<Scalar> sizes;
    if (conditions_use_dims_) {
      const types::Bindings bound = workload::OnlyPoint(DimsOf(id), names_);
      for (const Dim& dim : workload_.inputs.dims) {
        const auto size = bound.dimensions.find(dim.name);
        sizes.push_back(size != bound.dimensions.end() ? Scalar(size->second)
                                                       : ToString(bound.dtypes.at(dim.name)));
      }
      for (const Scalar& size : sizes) values.push_back(&size);
    }
    return std::ranges::all_of(conditions_,
                               [&](const Condition& one) { return one.Holds(values); });
  } catch (const Error& error) {
    Refuse("with ", DefinesText(parameters_, DefinesOf(id)), ", ", error.what());
  }
}

std::vector<CandidateId> Space::Neighbours(CandidateId id) const {
  std::multimap<size_t, CandidateId> by_distance;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const size_t own = IndexOf(id, i);
    for (size_t other = 0; other < parameters_[i].values.size(); ++other) {
      const CandidateId neighbour = id - own * strides_[i] + other * strides_[i];
      if (other == own || !Allows(neighbour)) continue;
      by_distance.emplace(std::max(own, other) - std::min(own, other), neighbour);
    }
  }
  std::vector<CandidateId> neighbours;
  neighbours.reserve(by_distance.size());
  for (const auto& entry : by_distance) neighbours.push_back(entry.second);
  return neighbours;
}

Defines Space::DefinesOf(CandidateId id) const {
  Defines defines;
  for (size_t i = 0; i < parameters_.size(); ++i) defines[parameters_[i].name] = ValueOf(id, i);
  return defines;
}

std::optional<CandidateId> Space::Find(const Defines& defines) const {
  CandidateId id = 0;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const std::vector<std::string>& values = parameters_[i].values;
    const auto given = defines.find(parameters_[i].name);
    if (given == defines.end()) return std::nullopt;
    const size_t index = std::ranges::find(values, given->second) - values.begin();
    if (index == values.size()) return std::nullopt;
    id += index * strides_[i];
  }
  return Allows(id) ? std::optional(id) : std::nullopt;
}

std::string Space::Substitute(const std::string& expression, CandidateId id) const {
  return MapNames(expression, [&](const std::string& name) {
    const size_t i =
        std::ranges::find(parameters_, name, &TuneParameter::name) - parameters_.begin();
    if (i >= given_) return name;
    // A value may be a dtype, which is no expression.
    const std::string& value = ValueOf(id, i);
    return std::ranges::all_of(value, IsNamePart) ? value : Cat("(", value, ")");
  });
}

std::vector<Dim> Space::DimsOf(CandidateId id) const {
  std::vector<Dim> dims = workload_.inputs.dims;
  size_t varied = given_;
  for (Dim& dim : dims) {
    if (dim.values.size() > 1) dim.values = {ValueOf(id, varied++)};
    for (std::string& value : dim.values) value = Substitute(value, id);
  }
  return dims;
}

Workload Space::WorkloadOf(CandidateId id) const {
  Workload variant = workload_;
  std::vector<std::string>& flags = variant.module.build.flags;
  for (size_t i = 0; i < given_; ++i) {
    if (parameters_[i].kind == TuneParameter::Kind::kDefine) {
      flags.push_back(Cat("-D", parameters_[i].name, "=", ValueOf(id, i)));
    } else if (parameters_[i].kind == TuneParameter::Kind::kFlags) {
      std::ranges::move(*compile::SplitWords(ValueOf(id, i)), std::back_inserter(flags));
    }
  }
  variant.inputs.dims = DimsOf(id);
  for (std::string& size : variant.options.grid) size = Substitute(size, id);
  for (std::string& size : variant.options.block) size = Substitute(size, id);
  // The size of local memory follows the block's. Any other name in a signature is a dimension.
  std::string& signature = variant.options.signature;
  for (size_t at = signature.find("local "); at != signature.npos;
       at = signature.find("local ", at + 1)) {
    const size_t begin = signature.find_first_of("[,)", at);
    if (begin == signature.npos || signature[begin] != '[') continue;
    const size_t length = signature.find(']', begin) - begin;
    signature.replace(begin, length, Substitute(signature.substr(begin, length), id));
  }
  return variant;
}

std::string DefinesText(const std::vector<TuneParameter>& parameters, const Defines& defines) {
  std::vector<std::string> words;
  for (const TuneParameter& parameter : parameters) {
    const auto value = defines.find(parameter.name);
    if (value == defines.end()) continue;
    words.push_back(Cat(parameter.name, "=", compile::JoinWords({value->second})));
  }
  return absl::StrJoin(words, " ");
}

}  // namespace farcall::tune

namespace farcall {

TuneParameter TuneParameter::Parse(std::string_view text, Kind kind) {
  const size_t equals = text.find('=');
  TuneParameter parameter = {std::string(text.substr(0, equals)), {""}, kind};
  absl::StripAsciiWhitespace(&parameter.name);
  if (equals == std::string_view::npos || equals + 1 == text.size()) {
    Refuse("'", text, "' is not like TILE=8,16,32");
  }
  int depth = 0;
  for (size_t i = equals + 1; i < text.size(); ++i) {
    depth += (text[i] == '(') - (text[i] == ')');
    if (text[i] == ',' && depth == 0) {
      parameter.values.emplace_back();
    } else {
      parameter.values.back() += text[text.substr(i).starts_with("\\,") ? ++i : i];
    }
  }
  for (std::string& value : parameter.values) {
    absl::StripAsciiWhitespace(&value);
    if (value.empty() && kind != Kind::kFlags) Refuse("'", text, "' has an empty value");
  }
  return parameter;
}

}  // namespace farcall
