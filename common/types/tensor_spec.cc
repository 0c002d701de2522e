#include "common/types/tensor_spec.h"

#include <limits>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"

namespace farcall::types {
namespace {

using Json = nlohmann::json;

// How much of a file's text an error repeats.
constexpr size_t kMaxQuoted = 200;

// LLVM's names are C's. A dtype that LLVM lacks keeps its DLPack name.
std::string NameOfType(DLDataType type) {
  if (internal::Same(type, DataTypeOf<float>())) return "float";
  if (internal::Same(type, DataTypeOf<double>())) return "double";
  const bool in_c = (type.code == kDLInt || type.code == kDLUInt) && type.lanes == 1;
  return ToString(type) + (in_c ? "_t" : "");
}

absl::StatusOr<DLDataType> TypeOfName(std::string_view name) {
  if (name == "float") return DataTypeOf<float>();
  if (name == "double") return DataTypeOf<double>();
  const auto type = ParseDataType(name.substr(0, name.size() - (name.ends_with("_t") ? 2 : 0)));
  if (type) return *type;
  return BadArgument("unknown type '", absl::CHexEscape(Cat(name.substr(0, kMaxQuoted))),
                     "'; the types are float, double, int8_t to int64_t and uint8_t to uint64_t");
}

absl::StatusOr<const Json*> Member(const Json& object, const char* key) {
  if (!object.is_object()) return BadArgument("expected an object, but found ", object.type_name());
  const auto found = object.find(key);
  if (found == object.end()) return BadArgument("the key '", key, "' is missing");
  return &*found;
}

absl::StatusOr<std::string> Text(const Json& object, const char* key) {
  FARCALL_ASSIGN_OR_RETURN(const Json* member, Member(object, key));
  if (member->is_string()) return member->get<std::string>();
  return BadArgument("'", key, "' must be a string, but found ", member->type_name());
}

// The library reads an integer that is too large for 64 bits as a float.
template <typename T>
absl::StatusOr<T> Integer(const Json& number, const char* key) {
  if (!number.is_number()) {
    return BadArgument("'", key, "' needs a whole number, but found ", number.type_name());
  }
  if (number.get<double>() >= static_cast<double>(std::numeric_limits<T>::max()) + 1) {
    return BadArgument("'", key, "' has ", number.dump(), ", which overflows ", 8 * sizeof(T),
                       " bits");
  }
  if (!number.is_number_integer() || !std::in_range<T>(number.get<int64_t>())) {
    return BadArgument("'", key, "' needs a whole number, 0 or more, but found ", number.dump());
  }
  return number.get<T>();
}

absl::StatusOr<TensorSpec> ReadSpec(const Json& object) {
  FARCALL_ASSIGN_OR_RETURN(std::string name, Text(object, "name"));
  FARCALL_ASSIGN_OR_RETURN(const std::string type_name, Text(object, "type"));
  FARCALL_ASSIGN_OR_RETURN(const DLDataType type, TypeOfName(type_name));
  FARCALL_ASSIGN_OR_RETURN(const Json* port_number, Member(object, "port"));
  FARCALL_ASSIGN_OR_RETURN(const int port, Integer<int>(*port_number, "port"));
  FARCALL_ASSIGN_OR_RETURN(const Json* sizes, Member(object, "shape"));
  if (!sizes->is_array())
    return BadArgument("'shape' must be a list, but found ", sizes->type_name());
  Shape shape;
  for (const Json& size : *sizes) {
    FARCALL_ASSIGN_OR_RETURN(shape.emplace_back(), Integer<int64_t>(size, "shape"));
  }
  return TensorSpec::Create(std::move(name), type, std::move(shape), port);
}

absl::StatusOr<LoggedSpec> ReadEntry(const Json& entry) {
  if (!entry.contains("tensor_spec") &&
      (entry.contains("name") || !entry.contains("logging_name"))) {
    FARCALL_ASSIGN_OR_RETURN(const TensorSpec spec, ReadSpec(entry));
    return LoggedSpec{spec, spec.name()};
  }
  FARCALL_ASSIGN_OR_RETURN(std::string logging_name, Text(entry, "logging_name"));
  FARCALL_ASSIGN_OR_RETURN(const Json* object, Member(entry, "tensor_spec"));
  FARCALL_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(*object));
  return LoggedSpec{std::move(spec), std::move(logging_name)};
}

absl::StatusOr<Json> ParseJson(std::string_view text) {
  if (text.size() > kMaxSpecBytes) return BadArgument("it has more than ", kMaxSpecBytes, " bytes");
  if (text.find('\0') != std::string_view::npos) {
    return BadArgument("it is UTF-16 or binary data; save it as UTF-8");
  }
  try {
    return absl::StatusOr<Json>(absl::in_place, Json::parse(text));
  } catch (const Json::exception& error) {
    // Leaves out "[json.exception.parse_error.101] ".
    const std::string_view message = error.what();
    return BadArgument("it is not JSON: ", message.substr(message.find(' ') + 1, kMaxQuoted));
  }
}

}  // namespace

absl::StatusOr<TensorSpec> TensorSpec::Create(std::string name, DLDataType type, Shape shape,
                                              int port) {
  if (port < 0) return BadArgument("the port ", port, " is negative");
  FARCALL_RETURN_IF_ERROR(Catch([&] { internal::CheckedByteSize(shape, type); }));
  TensorSpec spec;
  spec.name_ = std::move(name);
  spec.port_ = port;
  spec.type_ = type;
  spec.shape_ = std::move(shape);
  return spec;
}

bool TensorSpec::operator==(const TensorSpec& other) const {
  return name_ == other.name_ && port_ == other.port_ && internal::Same(type_, other.type_) &&
         shape_ == other.shape_;
}

Map TensorSpec::Fields() const {
  return Map::Of(
      {{"name", name_}, {"type", NameOfType(type_)}, {"port", port_}, {"shape", shape_}});
}

absl::StatusOr<std::vector<LoggedSpec>> ParseSpecs(std::string_view json) {
  const absl::StatusOr<Json> document = ParseJson(json);
  if (!document.ok()) return document.status();
  std::vector<LoggedSpec> specs;
  for (size_t i = 0; i < (document->is_array() ? document->size() : 1); ++i) {
    absl::StatusOr<LoggedSpec> spec = ReadEntry(document->is_array() ? (*document)[i] : *document);
    if (!spec.ok()) return WithContext(spec.status(), Cat("spec ", i));
    specs.push_back(*std::move(spec));
  }
  return specs;
}

}  // namespace farcall::types
