// Packed functions: any number of values in, one value out, called alike wherever they live.
#ifndef FARCALL_FUNCTION_H_
#define FARCALL_FUNCTION_H_

#include <array>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "farcall/value.h"

namespace farcall {

// The arguments of one call. It borrows them.
class PackedArgs {
 public:
  PackedArgs(FarcallValue* values, size_t size) : values_(values), size_(size) {}

  size_t size() const { return size_; }
  FarcallValue* data() const { return values_; }
  ArgValue operator[](size_t index) const { return ArgValue(At(index)); }

  // Takes the caller's reference if it passed the argument by move, and else makes a copy.
  RetValue Take(size_t index) const {
    if ((At(index).flags & kFarcallMoved) == 0) return RetValue((*this)[index]);
    return RetValue::MoveFromCHost(std::exchange(values_[index], FarcallNull()));
  }

  // Reads an argument as T, with an error that names `function` and the index. An object that was
  // passed by move is taken, so that it can be unique().
  template <internal::Readable T>
  T Get(size_t index, std::string_view function = "") const {
    const ArgValue argument = (*this)[index];
    std::optional<T> read = internal::Convert<T>::Read(argument);
    if (!read) {
      throw Error(ErrorKind::kBadArgument, Prefix(function) + "argument " + std::to_string(index) +
                                               " " + argument.Mismatch<T>());
    }
    if constexpr (AnyObjectRef<T> || std::is_same_v<T, RetValue>) {
      if ((values_[index].flags & kFarcallMoved) != 0) FarcallRelease(&values_[index]);
    }
    return *std::move(read);
  }

 private:
  friend class PackedFunc;

  static std::string Prefix(std::string_view function) {
    return function.empty() ? "" : std::string(function) + ": ";
  }

  const FarcallValue& At(size_t index) const {
    if (index < size_) return values_[index];
    throw Error(ErrorKind::kBadArgument, "argument " + std::to_string(index) +
                                             " is missing; the call has " + std::to_string(size_));
  }

  FarcallValue* values_;
  size_t size_;
};

namespace internal {

// Runs `body` on the far side of the C boundary, and reports as FarcallCall does.
template <typename Body>
int Guard(FarcallValue* result, Body&& body) noexcept {
  try {
    *result = Detach(body());
    return kFarcallOk;
  } catch (const Error& error) {
    FarcallRaise(result, error.what());
    return static_cast<int>(error.kind());
  } catch (const std::exception& error) {
    return FarcallRaise(result, error.what());
  } catch (...) {
    return FarcallRaise(result, "the function threw something that is not a std::exception");
  }
}

// The near side: turns what a FarcallCall reported into a value or an exception.
inline RetValue Unguard(int code, const FarcallValue& result) {
  RetValue value = RetValue::MoveFromCHost(result);
  if (code == kFarcallOk) return value;
  const bool known = code > kFarcallOk && code <= kFarcallInternal;
  const auto message = ReadBytes(value);
  throw Error(known ? static_cast<ErrorKind>(code) : ErrorKind::kRaised,
              message ? std::string(*message) : "failed with code " + std::to_string(code));
}

// One packed argument. It borrows from an lvalue that is a value already, and owns anything else.
struct Slot {
  template <typename T>
  explicit Slot(T&& argument) {  // NOLINT(bugprone-forwarding-reference-overload): never copied.
    using Plain = std::remove_cvref_t<T>;
    constexpr bool kIsValue = AnyObjectRef<Plain> || std::derived_from<Plain, ArgValue>;
    if constexpr (kIsValue && (std::is_lvalue_reference_v<T> || std::is_same_v<Plain, ArgValue>)) {
      raw = static_cast<const ArgValue&>(argument).raw();
    } else {
      raw = Detach(RetValue(std::forward<T>(argument)));
      raw.flags = kFarcallMoved;
    }
  }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() {
    if ((raw.flags & kFarcallMoved) != 0) FarcallRelease(&raw);
  }

  FarcallValue raw;
};

// Calls `use` with the arguments packed.
template <typename Use, typename... Args>
auto WithPacked(Use&& use, Args&&... args) {
  std::array<Slot, sizeof...(Args)> slots{Slot(std::forward<Args>(args))...};
  return use(PackedArgs(reinterpret_cast<FarcallValue*>(slots.data()), sizeof...(Args)));
}

template <typename Body>
RetValue ReturnOrNull(Body&& body) {
  if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
    body();
    return {};
  } else {
    return body();
  }
}

// "(i64, tensor) -> f64"
template <typename R, typename... Params>
std::string DeriveSignature() {
  std::string text;
  ((text += (text.empty() ? "" : ", ") + Convert<std::decay_t<Params>>::Name()), ...);
  text = "(" + text + ")";
  if constexpr (Readable<std::decay_t<R>>) {
    text += " -> " + Convert<std::decay_t<R>>::Name();
  } else if constexpr (!std::is_void_v<R>) {
    text += " -> any";
  }
  return text;
}

}  // namespace internal

// A function, here or on a device. Failure is thrown as an Error.
class PackedFunc : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  // Wraps a callable that takes PackedArgs, and returns nothing or anything that a RetValue holds.
  template <std::invocable<PackedArgs> Body>
  static PackedFunc FromPacked(Body body, std::string signature = "") {
    using Box = internal::Box<FarcallFunction, std::pair<Body, std::string>>;
    auto* box = new Box("farcall.Function", std::move(body), std::move(signature));
    box->signature = box->state.second.empty() ? nullptr : box->state.second.c_str();
    box->call = [](void* self, FarcallValue* args, size_t count, FarcallValue* result) {
      return internal::Guard(result, [&] {
        return internal::ReturnOrNull(
            [&] { return Box::From(self)->state.first(PackedArgs(args, count)); });
      });
    };
    return PackedFunc(kFarcallFunction, box);
  }

  // Wraps a lambda or function with typed parameters. `name` appears in errors. Without a written
  // signature, one is derived from the types.
  template <typename Body>
  static PackedFunc FromTyped(Body body, std::string name = "", std::string signature = "") {
    using Deduced = decltype(std::function(body));
    return Unpack(std::move(body), std::move(name), std::move(signature),
                  std::type_identity<Deduced>());
  }

  // Waits for the result. Pass std::move(x) to give the callee your reference.
  template <typename... Args>
  RetValue operator()(Args&&... args) const {
    return internal::WithPacked([this](PackedArgs packed) { return CallPacked(packed); },
                                std::forward<Args>(args)...);
  }

  RetValue CallPacked(PackedArgs args) const {
    FarcallFunction& function = abi<FarcallFunction>();
    FarcallValue result = FarcallNull();
    const int code = function.call(&function, args.data(), args.size(), &result);
    return internal::Unguard(code, result);
  }

  static std::string TypeName() { return "fn"; }
  static bool Holds(const FarcallValue& value) { return value.type_code == kFarcallFunction; }

 private:
  // Braces evaluate left to right, so the first bad argument is the one reported.
  template <typename... Params, size_t... kIndex>
  static std::tuple<Params...> Read([[maybe_unused]] PackedArgs args,
                                    [[maybe_unused]] std::string_view name,
                                    std::index_sequence<kIndex...>) {
    return std::tuple<Params...>{args.Get<Params>(kIndex, name)...};
  }

  template <typename Body, typename R, typename... Params>
  static PackedFunc Unpack(Body body, std::string name, std::string signature,
                           std::type_identity<std::function<R(Params...)>>) {
    auto unpack = [body = std::move(body), name = std::move(name)](PackedArgs args) mutable {
      if (args.size() != sizeof...(Params)) {
        throw Error(ErrorKind::kBadArgument,
                    PackedArgs::Prefix(name) + "takes " + std::to_string(sizeof...(Params)) +
                        (sizeof...(Params) == 1 ? " argument " : " arguments ") +
                        internal::DeriveSignature<void, Params...>() + ", but was given " +
                        std::to_string(args.size()));
      }
      return std::apply(
          body, Read<std::decay_t<Params>...>(args, name, std::index_sequence_for<Params...>()));
    };
    if (signature.empty()) signature = internal::DeriveSignature<R, Params...>();
    return FromPacked(std::move(unpack), std::move(signature));
  }
};

// A PackedFunc that C++ calls with fixed types: TypedFunc<int64_t(int64_t, int64_t)>.
template <typename Signature>
class TypedFunc;

template <typename R, typename... Params>
class TypedFunc<R(Params...)> : public PackedFunc {
  static_assert(
      !std::is_same_v<R, std::string_view> && !std::is_same_v<R, ArgValue> &&
          !std::is_same_v<R, Bytes> && !std::is_same_v<R, DLTensor*> &&
          !std::is_same_v<R, const DLTensor*>,
      "the result would outlive what it borrows; ask for std::string, RetValue or Tensor");

 public:
  using PackedFunc::PackedFunc;
  TypedFunc(PackedFunc function) : PackedFunc(std::move(function)) {}

  R operator()(Params... params) const {
    const RetValue result = PackedFunc::operator()(std::forward<Params>(params)...);
    if constexpr (!std::is_void_v<R>) return result.As<R>();
  }
};

}  // namespace farcall

#endif  // FARCALL_FUNCTION_H_
