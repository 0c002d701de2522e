#include "server/call/c_interface.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "common/types/c_type.h"
#include "common/value/elements.h"

namespace farcall::server {
namespace {

using v1::CType;

enum class Convention { kX86, kAarch64, kArm, kRiscV };

#if defined(__x86_64__)
constexpr Convention kConvention = Convention::kX86;
#elif defined(__aarch64__)
constexpr Convention kConvention = Convention::kAarch64;
#elif defined(__arm__)
constexpr Convention kConvention = Convention::kArm;
#else
constexpr Convention kConvention = Convention::kRiscV;
#endif
constexpr bool kIsX86 = kConvention == Convention::kX86;

constexpr uint64_t kWordBytes = sizeof(uint64_t);
// A larger struct goes through memory, unless it has only floats of one type.
constexpr uint64_t kMostBytesInRegisters = 16;
constexpr uint64_t kMostBytesByValue = 64 << 10;
constexpr int kX86IntegerRegisters = 6;
constexpr int kX86RealRegisters = 8;

static_assert(sizeof(ffi_arg) <= kWordBytes);

uint64_t WordsOf(uint64_t bytes) { return (bytes + kWordBytes - 1) / kWordBytes; }

absl::Status CannotPass(const CType& type) {
  return Failure(ErrorKind::kUnsupported, "Farcall cannot pass ", type.spelling(),
                 " by value; call it through a function that takes a pointer, or the parts");
}

// One of the numbers and pointers that a struct comes down to.
struct Leaf {
  uint64_t offset;
  uint64_t size;
  bool is_real;
  const CType* type;
  bool is_bit_field = false;  // It has a leaf for its first byte, and one for its last.
};

// False if a part is of a type that is not known.
bool AddLeaves(const CType& type, uint64_t offset, std::vector<Leaf>& leaves) {
  if (type.kind() == CType::POINTER) leaves.push_back({offset, sizeof(void*), false, &type});
  if (type.kind() == CType::NUMBER) {
    const DLDataType scalar = ScalarType(types::DataTypeOfNumber(type));
    for (uint64_t at = 0; at < type.size(); at += scalar.bits / 8) {
      leaves.push_back({offset + at, scalar.bits / 8U, IsFloat(scalar), &type});
    }
  }
  if (type.kind() == CType::ARRAY) {
    // One that has a size but no count is a SIMD vector, which has registers of its own.
    if (type.count() == 0) return type.size() == 0;
    for (uint64_t i = 0; i < type.count(); ++i) {
      if (!AddLeaves(type.target(), offset + i * type.target().size(), leaves)) return false;
    }
  }
  for (const CType::Member& member : type.members()) {
    const uint64_t at = offset + member.offset();
    if (member.bit_size() != 0) {
      leaves.push_back({at, 1, false, &member.type(), true});
      leaves.push_back(
          {at + (member.bit_offset() + member.bit_size() - 1) / 8, 1, false, &member.type(), true});
    } else if (!AddLeaves(member.type(), at, leaves)) {
      return false;
    }
  }
  return type.kind() != CType::OPAQUE;
}

ffi_type* NumberTypeOf(DLDataType dtype) {
  if (dtype.code == kDLComplex) {
#ifdef FFI_TARGET_HAS_COMPLEX_TYPE
    if (dtype.bits >= 64)
      return dtype.bits == 64 ? &ffi_type_complex_float : &ffi_type_complex_double;
#endif
    return nullptr;
  }
  if (kConvention == Convention::kRiscV && IsFloat(dtype) && dtype.bits < 32) return nullptr;
  // A half travels in the low bits of the register or stack slot that a float would have.
  if (IsFloat(dtype)) return dtype.bits == 64 ? &ffi_type_double : &ffi_type_float;
  const bool is_signed = dtype.code == kDLInt;
  if (dtype.bits == 8) return is_signed ? &ffi_type_sint8 : &ffi_type_uint8;
  if (dtype.bits == 16) return is_signed ? &ffi_type_sint16 : &ffi_type_uint16;
  if (dtype.bits == 32) return is_signed ? &ffi_type_sint32 : &ffi_type_uint32;
  return dtype.bits == 64 ? &ffi_type_uint64 : nullptr;
}

bool IsRealType(const ffi_type* type) {
  return type == &ffi_type_float || type == &ffi_type_double;
}

// RISC-V passes a struct of two numbers as it would pass each, if one of them is a real. The result
// is empty if it passes this one as integers, and null if that cannot be told from the type, as
// with a bit-field. A union and a pointer do not count as numbers.
std::optional<std::vector<ffi_type*>> FieldsOnRiscV(const CType& type,
                                                    std::span<const Leaf> leaves) {
  std::vector<ffi_type*> fields;
  if (type.size() > kMostBytesInRegisters || std::ranges::none_of(leaves, &Leaf::is_real))
    return fields;
  if (std::ranges::any_of(leaves, &Leaf::is_bit_field)) return std::nullopt;
  if (leaves.size() > 2 || (leaves.size() == 2 && leaves[0].offset == leaves[1].offset))
    return fields;
  for (const Leaf& leaf : leaves) {
    if (leaf.type->kind() == CType::POINTER) return std::vector<ffi_type*>();
    fields.push_back(NumberTypeOf(ScalarType(types::DataTypeOfNumber(*leaf.type))));
    if (fields.back() == nullptr) return std::nullopt;
  }
  return fields;
}

// Integers that take the same registers and stack as the struct. On 32-bit Arm, that depends on its
// alignment.
std::vector<ffi_type*> IntegersFor(const CType& type, std::span<const Leaf> leaves) {
  const auto is_wide = [](const Leaf& leaf) {
    return (leaf.is_bit_field ? leaf.type->size() : leaf.size) == kWordBytes;
  };
  if (kConvention == Convention::kArm && type.alignment() < kWordBytes &&
      std::ranges::none_of(leaves, is_wide)) {
    return std::vector(static_cast<size_t>(type.size() + 3) / 4, &ffi_type_uint32);
  }
  return std::vector(static_cast<size_t>(WordsOf(type.size())), &ffi_type_uint64);
}

}  // namespace

absl::StatusOr<std::unique_ptr<const CInterface>> CInterface::Create(
    const v1::Prototype& prototype) {
  auto made = std::make_unique<CInterface>();
  const CType& returned = prototype.result();
  FARCALL_ASSIGN_OR_RETURN(
      ffi_type * result, returned.kind() == CType::VOID ? &ffi_type_void : made->TypeOf(returned));
  made->result_words_ = std::max<size_t>(WordsOf(returned.size()), 2);
  made->integer_registers_ = returned.size() > kMostBytesInRegisters ? 1 : 0;
  size_t fixed = 0;
  for (const v1::Prototype::Parameter& parameter : prototype.parameters()) {
    FARCALL_ASSIGN_OR_RETURN(ffi_type * type, made->TypeOf(parameter.type()));
    made->Add(type, made->first_words_.emplace_back(made->argument_words_));
    made->argument_words_ += WordsOf(parameter.type().size());
    if (made->first_words_.size() <= prototype.fixed_parameters()) fixed = made->types_.size();
  }
  made->is_variadic_ = prototype.has_fixed_parameters();
  std::vector<ffi_type*>& types = made->types_;
  const ffi_status status =
      prototype.has_fixed_parameters()
          ? ffi_prep_cif_var(&made->cif_, FFI_DEFAULT_ABI, fixed, types.size(), result,
                             types.data())
          : ffi_prep_cif(&made->cif_, FFI_DEFAULT_ABI, types.size(), result, types.data());
  if (status == FFI_OK) return made;
  return Failure(ErrorKind::kUnsupported, "libffi cannot make a call with these types");
}

absl::StatusOr<ffi_type*> CInterface::TypeOf(const CType& type) {
  if (type.kind() == CType::POINTER) return &ffi_type_pointer;
  const bool is_pair = kConvention == Convention::kRiscV && type.dtype().code() == kDLComplex;
  if (type.kind() == CType::STRUCT || is_pair) return StructOf(type);
  ffi_type* number =
      type.kind() == CType::NUMBER ? NumberTypeOf(types::DataTypeOfNumber(type)) : nullptr;
  if (number == nullptr) return CannotPass(type);
  has_only_words_ &= number->type != FFI_TYPE_COMPLEX;
  return number;
}

// libffi has no unions, bit-fields or arrays, so it is told of a plain struct that travels in the
// same way. One that has only floats of one type goes in floating-point registers. Any other goes
// word by word: as integers, but on x86-64 as a real where the word has only floats.
absl::StatusOr<ffi_type*> CInterface::StructOf(const CType& type) {
  std::vector<Leaf> leaves;
  if (type.size() > kMostBytesByValue || type.alignment() > kWordBytes ||
      !AddLeaves(type, 0, leaves) || leaves.empty())
    return CannotPass(type);
  const auto is_packed = [](const Leaf& leaf) { return leaf.offset % leaf.size != 0; };
  const auto is_like_first = [&](const Leaf& leaf) {
    return leaf.is_real && leaf.size == leaves[0].size;
  };
  const bool is_homogeneous = std::ranges::all_of(leaves, is_like_first);
  if ((type.size() <= kMostBytesInRegisters && std::ranges::any_of(leaves, is_packed)) ||
      (is_homogeneous && leaves[0].size < sizeof(float))) {
    return CannotPass(type);
  }
  Aggregate& made = aggregates_.emplace_back();
  if (kConvention == Convention::kRiscV) {
    const std::optional<std::vector<ffi_type*>> fields = FieldsOnRiscV(type, leaves);
    if (!fields) return CannotPass(type);
    made.elements = fields->empty() ? IntegersFor(type, leaves) : *fields;
  } else if (is_homogeneous) {
    made.elements.assign(type.size() / leaves[0].size,
                         leaves[0].size == kWordBytes ? &ffi_type_double : &ffi_type_float);
  } else if (!kIsX86) {
    made.elements = IntegersFor(type, leaves);
  } else {
    made.elements.assign(WordsOf(type.size()), &ffi_type_double);
    for (const Leaf& leaf : leaves) {
      if (!leaf.is_real) made.elements.at(leaf.offset / kWordBytes) = &ffi_type_uint64;
    }
  }
  made.elements.push_back(nullptr);
  made.type.elements = made.elements.data();
  has_only_words_ = false;
  ffi_get_struct_offsets(FFI_DEFAULT_ABI, &made.type, nullptr);  // It fills in the size.
  return &made.type;
}

// On x86-64, libffi 3.4 copies all of a struct to where its first word goes. If that is the last
// integer register, the second word lands on the first real argument. Two separate arguments take
// the same registers as such a struct does.
void CInterface::Add(ffi_type* type, size_t word) {
  const int words = static_cast<int>(WordsOf(type->size));
  int integers = IsRealType(type) || type->type == FFI_TYPE_COMPLEX ? 0 : 1;
  if (type->type == FFI_TYPE_STRUCT) {
    integers = 0;
    for (ffi_type** element = type->elements; *element != nullptr; ++element)
      integers += IsRealType(*element) ? 0 : 1;
  }
  const bool in_registers = type->size <= kMostBytesInRegisters &&
                            integer_registers_ + integers <= kX86IntegerRegisters &&
                            real_registers_ + words - integers <= kX86RealRegisters;
  if (in_registers) {
    integer_registers_ += integers;
    real_registers_ += words - integers;
  }
  if (kIsX86 && in_registers && words == 2 && integers == 1) {
    types_.insert(types_.end(), {type->elements[0], type->elements[1]});
    words_.insert(words_.end(), {word, word + 1});
  } else {
    types_.push_back(type);
    words_.push_back(word);
  }
}

// Each machine hands out integer and floating-point registers independently, and gives each further
// integer its place on the stack.
bool CInterface::Spread(std::span<const uint64_t> arguments, std::span<intptr_t> integers,
                        std::span<double> reals) const {
  constexpr bool kIsArm = kConvention == Convention::kArm;
  constexpr bool kIsRiscV = kConvention == Convention::kRiscV;
  // These two pass a variadic function's reals as integers.
  if (!has_only_words_ || (is_variadic_ && (kIsArm || kIsRiscV))) return false;
  size_t integer_bytes = 0;
  size_t real_bytes = 0;
  std::optional<size_t> spare_half;  // 32-bit Arm puts two floats in the register of a double.
  const auto put = [](auto registers, size_t offset, uint64_t word, size_t size) {
    if (offset + size > registers.size_bytes()) return false;
    std::memcpy(reinterpret_cast<char*>(registers.data()) + offset, &word, size);
    return true;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ffi_type* type = types_[i];
    uint64_t word = arguments[i];
    const bool is_float = type == &ffi_type_float;
    if (kIsRiscV && is_float) word |= ~uint64_t{UINT32_MAX};
    if (kIsRiscV && type == &ffi_type_uint32) word = static_cast<int32_t>(word);
    bool fits = false;
    if (!IsRealType(type)) {
      const size_t size = std::max(type->size, sizeof(intptr_t));
      const size_t offset = (integer_bytes + size - 1) / size * size;
      integer_bytes = offset + size;
      fits = put(integers, offset, word, size);
    } else if (kIsArm && is_float && spare_half) {
      fits = put(reals, *spare_half, word, sizeof(float));
      spare_half.reset();
    } else {
      if (is_float) spare_half = real_bytes + sizeof(float);
      fits = put(reals, std::exchange(real_bytes, real_bytes + kWordBytes), word, kWordBytes);
    }
    if (!fits) return false;
  }
  return true;
}

void CInterface::Call(void* function, std::span<uint64_t> arguments,
                      std::span<uint64_t> result) const {
  // libffi changes this array too.
  absl::InlinedVector<void*, 16> addresses;
  for (const size_t word : words_) addresses.push_back(&arguments[word]);
  ffi_call(&cif_, FFI_FN(function), result.data(), addresses.data());
}

}  // namespace farcall::server
