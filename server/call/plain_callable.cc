// Callables over plain C functions. libffi knows each machine's calling convention.
#include <ffi.h>

#include <array>
#include <bit>
#include <tuple>
#include <utility>

#include "common/types/print.h"
#include "common/types/type_functor.h"
#include "server/call/callable.h"
#include "server/call/frame.h"

namespace farcall::server {
namespace {

// So a narrow integer is the first bytes of the same number as a wide one.
static_assert(std::endian::native == std::endian::little && sizeof(ffi_arg) == sizeof(int64_t));

// One argument or result, as C has it.
union Word {
  int64_t integer;
  float f32;
  double f64;
  const void* pointer;
};

// The C type that stands for a type, or null if none does.
class CTypes : public types::TypeFunctor<ffi_type*(const types::Type&)> {
  ffi_type* VisitPrimitive(const types::PrimitiveType& type) override {
    const std::pair<DLDataType, ffi_type*> known[] = {
        {DataTypeOf<bool>(), &ffi_type_uint8},      {DataTypeOf<int8_t>(), &ffi_type_sint8},
        {DataTypeOf<uint8_t>(), &ffi_type_uint8},   {DataTypeOf<int16_t>(), &ffi_type_sint16},
        {DataTypeOf<uint16_t>(), &ffi_type_uint16}, {DataTypeOf<int32_t>(), &ffi_type_sint32},
        {DataTypeOf<uint32_t>(), &ffi_type_uint32}, {DataTypeOf<int64_t>(), &ffi_type_sint64},
        {DataTypeOf<uint64_t>(), &ffi_type_uint64}, {DataTypeOf<float>(), &ffi_type_float},
        {DataTypeOf<double>(), &ffi_type_double}};
    for (const auto& [dtype, c_type] : known) {
      if (internal::Same(dtype, type.dtype)) return c_type;
    }
    return nullptr;
  }
  ffi_type* VisitTensor(const types::TensorType&) override { return &ffi_type_pointer; }
  ffi_type* VisitPointer(const types::PointerType&) override { return &ffi_type_pointer; }
  ffi_type* VisitReference(const types::ReferenceType&) override { return &ffi_type_pointer; }
  ffi_type* VisitEnum(const types::EnumType&) override { return &ffi_type_sint32; }

  ffi_type* VisitNamed(const types::NamedType& type) override {
    using Name = types::NamedType::Name;
    return type.name == Name::kString || type.name == Name::kBytes ? &ffi_type_pointer : nullptr;
  }

  ffi_type* VisitApplied(const types::AppliedType& type) override {
    const bool nullable = type.name == types::AppliedType::Name::kOptional &&
                          Visit(type.argument) == &ffi_type_pointer;
    return nullable ? &ffi_type_pointer : nullptr;
  }

  ffi_type* VisitDefault(std::string_view) override { return nullptr; }
};

bool IsString(const types::Type& type) {
  if (const auto* optional = type.As<types::AppliedType>()) return IsString(optional->argument);
  const auto* named = type.As<types::NamedType>();
  return named != nullptr && named->name == types::NamedType::Name::kString;
}

// The libffi description of a signature. It must not move, since `cif` points into it.
struct Interface {
  absl::Status Prepare(const types::Signature& signature) {
    const types::FunctionType& function = signature.function();
    if (!function.variables.empty()) {
      return BadArgument("a plain C function has no type variables; write the dtype in place of ",
                         types::Print(function.variables[0]));
    }
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      const types::Type& type = function.parameters[i].type;
      if (parameters.emplace_back(CTypes().Visit(type)) != nullptr) continue;
      return BadArgument(signature.Describe(i), " is ", types::Print(type), ", but a plain C ",
                         "function takes only numbers, enumerations, tensors, str, bytes and ptr");
    }
    ffi_type* result = function.result ? CTypes().Visit(function.result) : &ffi_type_void;
    if (result == nullptr || (result == &ffi_type_pointer && !IsString(function.result) &&
                              !function.result.As<types::PointerType>())) {
      return BadArgument("a plain C function cannot return ", types::Print(function.result),
                         "; it returns a number, an enumeration, str or ptr, and writes tensors ",
                         "through out parameters");
    }
    if (ffi_prep_cif(&cif, FFI_DEFAULT_ABI, parameters.size(), result, parameters.data()) !=
        FFI_OK) {
      return Failure(ErrorKind::kUnsupported, "libffi cannot make a call with this signature");
    }
    return absl::OkStatus();
  }

  std::vector<ffi_type*> parameters;
  ffi_cif cif;
};

// `value` has been checked and coerced, so its own kind says how to pass it.
Word WordOf(ArgValue value, const ffi_type* c_type) {
  if (c_type == &ffi_type_float) return {.integer = std::bit_cast<uint32_t>(value.As<float>())};
  if (c_type == &ffi_type_double) return {.f64 = value.As<double>()};
  if (c_type != &ffi_type_pointer) return {.integer = value.As<int64_t>()};
  if (value.IsObjectRef<Tensor>()) return {.pointer = value.As<Tensor>().data()};
  if (const auto bytes = internal::ReadBytes(value)) return {.pointer = bytes->data()};
  return {.pointer = value.As<void*>()};
}

// libffi has widened an integer result already.
RetValue ValueOf(Word word, const ffi_type* c_type, const types::Type& type) {
  if (c_type == &ffi_type_void) return {};
  if (c_type == &ffi_type_float) return word.f32;
  if (c_type == &ffi_type_double) return word.f64;
  if (c_type == &ffi_type_uint64) return static_cast<uint64_t>(word.integer);
  if (IsString(type)) return static_cast<const char*>(word.pointer);
  if (c_type == &ffi_type_pointer) return const_cast<void*>(word.pointer);
  const auto* primitive = type.As<types::PrimitiveType>();
  if (primitive != nullptr && primitive->dtype.code == internal::kBool) return word.integer != 0;
  return word.integer;
}

// ffi_call sorts the arguments into registers anew each time, which can take longer than a small
// kernel, so the runs of a timed loop go around it. Linux on x86-64 and on aarch64 hands out
// integer and floating-point registers independently, gives each further integer one word of the
// stack, and lets a function ignore extra arguments. So one C call fits every signature that has
// no more arguments of either class than this holds.
template <size_t kIntegers, size_t kReals>
class DirectCall {
 public:
  // False if the function has more arguments than this holds, or the machine needs libffi.
  bool Prepare(const ffi_cif& cif, std::span<const Word> words) {
    size_t integers = 0;
    size_t reals = 0;
    for (size_t i = 0; i < words.size(); ++i) {
      if (cif.arg_types[i] == &ffi_type_float || cif.arg_types[i] == &ffi_type_double) {
        if (reals == reals_.size()) return false;
        reals_[reals++] = std::bit_cast<double>(words[i]);
      } else {
        if (integers == integers_.size()) return false;
        integers_[integers++] = std::bit_cast<int64_t>(words[i]);
      }
    }
    return kHasThatConvention;
  }

  // Drops the results.
  void Run(void* address, uint64_t times) const {
    const auto function = reinterpret_cast<void (*)(int64_t, ...)>(address);
    const auto arguments = std::tuple_cat(integers_, reals_);
    for (; times != 0; --times) std::apply(function, arguments);
  }

  // See Invocation::LoopOver. It drops the results too.
  Invocation::Loop LoopOver(void* address, const std::vector<TensorCopies>& all) const {
    DirectCall first = *this;
    std::array<int64_t, kIntegers> strides = {};
    for (size_t i = 0; i < kIntegers; ++i) {
      for (const TensorCopies& copies : all) {
        if (integers_[i] != std::bit_cast<int64_t>(copies.original)) continue;
        first.integers_[i] = std::bit_cast<int64_t>(copies.first);
        strides[i] = static_cast<int64_t>(copies.stride);
      }
    }
    return [first, strides, address](uint64_t times) {
      for (DirectCall call = first; times != 0; --times) {
        call.Run(address, 1);
#pragma GCC unroll 16
        for (size_t i = 0; i < kIntegers; ++i) call.integers_[i] += strides[i];
      }
      return absl::OkStatus();
    };
  }

 private:
#if defined(__x86_64__) || defined(__aarch64__)
  static constexpr bool kHasThatConvention = true;
#else
  static constexpr bool kHasThatConvention = false;
#endif

  std::array<int64_t, kIntegers> integers_ = {};
  std::array<double, kReals> reals_ = {};
};

// Unused arguments cost a nanosecond or two, so most kernels get a call that fits in registers.
using ShortCall = DirectCall<6, 2>;
// This is enough for BLAS, and has as many floats as there are registers for them.
using LongCall = DirectCall<16, 8>;

class PlainInvocation final : public Frame {
 public:
  PlainInvocation(const std::string& name, const types::Signature& signature, ffi_cif& cif,
                  void* address)
      : Frame(name, signature), cif_(cif), address_(address) {}

  // Turns the bound values into C's.
  absl::Status Lower() {
    words_.reserve(values().size());
    for (size_t i = 0; i < values().size(); ++i) {
      const ArgValue value(values()[i]);
      if (value.IsObjectRef<Tensor>() && !value.As<Tensor>().is_contiguous()) {
        return BadArgument(name(), ": ", signature().Describe(i),
                           " has gaps, but a plain C function needs contiguous row-major data");
      }
      if (value.IsObjectRef<Tensor>() && value.As<Tensor>().device().device_type == kDLOpenCL) {
        return BadArgument(name(), ": ", signature().Describe(i), " is on ",
                           ToString(value.As<Tensor>().device()),
                           ", where it has no address to give a plain C function");
      }
      addresses_.push_back(&words_.emplace_back(WordOf(value, cif_.arg_types[i])));
    }
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t times) override {
    if (times > 1 && (RunDirectly<ShortCall>(times - 1) || RunDirectly<LongCall>(times - 1)))
      times = 1;
    for (; times != 0; --times) ffi_call(&cif_, FFI_FN(address_), &returned_, addresses_.data());
    return absl::OkStatus();
  }

  Loop LoopOver(const std::vector<TensorCopies>& copies) override {
    if (ShortCall call; call.Prepare(cif_, words_)) return call.LoopOver(address_, copies);
    if (LongCall call; call.Prepare(cif_, words_)) return call.LoopOver(address_, copies);
    return nullptr;
  }

  absl::StatusOr<RetValue> TakeResult() override {
    const absl::Status read = Catch([this] {
      ValueOf(returned_, cif_.rtype, signature().function().result).MoveToCHost(&result_);
    });
    if (!read.ok()) {
      return Failure(ErrorKind::kUnsupported, name(), ": the result ", read.message(),
                     "; write -> i64 to get the same bits");
    }
    return Frame::TakeResult();
  }

 private:
  // False if the arguments do not fit such a call.
  template <typename Call>
  bool RunDirectly(uint64_t times) const {
    Call call;
    if (!call.Prepare(cif_, words_)) return false;
    call.Run(address_, times);
    return true;
  }

  ffi_cif& cif_;
  void* address_;
  std::vector<Word> words_;
  std::vector<void*> addresses_;
  Word returned_ = {};
};

class PlainCallable final : public Callable {
 public:
  PlainCallable(std::string name, void* address, types::Signature signature,
                std::unique_ptr<Interface> interface, std::shared_ptr<void> library)
      : name_(std::move(name)),
        address_(address),
        signature_(std::move(signature)),
        interface_(std::move(interface)),
        library_(std::move(library)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    auto call = std::make_unique<PlainInvocation>(name_, signature_, interface_->cif, address_);
    FARCALL_RETURN_IF_ERROR(call->Bind(args, DeviceOf(args)));
    FARCALL_RETURN_IF_ERROR(call->Lower());
    return call;
  }

  std::string signature() const override { return signature_.text(); }

 private:
  std::string name_;
  void* address_;
  types::Signature signature_;
  std::unique_ptr<Interface> interface_;
  std::shared_ptr<void> library_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> MakePlainCallable(std::string name, void* address,
                                                                  const std::string& signature,
                                                                  std::shared_ptr<void> library) {
  if (signature.empty()) {
    return BadArgument(name, ": a plain C function needs a signature, such as ",
                       "(x: f32[n], out y: f32[n], n: i64)");
  }
  absl::StatusOr<types::Signature> parsed = types::Signature::Parse(signature);
  FARCALL_RETURN_IF_ERROR(WithContext(parsed.status(), name));
  auto interface = std::make_unique<Interface>();
  FARCALL_RETURN_IF_ERROR(WithContext(interface->Prepare(*parsed), name));
  return std::make_shared<PlainCallable>(std::move(name), address, *std::move(parsed),
                                         std::move(interface), std::move(library));
}

}  // namespace farcall::server
