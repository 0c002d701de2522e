// ArgValue, which borrows, and RetValue, which owns. They follow TVM's TVMArgValue and TVMRetValue;
// docs/values.md has the rules of conversion and ownership.
#ifndef FARCALL_VALUE_H_
#define FARCALL_VALUE_H_

#include <concepts>
#include <cstdint>
#include <limits>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "farcall/abi.h"
#include "farcall/dtype.h"
#include "farcall/error.h"
#include "farcall/object.h"

namespace farcall {

class ArgValue;
class RetValue;

// Bytes that are not text. Like std::string_view, it borrows them.
struct Bytes {
  std::string_view data;
};

struct Complex {
  double real = 0;
  double imaginary = 0;
};

namespace internal {

// How T is named in a signature (Name), read from a value (Read) and made into one (Write).
template <typename T>
struct Convert;

template <typename T>
concept Readable = requires { Convert<T>::Name(); };

template <typename T>
concept AnyValue = std::is_same_v<T, ArgValue> || std::is_same_v<T, RetValue>;

template <typename T>
concept Writable = !AnyValue<std::decay_t<T>> &&
                   requires(T value) { Convert<std::decay_t<T>>::Write(std::forward<T>(value)); };

// The types that a value turns into unasked. The rest would make overloads ambiguous.
template <typename T>
concept Implicit = !AnyValue<T> && Readable<T> && !requires { Convert<T>::kExplicit; };

inline std::string DescribeTensor(const DLTensor& tensor) {
  std::string text = ShortName(tensor.dtype) + "[";
  for (int i = 0; i < tensor.ndim; ++i) text += (i ? "," : "") + std::to_string(tensor.shape[i]);
  return text + "]";
}

}  // namespace internal

// A 16-byte view of a value that something else keeps alive.
class ArgValue {
 public:
  ArgValue() = default;
  explicit ArgValue(const FarcallValue& raw) : raw_{raw.type_code, 0, raw.value} {}
  ArgValue(const ObjectRef& object) : raw_(object.raw_) {}

  FarcallTypeCode type_code() const { return static_cast<FarcallTypeCode>(raw_.type_code); }
  const FarcallPayload& value() const { return raw_.value; }
  const FarcallValue& raw() const { return raw_; }
  bool is_null() const { return raw_.type_code == kFarcallNull; }

  // The pointer that the value holds, unchecked.
  template <typename T>
  T* ptr() const {
    return static_cast<T*>(raw_.value.v_handle);
  }

  // Reads the value as T, or throws kBadArgument. A std::string_view, Bytes or DLTensor* borrows.
  template <internal::Readable T>
  T As() const {
    std::optional<T> read = internal::Convert<T>::Read(*this);
    if (!read) throw Error(ErrorKind::kBadArgument, "the value " + Mismatch<T>());
    return *std::move(read);
  }

  template <internal::Implicit T>
  operator T() const {
    return As<T>();
  }

  // These take their exact kind only.
  std::optional<bool> TryAsBool() const { return If<bool>(kFarcallBool, &FarcallPayload::v_int64); }
  std::optional<int64_t> TryAsInt() const {
    return If<int64_t>(kFarcallInt, &FarcallPayload::v_int64);
  }
  std::optional<double> TryAsFloat() const {
    return If<double>(kFarcallFloat, &FarcallPayload::v_float64);
  }

  template <AnyObjectRef T>
  bool IsObjectRef() const {
    return T::Holds(raw_);
  }

  // Null gives an empty reference.
  template <AnyObjectRef T>
  T AsObjectRef() const {
    return As<T>();
  }

  // The value's type as messages give it: "f64", "str", "f32[2,3]".
  std::string TypeName() const {
    switch (type_code()) {
      case kFarcallNull:
        return "null";
      case kFarcallBool:
        return "bool";
      case kFarcallInt:
        return "i64";
      case kFarcallLargeInt:
        return "u64";
      case kFarcallFloat:
        return "f64";
      case kFarcallComplex:
        return "c128";
      case kFarcallPointer:
        return "ptr";
      case kFarcallDataType:
        return "dtype";
      case kFarcallDevice:
        return "device";
      case kFarcallString:
        return "str";
      case kFarcallBytes:
        return "bytes";
      case kFarcallTensor:
        return internal::DescribeTensor(ptr<FarcallTensor>()->tensor);
      case kFarcallList:
        return "a list";
      case kFarcallMap:
        return "a map";
      case kFarcallFunction:
        return "fn";
      case kFarcallModule:
        return "module";
      case kFarcallObject:
        return raw_.value.v_object->type_key;
    }
    return "type code " + std::to_string(raw_.type_code);
  }

 protected:
  FarcallValue raw_ = FarcallNull();

 private:
  friend class PackedArgs;

  template <typename T, typename Member>
  std::optional<T> If(FarcallTypeCode code, Member member) const {
    if (raw_.type_code != code) return std::nullopt;
    return static_cast<T>(raw_.value.*member);
  }

  // "must be i32, but is str"
  template <typename T>
  std::string Mismatch() const {
    std::string wanted = internal::Convert<T>::Name();
    if constexpr (requires { T::kTypeKey; }) wanted = T::kTypeKey;
    std::string found = TypeName();
    if (std::is_integral_v<T> && raw_.type_code == kFarcallInt) {
      found = std::to_string(raw_.value.v_int64) + ", which is out of range";
    } else if (std::is_same_v<T, DLDataType> && raw_.type_code == kFarcallString) {
      found = "'" + std::string(ptr<FarcallBytes>()->data) + "', which names none";
    } else if (std::is_pointer_v<T> && raw_.type_code > kFarcallBytes &&
               (raw_.value.v_object->flags & kFarcallRemote) != 0) {
      found += " on the device, which has no address here";
    }
    return "must be " + wanted + ", but is " + found;
  }
};

// An owned value. A copy duplicates a string and shares an object; a move leaves null behind.
class RetValue : public ArgValue {
 public:
  RetValue() = default;
  RetValue(const RetValue& other) : RetValue(static_cast<const ArgValue&>(other)) {}
  RetValue(RetValue&& other) noexcept { other.MoveToCHost(&raw_); }
  RetValue& operator=(RetValue other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~RetValue() { FarcallRelease(&raw_); }

  RetValue(const ArgValue& view) {
    if (view.type_code() == kFarcallString || view.type_code() == kFarcallBytes) {
      const auto* bytes = view.ptr<FarcallBytes>();
      raw_ = FarcallString(bytes->data, bytes->size);
      if (is_null()) throw std::bad_alloc();
      raw_.type_code = view.type_code();
    } else {
      raw_ = FarcallRetain(view.raw());
    }
  }

  template <typename T>
    requires AnyObjectRef<std::remove_cvref_t<T>>
  RetValue(T&& object) {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained.
    raw_ = ObjectRef(std::forward<T>(object)).Detach();
  }

  template <internal::Writable T>
  RetValue(T&& from) {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained.
    raw_ = internal::Convert<std::decay_t<T>>::Write(std::forward<T>(from));
  }

  // Hands the value to a C caller, who must FarcallRelease it. This value becomes null.
  void MoveToCHost(FarcallValue* out) noexcept { *out = std::exchange(raw_, FarcallNull()); }

  // Takes over a value that a C caller owned.
  static RetValue MoveFromCHost(FarcallValue owned) noexcept {
    RetValue taken;
    taken.raw_ = {owned.type_code, 0, owned.value};
    return taken;
  }
};

static_assert(sizeof(RetValue) == sizeof(FarcallValue) && sizeof(FarcallValue) == 16);

namespace internal {

// This comes first because merely copying an ArgValue asks whether an ObjectRef is Readable, and
// the compiler keeps the answer.
template <AnyObjectRef T>
struct Convert<T> {
  static std::string Name() { return T::TypeName(); }
  static std::optional<T> Read(ArgValue from) {
    if (from.is_null()) return T();
    if (!T::Holds(from.raw())) return std::nullopt;
    return T(Adopt{}, FarcallRetain(from.raw()));
  }
};

inline FarcallValue Detach(RetValue value) {
  FarcallValue raw;
  value.MoveToCHost(&raw);
  return raw;
}

inline std::optional<std::string_view> ReadBytes(ArgValue from) {
  if (from.type_code() != kFarcallString && from.type_code() != kFarcallBytes) return std::nullopt;
  return std::string_view(from.ptr<FarcallBytes>()->data, from.ptr<FarcallBytes>()->size);
}

inline FarcallValue WriteBytes(FarcallTypeCode code, std::string_view bytes) {
  FarcallValue made = FarcallString(bytes.data(), bytes.size());
  if (made.type_code == kFarcallNull) throw std::bad_alloc();
  made.type_code = code;
  return made;
}

template <>
struct Convert<std::nullptr_t> {
  static FarcallValue Write(std::nullptr_t) { return FarcallNull(); }
};

template <>
struct Convert<bool> {
  static std::string Name() { return "bool"; }
  static std::optional<bool> Read(ArgValue from) {
    if (from.type_code() != kFarcallBool && from.type_code() != kFarcallInt) return std::nullopt;
    return from.value().v_int64 != 0;
  }
  static FarcallValue Write(bool from) { return {kFarcallBool, 0, {from ? 1 : 0}}; }
};

template <std::integral T>
  requires(!std::is_same_v<T, bool> && !std::is_same_v<T, char>)
struct Convert<T> {
  static std::string Name() { return ShortName(DataTypeOf<T>()); }
  static std::optional<T> Read(ArgValue from) {
    if (from.type_code() == kFarcallLargeInt && std::in_range<T>(UINT64_MAX)) {
      return static_cast<T>(from.value().v_int64);
    }
    if (from.type_code() != kFarcallBool && from.type_code() != kFarcallInt) return std::nullopt;
    if (!std::in_range<T>(from.value().v_int64)) return std::nullopt;
    return static_cast<T>(from.value().v_int64);
  }
  static FarcallValue Write(T from) {
    return {std::in_range<int64_t>(from) ? kFarcallInt : kFarcallLargeInt,
            0,
            {static_cast<int64_t>(from)}};
  }
};

template <typename T>
  requires(std::is_same_v<T, float> || std::is_same_v<T, double>)
struct Convert<T> {
  static std::string Name() { return ShortName(DataTypeOf<T>()); }
  static std::optional<T> Read(ArgValue from) {
    if (from.type_code() == kFarcallFloat) return static_cast<T>(from.value().v_float64);
    if (const auto whole = Convert<int64_t>::Read(from)) return static_cast<T>(*whole);
    if (const auto large = Convert<uint64_t>::Read(from)) return static_cast<T>(*large);
    return std::nullopt;
  }
  static FarcallValue Write(T from) { return FarcallFloat(from); }
};

template <>
struct Convert<Complex> {
  static constexpr bool kExplicit = true;
  static std::string Name() { return "c128"; }
  static std::optional<Complex> Read(ArgValue from) {
    if (const auto real = Convert<double>::Read(from)) return Complex{*real, 0};
    if (from.type_code() != kFarcallComplex) return std::nullopt;
    return Complex{from.ptr<FarcallComplex>()->real, from.ptr<FarcallComplex>()->imaginary};
  }
  static FarcallValue Write(Complex from) {
    auto* made = static_cast<FarcallComplex*>(malloc(sizeof(FarcallComplex)));
    if (made == nullptr) throw std::bad_alloc();
    *made = {{1, 0, "farcall.Complex", FarcallFree, nullptr}, from.real, from.imaginary};
    return {kFarcallComplex, 0, {.v_object = &made->header}};
  }
};

template <>
struct Convert<std::string_view> {
  static constexpr bool kExplicit = true;
  static std::string Name() { return "str"; }
  static std::optional<std::string_view> Read(ArgValue from) { return ReadBytes(from); }
  static FarcallValue Write(std::string_view from) { return WriteBytes(kFarcallString, from); }
};

template <>
struct Convert<std::string> {
  static std::string Name() { return "str"; }
  static std::optional<std::string> Read(ArgValue from) {
    if (from.type_code() == kFarcallDataType) return ToString(from.value().v_type);
    return std::optional<std::string>(ReadBytes(from));
  }
  static FarcallValue Write(std::string_view from) { return WriteBytes(kFarcallString, from); }
};

template <typename T>
  requires(std::is_same_v<T, const char*> || std::is_same_v<T, char*>)
struct Convert<T> {
  static FarcallValue Write(const char* from) {
    return from == nullptr ? FarcallNull() : WriteBytes(kFarcallString, from);
  }
};

template <>
struct Convert<Bytes> {
  static std::string Name() { return "bytes"; }
  static std::optional<Bytes> Read(ArgValue from) {
    if (const auto bytes = ReadBytes(from)) return Bytes{*bytes};
    return std::nullopt;
  }
  static FarcallValue Write(Bytes from) { return WriteBytes(kFarcallBytes, from.data); }
};

template <>
struct Convert<DLDataType> {
  static std::string Name() { return "dtype"; }
  static std::optional<DLDataType> Read(ArgValue from) {
    if (from.type_code() == kFarcallDataType) return from.value().v_type;
    if (from.type_code() == kFarcallString) return ParseDataType(*ReadBytes(from));
    return std::nullopt;
  }
  static FarcallValue Write(DLDataType from) { return {kFarcallDataType, 0, {.v_type = from}}; }
};

template <>
struct Convert<DLDevice> {
  static std::string Name() { return "device"; }
  static std::optional<DLDevice> Read(ArgValue from) {
    if (from.type_code() != kFarcallDevice) return std::nullopt;
    return from.value().v_device;
  }
  static FarcallValue Write(DLDevice from) { return {kFarcallDevice, 0, {.v_device = from}}; }
};

template <typename T>
  requires std::is_same_v<std::remove_const_t<T>, DLTensor>
struct Convert<T*> {
  static std::string Name() { return "tensor"; }
  static std::optional<T*> Read(ArgValue from) {
    if (from.is_null()) return nullptr;
    if (from.type_code() != kFarcallTensor) return std::nullopt;
    if ((from.value().v_object->flags & kFarcallRemote) != 0) return std::nullopt;
    return &from.ptr<FarcallTensor>()->tensor;
  }
};

// As in TVM, a tensor reads as the address of its DLTensor.
template <>
struct Convert<void*> {
  static std::string Name() { return "ptr"; }
  static std::optional<void*> Read(ArgValue from) {
    if (from.type_code() == kFarcallPointer) return from.value().v_handle;
    return Convert<DLTensor*>::Read(from);
  }
  static FarcallValue Write(void* from) {
    return {from == nullptr ? kFarcallNull : kFarcallPointer, 0, {.v_handle = from}};
  }
};

template <AnyValue T>
struct Convert<T> {
  static std::string Name() { return "any"; }
  static std::optional<T> Read(ArgValue from) { return std::optional<T>(std::in_place, from); }
};

template <Readable T>
struct Convert<std::optional<T>> {
  static constexpr bool kExplicit = true;
  static std::string Name() { return "Optional[" + Convert<T>::Name() + "]"; }
  static std::optional<std::optional<T>> Read(ArgValue from) {
    if (from.is_null()) return std::optional<std::optional<T>>(std::in_place);
    std::optional<T> read = Convert<T>::Read(from);
    if (!read) return std::nullopt;
    return std::optional<std::optional<T>>(std::in_place, std::move(read));
  }
  static FarcallValue Write(std::optional<T> from) {
    return from ? Detach(*std::move(from)) : FarcallNull();
  }
};

}  // namespace internal
}  // namespace farcall

#endif  // FARCALL_VALUE_H_
