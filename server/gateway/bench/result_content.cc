#include "server/gateway/bench/result_content.h"

#include <algorithm>
#include <cmath>

#include "common/value/elements.h"
#include "server/ipc/guards.h"

namespace farcall::server {
namespace {

void CountFloats(const Tensor& tensor, ResultContent& content) {
  const DLDataType scalar = ScalarType(tensor.dtype());
  if (!IsFloat(scalar) || tensor.size() == 0) return;
  const std::span<const char> bytes = BytesOf(tensor);
  const size_t size = scalar.bits / 8;
  const auto count = static_cast<int64_t>(bytes.size() / size);
  int64_t finite = 0;
  int64_t unwritten = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double number = ReadScalar(scalar, bytes.data(), i);
    if (std::isfinite(number)) {
      ++finite;
      content.nonzero += number != 0;
    } else {
      unwritten += std::ranges::all_of(bytes.subspan(i * size, size),
                                       [](char byte) { return byte == ipc::kPoison; });
    }
  }
  content.has_floats = true;
  content.unwritten += unwritten;
  content.has_only_non_finite |= finite == 0;
  content.has_mostly_non_finite |= finite == 0 || 4 * finite < count - unwritten;
}

void CountParts(ArgValue value, ResultContent& content) {
  if (value.IsObjectRef<List>()) {
    for (const RetValue& item : value.As<List>()) CountParts(item, content);
  } else if (value.IsObjectRef<Map>()) {
    const Map map = value.As<Map>();
    for (size_t i = 0; i < map.size(); ++i) CountParts(map.value(i), content);
  } else if (!value.is_null()) {
    ++content.parts;
    if (value.IsObjectRef<Tensor>()) CountFloats(value.As<Tensor>(), content);
    if (value.type_code() == kFarcallFloat) {
      CountFloats(Tensor::Of<double>({}, {value.As<double>()}), content);
    }
  }
}

}  // namespace

ResultContent ResultContent::Of(ArgValue value) {
  ResultContent content;
  CountParts(value, content);
  return content;
}

}  // namespace farcall::server
