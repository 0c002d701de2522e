#include "server/loaders/kernels/arguments.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_join.h"
#include "common/types/c_type.h"
#include "common/types/check.h"
#include "common/types/print.h"
#include "common/types/substitute.h"
#include "farcall/containers.h"
#include "server/call/c_numbers.h"

namespace farcall::server::kernels {
namespace {

using Kind = KernelParameter::Kind;
using types::Type;

// CUDA's limit, which is above that of any OpenCL driver.
constexpr size_t kMostValueBytes = 32 << 10;
// Far above any device's, and small enough that sums cannot overflow.
constexpr uint64_t kMostLocalBytes = 1 << 30;

struct Extent {
  size_t size = 0;
  size_t alignment = 1;
  std::vector<size_t> offsets;  // Of a struct's fields.
};

uint64_t RoundUp(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

bool IsPointer(const Type& type) {
  if (const auto* applied = type.As<types::AppliedType>()) {
    return applied->name == types::AppliedType::Name::kOptional && IsPointer(applied->argument);
  }
  return type.As<types::PointerType>() != nullptr ||
         types::WithoutReference(type).As<types::TensorType>() != nullptr;
}

// OpenCL aligns a vector to its size, and gives three lanes the room of four. CUDA aligns one to at
// most 16 bytes, and packs three lanes as an array.
Extent ExtentOf(DLDataType dtype, DLDeviceType language) {
  const size_t lane = dtype.bits / 8;
  const size_t size = lane * dtype.lanes;
  if (language == kDLOpenCL) return {std::bit_ceil(size), std::bit_ceil(size)};
  return {size, std::has_single_bit(size) ? std::min<size_t>(size, 16) : lane};
}

absl::StatusOr<Extent> ExtentOf(const Type& type, DLDeviceType language) {
  if (type.As<types::EnumType>()) return ExtentOf(DataTypeOf<int32_t>(), language);
  if (const auto* number = type.As<types::PrimitiveType>())
    return ExtentOf(number->dtype, language);
  if (IsPointer(type) && language == kDLCUDA) return ExtentOf(DataTypeOf<uint64_t>(), language);
  if (IsPointer(type)) {
    return BadArgument(
        "OpenCL allows no pointer in a struct; for an array there, write a tuple "
        "such as (f32, f32, f32)");
  }
  const auto* tuple = type.As<types::TupleType>();
  if (tuple == nullptr || tuple->fields.empty()) {
    return BadArgument("a kernel cannot take ", types::Print(type),
                       "; it takes tensors, numbers, vectors, enumerations and structs");
  }
  Extent whole;
  for (const Type& field : tuple->fields) {
    FARCALL_ASSIGN_OR_RETURN(const Extent part, ExtentOf(field, language));
    whole.offsets.push_back(RoundUp(whole.size, part.alignment));
    whole.size = whole.offsets.back() + part.size;
    whole.alignment = std::max(whole.alignment, part.alignment);
  }
  whole.size = RoundUp(whole.size, whole.alignment);
  return whole;
}

// Undefined for a null pointer.
absl::StatusOr<Tensor> TensorAt(ArgValue value, DLDevice place) {
  if (value.is_null()) return Tensor();
  if (!value.IsObjectRef<Tensor>())
    return BadArgument("must be a tensor or null, but is ", value.TypeName());
  auto tensor = value.As<Tensor>();
  if (tensor.is_on(place)) return tensor;
  return BadArgument("is on ", ToString(tensor.device()), ", but the kernel runs on ",
                     ToString(place), "; make it there (--device, or device= in Python)");
}

absl::Status StoreValue(const Type& type, ArgValue value, DLDevice place, char* out);

// A field that the map leaves out is zero, as in C.
absl::Status StoreFields(const types::TupleType& type, ArgValue value, DLDevice place, char* out) {
  FARCALL_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(type, place.device_type));
  const bool is_struct = !type.names.empty();
  const size_t count = is_struct ? value.As<Map>().size() : type.fields.size();
  for (size_t i = 0; i < count; ++i) {
    const std::string key = is_struct ? std::string(value.As<Map>().key(i)) : Cat(i);
    const size_t field = is_struct ? std::ranges::find(type.names, key) - type.names.begin() : i;
    if (field == type.fields.size()) {
      return BadArgument("has the key '", key, "', but its fields are ",
                         absl::StrJoin(type.names, ", "));
    }
    const RetValue item = is_struct ? value.As<Map>().value(i) : value.As<List>()[i];
    const absl::Status stored =
        StoreValue(type.fields[field], item, place, out + extent.offsets[field]);
    if (!stored.ok()) return BadArgument(".", key, " ", stored.message());
  }
  return absl::OkStatus();
}

absl::Status StoreValue(const Type& type, ArgValue value, DLDevice place, char* out) {
  if (const auto* tuple = type.As<types::TupleType>())
    return StoreFields(*tuple, value, place, out);
  if (IsPointer(type)) {
    FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, TensorAt(value, place));
    const void* address = tensor.defined() ? tensor.data() : nullptr;
    std::memcpy(out, &address, sizeof(address));
    return absl::OkStatus();
  }
  const auto* number = type.As<types::PrimitiveType>();
  const DLDataType dtype = number != nullptr ? number->dtype : DataTypeOf<int32_t>();
  const v1::CType lane = types::NumberType(dtype);
  return Catch([&] {
    if (types::IsScalar(dtype)) {
      return StoreNumber(lane, types::Coerce(type, value, {}).value_or(RetValue(value)), out);
    }
    for (size_t i = 0; i < dtype.lanes; ++i) {
      StoreNumber(lane, value.As<List>()[i], out + i * lane.size());
    }
  });
}

absl::Status AddLocal(const Type& type, const types::Bindings& bindings, DLDeviceType language,
                      KernelCall& call) {
  const absl::StatusOr<types::TensorLayout> layout =
      types::LayoutOf(*type.As<types::TensorType>(), bindings);
  if (!layout.ok()) return BadArgument("has no size: ", layout.status().message());
  const Extent element = ExtentOf(layout->dtype, language);
  const uint64_t count = internal::CheckedByteSize(layout->shape, DataTypeOf<uint8_t>());
  if (count > kMostLocalBytes / element.size) return BadArgument("is larger than any local memory");
  if (language == kDLOpenCL) {
    call.arguments.push_back({.kind = Kind::kLocal, .local_bytes = count * element.size});
  } else {
    call.shared_bytes = RoundUp(call.shared_bytes, element.alignment) + count * element.size;
  }
  return absl::OkStatus();
}

absl::Status AddArgument(const types::Parameter& parameter, const types::Bindings& bindings,
                         ArgValue value, DLDevice place, KernelCall& call) {
  FARCALL_ASSIGN_OR_RETURN(const Passing passing, PassingOf(parameter, place.device_type));
  if (passing.kind == Kind::kLocal) {
    return AddLocal(parameter.type, bindings, place.device_type, call);
  }
  KernelCall::Argument& argument = call.arguments.emplace_back(KernelCall::Argument{passing.kind});
  if (passing.kind == Kind::kPointer) {
    FARCALL_ASSIGN_OR_RETURN(argument.tensor, TensorAt(value, place));
    return absl::OkStatus();
  }
  argument.bytes.resize(passing.size);
  return StoreValue(parameter.type, value, place, argument.bytes.data());
}

}  // namespace

absl::StatusOr<Passing> PassingOf(const types::Parameter& parameter, DLDeviceType language) {
  const Type& type = parameter.type;
  if (parameter.is_local) return Passing{Kind::kLocal, sizeof(uint64_t)};
  if (IsPointer(type)) return Passing{Kind::kPointer, sizeof(uint64_t)};
  if (type.As<types::ReferenceType>()) {
    return BadArgument("a kernel writes only to tensors; one number is written f32[]");
  }
  FARCALL_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(type, language));
  if (extent.size <= kMostValueBytes) return Passing{Kind::kValue, extent.size};
  return BadArgument("it takes ", extent.size, " bytes, which is more than a kernel can be passed");
}

absl::Status AddArguments(const types::Signature& signature, const types::Bindings& bindings,
                          std::span<const FarcallValue> values, DLDevice place, KernelCall& call) {
  for (size_t i = 0; i < values.size(); ++i) {
    const absl::Status added =
        AddArgument(signature.function().parameters[i], bindings, ArgValue(values[i]), place, call);
    if (!added.ok()) return BadArgument(signature.Describe(i), " ", added.message());
  }
  return absl::OkStatus();
}

}  // namespace farcall::server::kernels
