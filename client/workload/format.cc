// FormatValue and FormatJson: values as text for people, and as JSON for programs.
#include <charconv>
#include <cmath>
#include <cstring>

#include <nlohmann/json.hpp>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/value/elements.h"
#include "common/value/placeholder.h"
#include "common/value/small_float.h"
#include "common/value/status.h"
#include "farcall/argument.h"

namespace farcall {
namespace {

// A tensor of up to this many values is printed whole; of a larger one, kEndValues at each end.
constexpr int64_t kWholeValues = 64;
constexpr int64_t kEndValues = 3;
// More than this would be tens of megabytes of JSON, and belongs in a file.
constexpr int64_t kMaxJsonValues = 1 << 20;

enum class Style { kText, kJson };

template <typename T, typename... Format>
std::string ToChars(T number, Format... format) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number, format...).ptr};
}

// The fewest digits that read back as the same `scalar`.
std::string Shortest(double number, DLDataType scalar) {
  if (std::isnan(number)) return "nan";
  if (scalar.bits == 64 || std::isinf(number)) return ToChars(number);
  if (scalar.bits == 32) return ToChars(static_cast<float>(number));
  const SmallFloat& format = SmallFloat::Of(scalar);
  for (int digits = 1;; ++digits) {
    const std::string text = ToChars(number, std::chars_format::general, digits);
    double rounded = 0;
    absl::from_chars(text.data(), text.data() + text.size(), rounded);
    // Whole numbers keep their digits: 448 would else be 450.
    const bool enough = std::abs(number) >= 1e6 || std::abs(rounded - number) < 0.5;
    if (enough && format.Encode(rounded) == format.Encode(number)) return ToChars(rounded);
  }
}

// Always reads back as a float. JSON has no NaN or infinity, so there they are strings.
std::string FormatDouble(double number, Style style) {
  const std::string text = Shortest(number, DataTypeOf<double>());
  if (!std::isfinite(number)) return style == Style::kJson ? Cat("\"", text, "\"") : text;
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string FormatScalar(const Tensor& tensor, int64_t index, Style style) {
  const DLDataType scalar = ScalarType(tensor.dtype());
  if (scalar.bits == 64 && !IsFloat(scalar)) {
    uint64_t bits = 0;
    std::memcpy(&bits, BytesOf(tensor).data() + index * sizeof(bits), sizeof(bits));
    return scalar.code == kDLInt ? Cat(static_cast<int64_t>(bits)) : Cat(bits);
  }
  const double number = ReadScalar(scalar, tensor.data(), index);
  if (scalar.code == internal::kBool) return number != 0 ? "true" : "false";
  if (!IsFloat(scalar)) return Cat(static_cast<int64_t>(number));
  return style == Style::kJson ? FormatDouble(number, style) : Shortest(number, scalar);
}

// Each lane of a vector is a value of its own, and a complex number is one.
int64_t CountValues(const Tensor& tensor) { return tensor.size() * tensor.dtype().lanes; }

std::string JoinValues(const Tensor& tensor, int64_t begin, int64_t end, Style style) {
  std::string text;
  for (int64_t i = begin; i < end; ++i) {
    if (i != begin) text += ',';
    if (tensor.dtype().code != kDLComplex) {
      text += FormatScalar(tensor, i, style);
      continue;
    }
    const std::string real = FormatScalar(tensor, 2 * i, style);
    const std::string imaginary = FormatScalar(tensor, 2 * i + 1, style);
    text += style == Style::kJson
                ? Cat("[", real, ",", imaginary, "]")
                : Cat(real, imaginary.starts_with('-') ? "" : "+", imaginary, "j");
  }
  return text;
}

std::string TensorText(const Tensor& tensor) {
  std::string text;
  for (const int64_t size : tensor.shape()) text += Cat(size, "x");
  text += internal::ShortName(tensor.dtype()) + "=";
  const int64_t count = CountValues(tensor);
  if (count <= kWholeValues) return text + JoinValues(tensor, 0, count, Style::kText);
  return Cat(text, JoinValues(tensor, 0, kEndValues, Style::kText), ",...,",
             JoinValues(tensor, count - kEndValues, count, Style::kText));
}

std::string TensorJson(const Tensor& tensor) {
  std::string text = Cat(R"({"dtype":")", ToString(tensor.dtype()), R"(","shape":[)",
                         absl::StrJoin(tensor.shape(), ","), "]");
  if (const int64_t count = CountValues(tensor); count <= kMaxJsonValues) {
    text += Cat(R"(,"values":[)", JoinValues(tensor, 0, count, Style::kJson), "]");
  }
  return text + "}";
}

// Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Of a value whose contents are not here.
std::string OpaqueText(ArgValue value, Style style) {
  return style == Style::kJson ? Cat(R"({"object":)", JsonString(value.TypeName()), "}")
                               : Cat("<", value.TypeName(), ">");
}

std::string Format(ArgValue value, Style style);

std::string FormatList(const List& list, Style style) {
  std::vector<std::string> items;
  for (const RetValue& item : list) items.push_back(Format(item, style));
  return Cat("[", absl::StrJoin(items, style == Style::kJson ? "," : ", "), "]");
}

std::string FormatMap(const Map& map, Style style) {
  const bool json = style == Style::kJson;
  std::vector<std::string> entries;
  for (size_t i = 0; i < map.size(); ++i) {
    entries.push_back(Cat(JsonString(map.key(i)), json ? ":" : ": ", Format(map.value(i), style)));
  }
  return Cat("{", absl::StrJoin(entries, json ? "," : ", "), "}");
}

std::string Format(ArgValue value, Style style) {
  const bool json = style == Style::kJson;
  switch (value.type_code()) {
    case kFarcallNull:
      return "null";
    case kFarcallBool:
      return value.As<bool>() ? "true" : "false";
    case kFarcallInt:
      return Cat(value.As<int64_t>());
    case kFarcallLargeInt:
      return Cat(value.As<uint64_t>());
    case kFarcallComplex:
      return JoinValues(TensorOf(value.As<Complex>()), 0, 1, style);
    case kFarcallFloat:
      return FormatDouble(value.As<double>(), style);
    case kFarcallDataType:
      return Format(RetValue(ToString(value.As<DLDataType>())), style);
    case kFarcallDevice:
      return Format(RetValue(ToString(value.As<DLDevice>())), style);
    case kFarcallString:
      return json ? JsonString(value.As<std::string_view>())
                  : Cat("str:", value.As<std::string_view>());
    case kFarcallBytes: {
      const std::string hex = absl::BytesToHexString(value.As<std::string>());
      return json ? Cat(R"({"bytes":")", hex, R"("})") : Cat("<bytes ", hex, ">");
    }
    case kFarcallTensor:
      if (value.As<Tensor>().is_remote()) return OpaqueText(value, style);
      return (json ? TensorJson : TensorText)(Contiguous(value.As<Tensor>()));
    case kFarcallList:
      return FormatList(value.As<List>(), style);
    case kFarcallMap:
      if (const auto name = PlaceholderName(value); name && !json) return Cat("%", *name);
      return FormatMap(value.As<Map>(), style);
    default:
      return OpaqueText(value, style);
  }
}

}  // namespace

std::string FormatValue(ArgValue value) { return Format(value, Style::kText); }

std::string FormatJson(ArgValue value) { return Format(value, Style::kJson); }

}  // namespace farcall
