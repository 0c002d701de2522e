#include "common/stats/match.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/value/elements.h"
#include "common/value/small_float.h"

namespace farcall::stats {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Enough for a median that only sets an order of magnitude. A prime, so that the stride seldom
// falls in step with a row.
constexpr int64_t kScaleSamples = 4099;
constexpr size_t kLongestQuote = 200;

// The relative distance between neighbouring values of a floating-point type.
double Spacing(DLDataType scalar) {
  if (scalar.bits >= 32) return scalar.bits == 64 ? 0x1p-52 : 0x1p-23;
  return std::ldexp(1, -SmallFloat::Of(scalar).mantissa_bits);
}

// Wide enough for a sum of some thousands of terms taken in another order, and narrow enough to
// notice arithmetic done in the next smaller type.
double DefaultRtol(DLDataType scalar) {
  if (scalar.bits == 64) return 1e-9;
  if (scalar.bits == 32) return 1e-4;
  if (scalar.bits == 16) return scalar.code == kDLBfloat ? 3e-2 : 1e-2;
  return Spacing(scalar);
}

// Each addition in a sum of N terms rounds by up to 2^-24 of the partial sum. These errors have
// either sign, so they add up like a random walk, to about 0.4 * sqrt(N) * 2^-24 of the typical
// partial sum. Two right sums, taken in different orders, differ by as much. The factor leaves room
// for several standard deviations, and for partial sums that are larger than the result.
double RtolOfF32Sum(double terms) { return 4 * std::sqrt(terms) * 0x1p-24; }

// The real numbers of a tensor, in row-major order.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor)
      : tensor_(Contiguous(tensor)), scalar_(ScalarType(tensor.dtype())), data_(tensor_.data()) {}

  DLDataType scalar() const { return scalar_; }
  int64_t size() const { return tensor_.byte_size() / (scalar_.bits / 8); }
  bool SameBytes(const Numbers& other) const {
    return size() == 0 || (internal::Same(scalar_, other.scalar_) &&
                           std::memcmp(data_, other.data_, tensor_.byte_size()) == 0);
  }

  double operator[](int64_t i) const {
    if (scalar_.bits == 32 && scalar_.code == kDLFloat) return Load<float>(i);
    const double number = ReadScalar(scalar_, data_, i);
    return scalar_.code == internal::kBool ? number != 0 : number;
  }

  // Exact for 64-bit integers, which a double would round.
  double Distance(const Numbers& other, int64_t i) const {
    const double rough = std::abs((*this)[i] - other[i]);
    if (!is_wide_integer() || !other.is_wide_integer() || rough >= 0x1p62) return rough;
    const auto difference = static_cast<int64_t>(Load<uint64_t>(i) - other.Load<uint64_t>(i));
    return std::abs(static_cast<double>(difference));
  }

  std::string Text(int64_t i) const {
    if (is_wide_integer()) {
      return scalar_.code == kDLInt ? Cat(Load<int64_t>(i)) : Cat(Load<uint64_t>(i));
    }
    const double number = (*this)[i];
    if (!IsFloat(scalar_)) return Cat(static_cast<int64_t>(number));
    if (std::isnan(number)) return "nan";
    char text[32];
    const auto written = scalar_.bits == 64
                             ? std::to_chars(text, std::end(text), number)
                             : std::to_chars(text, std::end(text), static_cast<float>(number));
    return {text, written.ptr};
  }

 private:
  bool is_wide_integer() const { return scalar_.bits == 64 && !IsFloat(scalar_); }

  template <typename T>
  T Load(int64_t i) const {
    T number;
    std::memcpy(&number, static_cast<const char*>(data_) + i * sizeof(T), sizeof(T));
    return number;
  }

  Tensor tensor_;
  DLDataType scalar_;
  const void* data_;
};

bool IsNumber(ArgValue value) {
  return value.type_code() == kFarcallBool || value.type_code() == kFarcallInt ||
         value.type_code() == kFarcallLargeInt || value.type_code() == kFarcallFloat;
}

// A median, so that a few huge elements do not excuse errors in all the others.
double Scale(ArgValue expected, std::span<const RetValue> peers) {
  std::vector<double> sizes;
  const auto add = [&](double number) {
    if (number != 0 && std::isfinite(number)) sizes.push_back(std::abs(number));
  };
  const auto add_all = [&](ArgValue value) {
    if (IsNumber(value)) add(value.As<double>());
    if (!value.IsObjectRef<Tensor>()) return;
    const Numbers numbers(value.As<Tensor>());
    const int64_t size = numbers.size();
    for (int64_t i = 0; i < size; i += 1 + size / kScaleSamples) add(numbers[i]);
  };
  add_all(expected);
  for (const RetValue& peer : peers) add_all(peer);
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (sizes.size() - 1) / 2;
  std::nth_element(sizes.begin(), middle, sizes.end());
  return *middle;
}

std::string IndexText(int64_t element, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = shape[axis];
    shape[axis] = element % size;
    element /= size;
  }
  return Cat("[", absl::StrJoin(shape, ","), "]");
}

template <typename... Pieces>
absl::Status Wrong(std::string_view name, const Pieces&... pieces) {
  return Failure(ErrorKind::kWrongResult, name, ": ", pieces...);
}

// How one value is compared. Only the peers differ between its parts.
struct Rules {
  Tolerance tolerance;
  Provenance provenance;
  bool any_dtype = false;
};

absl::Status MatchValues(std::string_view name, ArgValue actual, ArgValue expected,
                         const Rules& rules);

double RtolFor(const Numbers& got, const Numbers& wanted, const Rules& rules) {
  if (!IsFloat(got.scalar())) return 0;
  double rtol = DefaultRtol(got.scalar());
  // Smaller floats are summed as f32, and for f64 the default covers any sum that fits in memory.
  if (got.scalar().bits == 32) {
    rtol = std::max(rtol, RtolOfF32Sum(static_cast<double>(rules.provenance.largest_input) /
                                       static_cast<double>(got.size())));
  }
  if (!IsFloat(wanted.scalar())) return rtol;
  // A given value has only been rounded to its dtype, but a reference has computed in it.
  return std::max(rtol, rules.any_dtype ? Spacing(wanted.scalar()) : DefaultRtol(wanted.scalar()));
}

absl::Status MatchTensors(std::string_view name, const Tensor& actual, const Tensor& expected,
                          const Rules& rules) {
  const Numbers got(actual);
  const Numbers wanted(expected);
  if (got.SameBytes(wanted)) return absl::OkStatus();
  const bool is_float = IsFloat(got.scalar());
  const double rtol = rules.tolerance.rtol.value_or(RtolFor(got, wanted, rules));
  const double atol =
      rules.tolerance.atol.value_or(is_float ? rtol * Scale(expected, rules.provenance.peers) : 0);

  const int64_t size = wanted.size();
  const int64_t per_element = size / expected.size();
  int64_t count = 0;
  int64_t last_counted = -1;
  int64_t worst = 0;
  double worst_excess = 0;
  for (int64_t i = 0; i < size; ++i) {
    const double a = got[i];
    const double e = wanted[i];
    double excess = kInfinity;
    if (std::isfinite(a) && std::isfinite(e)) {
      const double distance = is_float ? std::abs(a - e) : got.Distance(wanted, i);
      excess = distance - (atol + rtol * std::abs(e));
    } else if (a == e || (std::isnan(a) && std::isnan(e))) {
      excess = 0;
    }
    if (excess <= 0) continue;
    count += std::exchange(last_counted, i / per_element) != i / per_element;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (count == 0) return absl::OkStatus();

  std::string detail = Cat("got ", got.Text(worst), ", expected ", wanted.Text(worst));
  if (is_float || rtol > 0 || atol > 0) detail += Cat(" (rtol ", rtol, ", atol ", atol, ")");
  if (expected.ndim() == 0 && per_element == 1) return Wrong(name, detail);
  return Wrong(name, count, " of ", expected.size(), " elements differ", "; the worst is at ",
               IndexText(worst / per_element, expected.shape()),
               per_element == 1 ? "" : Cat(", component ", worst % per_element), ": ", detail);
}

// A number as a tensor of rank 0. It is undefined for what is neither a number nor a tensor.
Tensor AsTensor(ArgValue value) {
  if (value.type_code() == kFarcallFloat) return Tensor::Of<double>({}, {value.As<double>()});
  if (value.type_code() == kFarcallLargeInt)
    return Tensor::Of<uint64_t>({}, {value.As<uint64_t>()});
  if (value.type_code() == kFarcallComplex) return TensorOf(value.As<Complex>());
  if (IsNumber(value)) return Tensor::Of<int64_t>({}, {value.As<int64_t>()});
  return value.IsObjectRef<Tensor>() ? value.As<Tensor>() : Tensor();
}

// The lanes of a vector dtype count as a last axis, which is how a NumPy file holds them.
Shape ShapeWithLanes(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (tensor.dtype().lanes > 1) shape.push_back(tensor.dtype().lanes);
  return shape;
}

bool AreComparable(const Tensor& a, const Tensor& b, bool any_dtype) {
  if (!a.defined() || !b.defined()) return false;
  if (!any_dtype && a.ndim() != 0) return SameLayout(a, b);
  return ShapeWithLanes(a) == ShapeWithLanes(b) &&
         (a.dtype().code == kDLComplex) == (b.dtype().code == kDLComplex);
}

// Compares item `i` of two lists.
absl::Status MatchItem(std::string_view name, ArgValue actual, ArgValue expected, size_t i,
                       Rules rules) {
  std::vector<RetValue> items;
  for (const RetValue& peer : rules.provenance.peers) {
    if (peer.IsObjectRef<List>() && i < peer.As<List>().size()) items.push_back(peer.As<List>()[i]);
  }
  rules.provenance.peers = items;
  return MatchValues(name, actual, expected, rules);
}

absl::Status MatchLists(std::string_view name, const List& actual, const List& expected,
                        const Rules& rules) {
  if (actual.size() != expected.size()) {
    return Wrong(name, "got ", actual.size(), " items, expected ", expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    FARCALL_RETURN_IF_ERROR(MatchItem(Cat(name, "[", i, "]"), actual[i], expected[i], i, rules));
  }
  return absl::OkStatus();
}

absl::Status MatchMaps(std::string_view name, const Map& actual, const Map& expected,
                       const Rules& rules) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string_view key = expected.key(i);
    const RetValue* found = actual.find(key);
    if (found == nullptr) return Wrong(name, "the key '", key, "' is missing");
    std::vector<RetValue> peers;
    for (const RetValue& peer : rules.provenance.peers) {
      const RetValue* value = peer.IsObjectRef<Map>() ? peer.As<Map>().find(key) : nullptr;
      if (value != nullptr) peers.push_back(*value);
    }
    Rules inner = rules;
    inner.provenance.peers = peers;
    FARCALL_RETURN_IF_ERROR(
        MatchValues(Cat(name, "['", key, "']"), *found, expected.value(i), inner));
  }
  if (actual.size() == expected.size()) return absl::OkStatus();
  return Wrong(name, "got ", actual.size(), " keys, expected ", expected.size());
}

// The text of a value that is compared as text.
std::optional<std::string> TextOf(ArgValue value) {
  if (value.type_code() == kFarcallDevice) return ToString(value.As<DLDevice>());
  return internal::Convert<std::string>::Read(value);
}

std::string Quote(const std::string& text) {
  return Cat("'", text.substr(0, kLongestQuote), text.size() > kLongestQuote ? "...'" : "'");
}

absl::Status MatchValues(std::string_view name, ArgValue actual, ArgValue expected,
                         const Rules& rules) {
  const auto both = [&](FarcallTypeCode code) {
    return actual.type_code() == code && expected.type_code() == code;
  };
  if (both(kFarcallNull)) return absl::OkStatus();
  if (const Tensor got = AsTensor(actual), wanted = AsTensor(expected);
      AreComparable(got, wanted, rules.any_dtype)) {
    return MatchTensors(name, got, wanted, rules);
  }
  if (both(kFarcallList)) {
    return MatchLists(name, actual.As<List>(), expected.As<List>(), rules);
  }
  if (both(kFarcallMap)) return MatchMaps(name, actual.As<Map>(), expected.As<Map>(), rules);
  if (const auto got = TextOf(actual), wanted = TextOf(expected); got && wanted) {
    if (*got == *wanted) return absl::OkStatus();
    return Wrong(name, "got ", Quote(*got), ", expected ", Quote(*wanted));
  }
  if (actual.TypeName() == expected.TypeName()) {
    return BadArgument(name, ": a value of type ", actual.TypeName(), " cannot be compared");
  }
  return Wrong(name, "got ", actual.TypeName(), ", expected ", expected.TypeName());
}

}  // namespace

absl::Status Tolerance::Validate() const {
  for (const auto& [name, given] : {std::pair("rtol", rtol), std::pair("atol", atol)}) {
    const double value = given.value_or(0);
    if (!std::isfinite(value) || value < 0) {
      return BadArgument(name, " must be a finite number, 0 or more, but is ", value);
    }
  }
  return absl::OkStatus();
}

int64_t LargestTensor(std::span<const RetValue> values) {
  int64_t largest = 0;
  for (const RetValue& value : values) {
    if (value.IsObjectRef<Tensor>()) largest = std::max(largest, value.As<Tensor>().size());
    if (value.IsObjectRef<List>()) {
      largest = std::max(largest, LargestTensor(value.As<std::vector<RetValue>>()));
    }
  }
  return largest;
}

absl::Status Match(std::string_view name, ArgValue actual, ArgValue expected,
                   const Tolerance& tolerance, const Provenance& provenance) {
  FARCALL_RETURN_IF_ERROR(tolerance.Validate());
  return MatchValues(name, actual, expected, {tolerance, provenance});
}

absl::Status MatchResults(ArgValue returned, std::span<const RetValue> expected,
                          const Tolerance& tolerance, const Provenance& provenance) {
  FARCALL_RETURN_IF_ERROR(tolerance.Validate());
  const Rules rules = {tolerance, provenance, /*any_dtype=*/true};
  const bool is_list = returned.IsObjectRef<List>();
  if (expected.size() == 1 && (!is_list || expected[0].IsObjectRef<List>())) {
    return MatchValues("the result", returned, expected[0], rules);
  }
  const size_t count = is_list ? returned.As<List>().size() : 1;
  if (count != expected.size()) {
    return BadArgument("the function has ", count, count == 1 ? " result" : " results", ", but ",
                       expected.size(), expected.size() == 1 ? " is" : " are",
                       " expected; give one value for each");
  }
  for (size_t i = 0; i < count; ++i) {
    FARCALL_RETURN_IF_ERROR(
        MatchItem(Cat("result ", i), returned.As<List>()[i], expected[i], i, rules));
  }
  return absl::OkStatus();
}

}  // namespace farcall::stats
