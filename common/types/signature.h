// A signature, parsed, checked, and compiled into a plan for calling a function that has it.
#ifndef FARCALL_COMMON_TYPES_SIGNATURE_H_
#define FARCALL_COMMON_TYPES_SIGNATURE_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/types/type.h"

namespace farcall::types {

// The values that fit a type as they are, told by their type codes alone. It may miss some.
class Shortcut {
 public:
  static Shortcut For(const Type& type);

  bool Admits(const FarcallValue& value) const {
    if (value.type_code != kFarcallInt) return (codes_ & Bit(value.type_code)) != 0;
    return min_ <= value.value.v_int64 && value.value.v_int64 <= max_;
  }

 private:
  class Maker;

  // Codes come in two short runs, from 0 and from kFarcallString.
  static constexpr uint32_t Bit(uint32_t code) {
    return 1U << (code < kFarcallString ? code : code - kFarcallString + 16) % 32;
  }

  uint32_t codes_ = 0;
  int64_t min_ = 1;  // No integer, until they are set.
  int64_t max_ = 0;
};

// All that a call needs to know beforehand. It holds no names, so signatures that differ only in
// their names share one.
struct Plan {
  enum class Source {
    kCaller,
    kDimension,  // A scalar that is named like a dimension of the caller's tensors.
    kFill,       // A scalar with `= ...`.
    kOut,
    kLocal,
  };

  struct Argument {
    size_t parameter;
    Shortcut shortcut;
  };

  std::vector<Source> sources;      // One for each parameter.
  std::vector<Argument> arguments;  // What the caller passes, in order.
  std::vector<size_t> definitions;  // The parameters with `= EXPR` that other expressions use.
  std::vector<size_t> returned;     // The `out` and `inout` parameters.
  Shortcut result;
  // The caller passes every parameter, none comes back, and there are no variables or relations.
  bool is_direct = false;
};

// Immutable, cheap to copy, and thread-safe.
class Signature {
 public:
  // An error begins "bad signature: ", and points at the column.
  static absl::StatusOr<Signature> Parse(std::string_view text);

  const Type& type() const { return type_; }
  const FunctionType& function() const { return *type_.As<FunctionType>(); }
  const Plan& plan() const { return *plan_; }
  // In the printer's spelling.
  std::string text() const;
  // The same without the `local` parameters, for code that does a kernel's job on the CPU.
  std::string TextWithoutLocals() const;

  // The parameter that takes the caller's argument at `index`.
  const Parameter& argument(size_t index) const {
    return function().parameters[plan_->arguments[index].parameter];
  }

  // A parameter as messages name it: "argument 1 (w)" if the caller passes it, or else its name.
  std::string Describe(size_t parameter) const;

 private:
  Signature(Type type, std::shared_ptr<const Plan> plan)
      : type_(std::move(type)), plan_(std::move(plan)) {}

  Type type_;
  std::shared_ptr<const Plan> plan_;
};

// What the values of some types have to say about a signature's variables. Nothing inside a
// function type counts.
struct Mentions {
  void Add(const Type& type);

  std::vector<Expr> sizes;
  std::vector<std::string> type_variables;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_SIGNATURE_H_
