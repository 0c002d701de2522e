// The types that signatures are made of. docs/signatures.md gives their spelling and meaning.
#ifndef FARCALL_COMMON_TYPES_TYPE_H_
#define FARCALL_COMMON_TYPES_TYPE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "common/types/expr.h"

namespace farcall::types {

// Passes recurse, and protobuf reads only 100 levels of messages.
inline constexpr int kMaxTypeDepth = 16;

struct TypeNode;

// A shared reference to a type. Types never change, so any thread may use them. It may be empty.
class Type {
 public:
  Type() = default;
  template <typename Kind>
    requires requires { Kind::kKind; }
  Type(Kind kind);

  explicit operator bool() const { return node_ != nullptr; }
  const TypeNode& node() const { return *node_; }

  // Null if the type is empty or of another kind.
  template <typename Kind>
  const Kind* As() const;

 private:
  std::shared_ptr<const TypeNode> node_;
};

// i32, f64, bool: a number, or the element of a tensor. The value of a vector, f32x4, is a list.
struct PrimitiveType {
  static constexpr std::string_view kKind = "primitive";
  DLDataType dtype;
};

// f32[n,?], T[], any[n], or with no shape, `tensor`.
struct TensorType {
  static constexpr std::string_view kKind = "tensor";

  // Whether it says enough to make a tensor, once its variables have values.
  bool is_complete() const;

  Type element;                            // A primitive, a type variable, or incomplete.
  std::optional<std::vector<Expr>> shape;  // An empty Expr is `?`.
};

// (f32, str), or with names, the struct {x: f32, label: str}.
struct TupleType {
  static constexpr std::string_view kKind = "tuple";
  std::vector<Type> fields;
  std::vector<std::string> names;  // One for each field, or none.
};

// What follows a parameter's `=`: nothing, an integer (a bool and an enumerator are constants), a
// float, or null.
using Fill = std::variant<std::monostate, Expr, double, std::nullptr_t>;

// What follows a tensor parameter's `in`, as in [0, n). It says which numbers to draw when inputs
// are made up. A call does not check it.
struct Range {
  struct End {
    std::variant<Expr, double> value;
    bool is_open = false;  // The value itself is left out.
  };
  End low;
  End high;
};

struct Parameter {
  bool has_fill() const { return fill.index() != 0; }

  std::string name;  // May be empty.
  Type type;
  Fill fill;
  std::optional<Range> range;
  Span span;
  bool is_local = false;  // `local t: f32[n]`: a kernel's scratch memory, which nobody passes.
};

// A whole signature. Inside one, as fn(i64) -> f32, it has only the types of parameters and result.
struct FunctionType {
  static constexpr std::string_view kKind = "function";
  std::vector<Type> variables;
  std::vector<Parameter> parameters;
  Type result;  // Empty if none is declared.
  std::vector<Type> relations;
};

// ptr, an opaque handle; or f32*, which takes whatever a C pointer to that type can be made of.
struct PointerType {
  static constexpr std::string_view kKind = "pointer";
  Type target;  // Empty for ptr.
};

// The type of an `out` or `inout` parameter.
struct ReferenceType {
  static constexpr std::string_view kKind = "reference";
  enum class Mode { kOut, kInOut };
  Mode mode;
  Type target;  // A tensor or, for a plain C function, any value that a pointer can lead to.
};

// T, declared as <T: f32|f64>. It stands for a dtype.
struct TypeVariable {
  static constexpr std::string_view kKind = "type variable";

  bool Allows(DLDataType dtype) const {
    const auto same = [dtype](DLDataType other) { return internal::Same(dtype, other); };
    return constraint.empty() || std::ranges::any_of(constraint, same);
  }

  std::string name;
  std::vector<DLDataType> constraint;  // Empty allows all.
};

// n >= k, after `where`.
struct RelationType {
  static constexpr std::string_view kKind = "relation";
  enum class Comparison { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual };
  static constexpr std::string_view kSymbols[] = {"==", "!=", "<", "<=", ">", ">="};
  Comparison comparison;
  Expr a;
  Expr b;
};

// any
struct IncompleteType {
  static constexpr std::string_view kKind = "incomplete";
};

// A built-in type that has no parts.
struct NamedType {
  static constexpr std::string_view kKind = "named";
  enum class Name { kString, kBytes, kDataType, kDevice, kFunction, kModule, kObject };
  static constexpr std::string_view kNames[] = {"str", "bytes",  "dtype", "device",
                                                "fn",  "module", "object"};
  Name name;
};

// List[T], Map[T], Optional[T]
struct AppliedType {
  static constexpr std::string_view kKind = "application";
  enum class Name { kList, kMap, kOptional };
  static constexpr std::string_view kNames[] = {"List", "Map", "Optional"};
  Name name;
  Type argument;
};

// Layout, declared as enum Layout {RowMajor = 101, ColMajor}. It is a C int.
struct EnumType {
  static constexpr std::string_view kKind = "enumeration";
  struct Case {
    std::string name;
    int32_t value;
  };

  // The first case whose `member` is `wanted`, or null.
  template <typename Member, typename Wanted>
  const Case* Find(Member Case::*member, const Wanted& wanted) const {
    for (const Case& known : cases) {
      if (known.*member == wanted) return &known;
    }
    return nullptr;
  }

  std::string name;
  std::vector<Case> cases;
};

struct TypeNode {
  std::variant<PrimitiveType, TensorType, TupleType, FunctionType, PointerType, ReferenceType,
               TypeVariable, RelationType, IncompleteType, NamedType, AppliedType, EnumType>
      kind;
};

template <typename Kind>
  requires requires { Kind::kKind; }
Type::Type(Kind kind) : node_(std::make_shared<TypeNode>(TypeNode{std::move(kind)})) {}

template <typename Kind>
const Kind* Type::As() const {
  return node_ == nullptr ? nullptr : std::get_if<Kind>(&node_->kind);
}

inline bool TensorType::is_complete() const {
  return shape && !element.As<IncompleteType>() && std::ranges::count(*shape, nullptr) == 0;
}

inline bool IsInteger(DLDataType dtype) { return dtype.code == kDLInt || dtype.code == kDLUInt; }

// Whether a value of this dtype is one number.
inline bool IsScalar(DLDataType dtype) { return dtype.lanes == 1; }

inline bool IsInteger(const Type& type) {
  const auto* primitive = type.As<PrimitiveType>();
  return primitive != nullptr && IsInteger(primitive->dtype) && IsScalar(primitive->dtype);
}

// What an `out` or `inout` type stands for, or else `type` itself.
inline const Type& WithoutReference(const Type& type) {
  return type.As<ReferenceType>() != nullptr ? type.As<ReferenceType>()->target : type;
}

// What the variables of a signature stand for in one call.
struct Bindings {
  Dimensions dimensions;
  std::map<std::string, DLDataType> dtypes;
  // The `inout T*` parameters that were given null or a handle, and so are not returned.
  std::vector<size_t> not_returned;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_TYPE_H_
