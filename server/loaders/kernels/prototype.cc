#include "server/loaders/kernels/prototype.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/types/print.h"
#include "server/loaders/kernels/arguments.h"

namespace farcall::server::kernels {
namespace {

// The built-in number or vector that a type is, or points to. Its sign is left out.
std::optional<DLDataType> NumberIn(const std::string& type) {
  constexpr std::pair<std::string_view, DLDataType> kNumbers[] = {
      {"char", {kDLInt, 8, 1}},      {"short", {kDLInt, 16, 1}},
      {"int", {kDLInt, 32, 1}},      {"long", {kDLInt, 64, 1}},
      {"longlong", {kDLInt, 64, 1}}, {"half", {kDLFloat, 16, 1}},
      {"__half", {kDLFloat, 16, 1}}, {"float", {kDLFloat, 32, 1}},
      {"double", {kDLFloat, 64, 1}}, {"__nv_bfloat16", {kDLBfloat, 16, 1}}};
  std::string word = absl::StrReplaceAll(type, {{"unsigned", ""},
                                                {"signed", ""},
                                                {"const", ""},
                                                {"volatile", ""},
                                                {"restrict", ""},
                                                {" ", ""}});
  if (word.ends_with('*')) word.pop_back();
  if (word.starts_with('u')) word.erase(0, 1);
  for (auto [name, dtype] : kNumbers) {
    if (word == name) return dtype;
    // Any other count is a typedef's, such as int32.
    for (const int lanes : {1, 2, 3, 4, 8, 16}) {
      dtype.lanes = lanes;
      if (word == Cat(name, lanes)) return dtype;
    }
  }
  return std::nullopt;
}

// The sign makes no difference to how an integer is passed, and a short may hold a small float.
bool IsReadAs(DLDataType given, DLDataType wanted) {
  if (given.bits != wanted.bits) return false;
  return IsFloat(wanted) ? given.code == wanted.code : !IsFloat(given) || given.bits < 32;
}

// Splits "float const*, Pair<int, int>" at the commas that are outside all brackets.
std::vector<KernelParameter> ReadTypes(const std::string& list) {
  std::vector<KernelParameter> parameters(list.empty() ? 0 : 1);
  int depth = 0;
  for (const char c : list) {
    depth += static_cast<int>(c == '<' || c == '(') - static_cast<int>(c == '>' || c == ')');
    if (c == ',' && depth == 0) {
      parameters.emplace_back();
    } else if (c != ' ' || !parameters.back().type.empty()) {
      parameters.back().type += c;
    }
  }
  for (KernelParameter& parameter : parameters) {
    const bool is_pointer = parameter.type.ends_with('*') || parameter.type.ends_with('&') ||
                            absl::StrContains(parameter.type, "(*)");
    parameter.kind = is_pointer ? KernelParameter::Kind::kPointer : KernelParameter::Kind::kValue;
    parameter.is_const = parameter.type.ends_with(" const*");
  }
  return parameters;
}

std::string Spell(const KernelParameter& parameter) {
  return std::string(absl::StripAsciiWhitespace(
      Cat(parameter.kind == KernelParameter::Kind::kLocal ? "local " : "", parameter.type, " ",
          parameter.name)));
}

std::string Mention(size_t index, const KernelParameter& parameter) {
  const std::string spelled = Spell(parameter);
  return Cat("parameter ", index, spelled.empty() ? "" : Cat(" (", spelled, ")"));
}

// Gives the end of a sentence that says what is wrong, or nothing.
std::string FindFault(const KernelParameter& wanted, const types::Parameter& given,
                      const Passing& passing) {
  using enum KernelParameter::Kind;
  const std::string type = types::Print(given.type);
  if (wanted.type.starts_with("image") || wanted.type == "sampler_t") {
    return " is an image or a sampler, which only a native module can make";
  }
  if (wanted.kind == kLocal && passing.kind != kLocal) {
    return Cat(" is local memory, which a signature writes like local ",
               wanted.name.empty() ? "t" : wanted.name, ": f32[64]");
  }
  if (wanted.kind != kUnknown && wanted.kind != passing.kind) {
    return Cat(" is ",
               passing.kind == kLocal              ? "local"
               : passing.kind == kPointer          ? "a tensor"
               : given.type.As<types::TupleType>() ? "a struct"
                                                   : "a number",
               " in the signature");
  }
  if (wanted.is_const && given.type.As<types::ReferenceType>()) {
    return " is const, but the signature has it as out or inout";
  }
  if (const std::optional<DLDataType> number = NumberIn(wanted.type);
      number && passing.kind == kValue) {
    const auto* primitive = given.type.As<types::PrimitiveType>();
    DLDataType dtype = primitive != nullptr ? primitive->dtype : DataTypeOf<int32_t>();
    if (dtype.code == kDLComplex) dtype = {kDLFloat, ScalarType(dtype).bits, 2};
    if (given.type.As<types::TupleType>() || dtype.lanes != number->lanes ||
        !IsReadAs(ScalarType(dtype), ScalarType(*number))) {
      return Cat(" is given ", type);
    }
  }
  if (wanted.size == 0 || wanted.size == passing.size) return "";
  return Cat(" takes ", wanted.size, " bytes, but ", passing.size, " in the signature");
}

}  // namespace

Prototype::Prototype(const Program& program, const types::NamedFunction& kernel,
                     DLDeviceType language)
    : language_(language), parameters_(program.Parameters(kernel.symbol)) {
  if (!kernel.written.parameters) return;
  std::vector<KernelParameter> typed = ReadTypes(*kernel.written.parameters);
  if (parameters_ && parameters_->size() != typed.size()) return;
  for (size_t i = 0; parameters_ && i < typed.size(); ++i) typed[i].size = (*parameters_)[i].size;
  parameters_ = std::move(typed);
}

absl::Status Prototype::Check(const types::Signature& signature) const {
  const types::FunctionType& function = signature.function();
  if (function.result || !function.variables.empty()) {
    return BadArgument("a kernel returns nothing and has no type variables");
  }
  std::vector<std::pair<const types::Parameter*, Passing>> passed;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const types::Parameter& parameter = function.parameters[i];
    const absl::StatusOr<Passing> passing = PassingOf(parameter, language_);
    FARCALL_RETURN_IF_ERROR(WithContext(passing.status(), signature.Describe(i)));
    // CUDA's dynamic shared memory is no parameter.
    if (!parameter.is_local || language_ != kDLCUDA) passed.emplace_back(&parameter, *passing);
  }
  if (!parameters_) return absl::OkStatus();
  if (passed.size() != parameters_->size()) {
    const std::string text = Text();
    return BadArgument("the kernel has ", parameters_->size(),
                       " parameters, but the signature has ", passed.size(),
                       text.empty() ? "" : "; it takes ", text);
  }
  for (size_t i = 0; i < passed.size(); ++i) {
    const std::string fault = FindFault((*parameters_)[i], *passed[i].first, passed[i].second);
    if (!fault.empty()) return BadArgument(Mention(i, (*parameters_)[i]), fault);
  }
  return absl::OkStatus();
}

// Pointers to bytes and to vectors are used to move data of any type.
absl::Status Prototype::CheckElements(const KernelCall& call) const {
  for (size_t i = 0; parameters_ && i < parameters_->size(); ++i) {
    const Tensor& tensor = call.arguments[i].tensor;
    if (!tensor.defined()) continue;
    const std::optional<DLDataType> wanted = NumberIn((*parameters_)[i].type);
    const DLDataType given = ScalarType(tensor.dtype());
    if (!wanted || wanted->bits == 8 || wanted->lanes != 1 || IsReadAs(given, *wanted)) continue;
    return BadArgument(Mention(i, (*parameters_)[i]), " is given ", internal::ShortName(given));
  }
  return absl::OkStatus();
}

std::string Prototype::Text() const {
  if (!parameters_ || std::ranges::count(*parameters_, "", &KernelParameter::type) != 0) return "";
  const auto add = [](std::string* out, const KernelParameter& one) { *out += Spell(one); };
  return Cat("(", absl::StrJoin(*parameters_, ", ", add), ")");
}

}  // namespace farcall::server::kernels
