#include "farcall/argument.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_split.h"
#include "client/compile/compile.h"
#include "client/workload/archive.h"
#include "client/workload/container_argument.h"
#include "client/workload/npy.h"
#include "client/workload/refuse.h"
#include "common/types/range.h"
#include "common/value/elements.h"
#include "common/value/placeholder.h"
#include "common/value/status.h"

namespace farcall {
namespace {

// How much of a long ARG an error repeats.
constexpr size_t kQuotedSize = 60;

std::string Quote(std::string_view text) {
  return Cat("'", text.substr(0, kQuotedSize), text.size() > kQuotedSize ? "...'" : "'");
}

std::string_view Trim(std::string_view text) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {trimmed.data(), trimmed.size()};
}

// Null if `text` is not such a number. Throws if it is one that T cannot hold.
template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.data() + text.size();
  // In a float, 0x3f800000 could mean a number or its bits.
  if (std::is_floating_point_v<T> && text.find_first_of("xX") != std::string_view::npos) {
    return std::nullopt;
  }
  T number = 0;
  const auto [stop, error] = [&] {
    if constexpr (std::is_integral_v<T>) {
      const bool hex = text.starts_with("0x") && !text.starts_with("0x-");
      return std::from_chars(text.data() + (hex ? 2 : 0), end, number, hex ? 16 : 10);
    } else {
      return absl::from_chars(text.data(), end, number);
    }
  }();
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) {
    Refuse(Quote(text), " is out of range for ", internal::ShortName(DataTypeOf<T>()));
  }
  return number;
}

[[noreturn]] void RefuseElement(std::string_view text, DLDataType dtype) {
  Refuse(Quote(text), " is not a value that ", internal::ShortName(dtype), " can hold");
}

// The bits of an integer or bool element, in the low bytes.
uint64_t ParseInteger(std::string_view text, DLDataType scalar) {
  if (scalar.code == internal::kBool) {
    if (text == "true" || text == "1") return 1;
    if (text == "false" || text == "0") return 0;
  } else if (scalar.code == kDLUInt) {
    const std::optional<uint64_t> number = ParseNumber<uint64_t>(text);
    if (number && *number <= UINT64_MAX >> (64 - scalar.bits)) return *number;
  } else {
    const int64_t most = INT64_MAX >> (64 - scalar.bits);
    const std::optional<int64_t> number = ParseNumber<int64_t>(text);
    if (number && *number <= most && *number >= -most - 1) return *number;
  }
  RefuseElement(text, scalar);
}

void ParseScalar(std::string_view text, DLDataType scalar, void* data, int64_t index) {
  if (!IsFloat(scalar)) {
    const uint64_t bits = ParseInteger(text, scalar);
    std::memcpy(static_cast<char*>(data) + index * (scalar.bits / 8), &bits, scalar.bits / 8);
    return;
  }
  const std::optional<double> number = ParseNumber<double>(text);
  if (!number) RefuseElement(text, scalar);
  WriteScalar(scalar, data, index, *number);
  if (std::fpclassify(*number) != FP_NAN) {
    const double stored = ReadScalar(scalar, data, index);
    if (std::isnan(stored) || std::isinf(stored) != std::isinf(*number))
      RefuseElement(text, scalar);
  }
}

// "1.5-2j", "3" or "2j" as its real and imaginary parts.
std::pair<std::string_view, std::string_view> SplitComplex(std::string_view text) {
  if (!text.ends_with('j')) return {text, "0"};
  text.remove_suffix(1);
  for (size_t i = text.size(); i-- > 1;) {
    if ((text[i] == '+' || text[i] == '-') && absl::ascii_tolower(text[i - 1]) != 'e') {
      return {text.substr(0, i), text.substr(i)};
    }
  }
  return {"0", text};
}

// Each lane of a vector is a value of its own. There must be as many as the tensor holds.
Tensor ParseValues(const std::vector<std::string>& values, const Shape& shape, DLDataType dtype) {
  Tensor tensor = Tensor::Empty(shape, dtype);
  const DLDataType scalar = ScalarType(dtype);
  int64_t index = 0;
  for (const std::string& value : values) {
    if (dtype.code == kDLComplex) {
      const auto [real, imaginary] = SplitComplex(value);
      ParseScalar(real, scalar, tensor.data(), index++);
      ParseScalar(imaginary, scalar, tensor.data(), index++);
    } else {
      ParseScalar(value, scalar, tensor.data(), index++);
    }
  }
  return tensor;
}

// "2x3xf32", or "f32" for rank 0.
std::pair<Shape, DLDataType> ParseLayout(std::string_view text) {
  Shape shape;
  for (size_t cross = 0; (cross = text.find('x')) != std::string_view::npos;) {
    const std::optional<int64_t> size = ParseNumber<int64_t>(text.substr(0, cross));
    if (!size) break;
    shape.push_back(*size);
    text.remove_prefix(cross + 1);
  }
  const std::optional<DLDataType> dtype = ParseDataType(text);
  if (!dtype) {
    Refuse(Quote(text), " is not a dtype; a tensor is written like 2x3xf32=0, with f16, bf16, ",
           "f32, f64, i8 to i64, u8 to u64, bool, c64 or c128");
  }
  return {std::move(shape), *dtype};
}

Tensor ReadAs(const std::filesystem::path& path, const Shape& shape, DLDataType dtype) {
  if (workload::IsArchiveName(path)) Refuse("to pass the file's arrays, write @", path.string());
  if (compile::ExtensionOf(path) != ".npy") return workload::ReadRaw(path, shape, dtype);
  const Tensor stored = workload::ReadNpyArray(path);
  const std::optional<Tensor> tensor =
      internal::Same(stored.dtype(), dtype) ? stored : workload::FromNumpyForm(stored, dtype);
  if (tensor && tensor->shape() == shape) return *tensor;
  Refuse(path.string(), " holds ", ArgValue(stored).TypeName(), "; pass it as @", path.string());
}

RetValue ParsePlain(std::string_view text) {
  if (text == "null") return {};
  if (text == "true" || text == "false") return text == "true";
  if (const std::optional<uint64_t> number = ParseNumber<uint64_t>(text)) return *number;
  if (const std::optional<int64_t> number = ParseNumber<int64_t>(text)) return *number;
  if (const std::optional<double> number = ParseNumber<double>(text)) return *number;
  if (const auto [real, imaginary] = SplitComplex(text); text.ends_with('j')) {
    const std::optional<double> x = ParseNumber<double>(real);
    const std::optional<double> y = ParseNumber<double>(imaginary);
    if (x && y) return Complex{*x, *y};
  }
  if (text.ends_with(".npy")) Refuse("to pass the file's tensor, write @", text);
  if (workload::IsArchiveName(text)) Refuse("to pass the file's arrays, write @", text);
  Refuse("an ARG is a number, true, false, null, str:TEXT, @FILE.npy, a tensor like ",
         "2x3xf32=random, a list like [1, 2] or a struct like {x: 1, y: 2}");
}

Argument ParseTensor(std::string_view layout, std::string_view contents) {
  const auto [shape, dtype] = ParseLayout(layout);
  const uint64_t count = internal::CheckedByteSize(shape, dtype) / (dtype.bits / 8);
  if (contents == "random") return Argument::Random(shape, dtype);
  if (contents.starts_with('@')) return ReadAs(contents.substr(1), shape, dtype);
  const std::vector<std::string> values =
      absl::StrSplit(std::string(contents), absl::ByAnyChar(", \t\r\n[]"), absl::SkipEmpty());
  if (values.size() == count) return ParseValues(values, shape, dtype);
  if (values.size() != 1) {
    Refuse(layout, " takes ", count, " values, or one to repeat, but has ", values.size());
  }
  return Argument::Full(shape, ParseValues(std::vector(dtype.lanes, values[0]), {}, dtype));
}

Argument ReadArgument(std::string_view file) {
  if (const std::optional<RetValue> array = workload::ReadArchivedArray(file))
    return Argument(*array);
  return workload::IsArchiveName(file) ? Argument::Named(ReadArrays(file))
                                       : Argument(ReadNpy(file));
}

bool IsLocalTensor(ArgValue value) {
  return value.IsObjectRef<Tensor>() && !value.As<Tensor>().is_remote();
}

}  // namespace

Argument Argument::Parse(std::string_view text) {
  if (text.starts_with("str:")) return text.substr(4);
  if (text.starts_with('@')) return ReadArgument(text.substr(1));
  text = Trim(text);
  if (text.starts_with('%')) return Argument(Placeholder(text.substr(1)));
  try {
    if (text.starts_with('[') || text.starts_with('{'))
      return Argument(workload::ParseContainer(text));
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return Argument(ParsePlain(text));
    return ParseTensor(Trim(text.substr(0, equals)), Trim(text.substr(equals + 1)));
  } catch (const Error& error) {
    throw Error(error.kind(), Cat("bad ARG ", Quote(text), ": ", error.what()));
  }
}

Argument Argument::Random(Shape shape, DLDataType dtype, std::optional<Interval> range) {
  Argument made(nullptr);
  made.fill_ = Fill::kRandom;
  made.shape_ = std::move(shape);
  made.dtype_ = dtype;
  made.range_ = range;
  return made;
}

Argument Argument::Full(Shape shape, const Tensor& element) {
  if (element.is_remote() || element.size() != 1) {
    Refuse(internal::DescribeTensor(element.dl()), " is not one local element to fill with");
  }
  Argument made(element);
  made.fill_ = Fill::kRepeat;
  made.shape_ = std::move(shape);
  made.dtype_ = element.dtype();
  return made;
}

Argument Argument::Named(NamedArrays arrays) {
  if (arrays.empty()) Refuse("an argument of named arrays needs at least one");
  Argument made(arrays.size() == 1 ? arrays[0].second
                                   : RetValue(Map::Of({arrays.begin(), arrays.end()})));
  made.arrays_ = std::move(arrays);
  return made;
}

RetValue Argument::Local(uint64_t seed) const {
  if (fill_ == Fill::kNone) {
    return IsLocalTensor(value_) ? RetValue(Contiguous(value_.As<Tensor>())) : value_;
  }
  Tensor tensor = Tensor::Empty(shape_, dtype_);
  if (range_) {
    ThrowIfError(types::FillUniform(tensor, {range_->low, range_->high}, seed));
  } else if (fill_ == Fill::kRandom) {
    FillRandom(tensor, seed);
  } else {
    const std::span<char> element = BytesOf(value_.As<Tensor>());
    FillRepeated(tensor, {element.data(), element.size()});
  }
  return tensor;
}

RetValue Argument::Remote(Session& session, DLDevice device, uint64_t seed) const {
  if (range_) return session.Uniform(shape_, dtype_, *range_, seed, device);
  if (fill_ == Fill::kRandom) return session.Random(shape_, dtype_, seed, device);
  if (fill_ == Fill::kRepeat) return session.Full(shape_, value_.As<Tensor>(), device);
  if (IsLocalTensor(value_)) return session.Upload(value_.As<Tensor>(), device);
  if (!value_.IsObjectRef<Map>() || device.device_type == kDLCPU) return value_;
  // The tensors of a struct.
  const auto map = value_.As<Map>();
  std::map<std::string, RetValue> fields;
  for (size_t i = 0; i < map.size(); ++i) {
    fields.emplace(map.key(i), Argument(map.value(i)).Remote(session, device));
  }
  return Map::Of(std::move(fields));
}

bool Argument::is_placeholder() const { return PlaceholderName(value_).has_value(); }

uint64_t Argument::upload_bytes() const {
  return IsLocalTensor(value_) ? value_.As<Tensor>().byte_size() : 0;
}

}  // namespace farcall
