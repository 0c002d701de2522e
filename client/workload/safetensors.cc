#include "client/workload/safetensors.h"

#include <algorithm>
#include <cstring>

#include <nlohmann/json.hpp>

#include "client/workload/named_arrays.h"
#include "client/workload/npy.h"
#include "client/workload/refuse.h"
#include "common/value/elements.h"

namespace farcall::workload {
namespace {

// The format's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;
constexpr const char* kMetadataKey = "__metadata__";
// With an array's name, the key of metadata which says that it was saved from a number.
constexpr std::string_view kNumberKey = "farcall-v1 number ";

constexpr std::pair<std::string_view, std::string_view> kSafeDtypes[] = {
    {"BOOL", "bool"},
    {"U8", "u8"},
    {"I8", "i8"},
    {"U16", "u16"},
    {"I16", "i16"},
    {"U32", "u32"},
    {"I32", "i32"},
    {"U64", "u64"},
    {"I64", "i64"},
    {"F16", "f16"},
    {"BF16", "bf16"},
    {"F32", "f32"},
    {"F64", "f64"},
    {"C64", "c64"},
    {"F8_E4M3", "f8E4M3FN"},
    {"F8_E5M2", "f8E5M2"},
    {"F8_E4M3FNUZ", "f8E4M3FNUZ"},
    {"F8_E5M2FNUZ", "f8E5M2FNUZ"},
    {"F8_E8M0", "f8E8M0FNU"}};

struct StoredTensor {
  std::string name;
  DLDataType dtype = {};
  Shape shape;
  std::pair<int64_t, int64_t> span;  // Its begin and end, in the data.
};

bool IsSizes(const nlohmann::json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const nlohmann::json& size) {
           return size.is_number_unsigned() && size.get<uint64_t>() <= INT64_MAX;
         });
}

StoredTensor ReadEntry(const std::string& name, nlohmann::json& entry) {
  if (!entry.is_object() || !entry["dtype"].is_string() || !IsSizes(entry["shape"]) ||
      !IsSizes(entry["data_offsets"]) || entry["data_offsets"].size() != 2) {
    Refuse("its header is damaged: ", QuoteName(name), " lacks a dtype, a shape or offsets");
  }
  const auto dtype = entry["dtype"].get<std::string>();
  const auto* known =
      std::ranges::find_if(kSafeDtypes, [&](const auto& pair) { return pair.first == dtype; });
  if (known == std::end(kSafeDtypes))
    Refuse(QuoteName(name), " has the dtype ", QuoteName(dtype), ", which Farcall lacks");
  return {name, *ParseDataType(known->second), entry["shape"].get<Shape>(),
          entry["data_offsets"].get<std::pair<int64_t, int64_t>>()};
}

// Removes it from the front of `file`.
nlohmann::json TakeJsonHeader(std::string_view& file) {
  uint64_t length = 0;
  if (file.size() <= sizeof(length)) Refuse("it is truncated, inside its header");
  std::memcpy(&length, file.data(), sizeof(length));
  file.remove_prefix(sizeof(length));
  if (!file.starts_with('{') || length > kLongestHeader) Refuse("it is not a .safetensors file");
  if (length > file.size()) Refuse("it is truncated, inside its header");
  auto header = nlohmann::json::parse(file.substr(0, length), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) Refuse("its header is damaged: it is not JSON");
  file.remove_prefix(length);
  return header;
}

}  // namespace

NamedArrays ReadSafetensors(const SharedBytes& file) {
  std::string_view data = file.view;
  nlohmann::json header = TakeJsonHeader(data);
  const nlohmann::json& metadata = header[kMetadataKey];
  std::vector<StoredTensor> stored;
  for (const auto& item : header.items()) {
    if (item.key() != kMetadataKey) stored.push_back(ReadEntry(item.key(), item.value()));
  }
  std::ranges::stable_sort(stored, {}, &StoredTensor::span);

  NamedArrays arrays;
  int64_t next = 0;
  for (const auto& [name, dtype, shape, span] : stored) {
    const uint64_t size = internal::CheckedByteSize(shape, dtype);
    if (span.first != next || std::cmp_not_equal(span.second - span.first, size)) {
      Refuse("its header is damaged: the offsets of ", QuoteName(name), " do not fit");
    }
    if (std::cmp_greater(span.second, data.size()))
      Refuse("it is truncated, inside ", QuoteName(name));
    const Tensor tensor = TensorOver({data.substr(next, size), file.owner}, shape, dtype);
    const bool is_number = metadata.contains(Cat(kNumberKey, name));
    arrays.emplace_back(name, is_number ? NumberIn(tensor).value_or(tensor) : RetValue(tensor));
    next = span.second;
  }
  if (std::cmp_not_equal(next, data.size()))
    Refuse("it is too long: ", data.size() - next, " bytes follow its last tensor");
  return arrays;
}

void WriteSafetensors(const NamedArrays& arrays, OutputFile& file) {
  nlohmann::json header = nlohmann::json::object();
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (const auto& [name, value] : arrays) {
    if (name == kMetadataKey) Refuse("no array may be named ", kMetadataKey);
    tensors.emplace_back(name, TensorToSave(value));
    if (!value.IsObjectRef<Tensor>()) header[kMetadataKey][Cat(kNumberKey, name)] = "";
  }
  // The format has no padding, so only this order keeps every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& named) { return named.second.dtype().bits; });
  uint64_t next = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::string dtype = internal::ShortName(tensor.dtype());
    const auto* known =
        std::ranges::find_if(kSafeDtypes, [&](const auto& pair) { return pair.second == dtype; });
    if (known == std::end(kSafeDtypes)) Refuse("the format has no ", dtype, "; save a .npz file");
    header[name] = {{"dtype", known->first},
                    {"shape", tensor.shape()},
                    {"data_offsets", {next, next + tensor.byte_size()}}};
    next += tensor.byte_size();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t length = text.size();
  ThrowIfError(file.Append(
      Cat(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)), text)));
  for (const auto& [name, tensor] : tensors)
    ThrowIfError(file.Append({BytesOf(tensor).data(), BytesOf(tensor).size()}));
}

}  // namespace farcall::workload
