// The one visitor of types. A pass overrides the cases that it handles:
//
//   class Rank : public TypeFunctor<size_t(const Type&)> {
//     size_t VisitTensor(const TensorType& type) override { return type.shape->size(); }
//   };
#ifndef FARCALL_COMMON_TYPES_TYPE_FUNCTOR_H_
#define FARCALL_COMMON_TYPES_TYPE_FUNCTOR_H_

#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "common/types/type.h"

// Each kind: its case, and its node.
#define FARCALL_FOR_EACH_TYPE_KIND(X) \
  X(VisitPrimitive, PrimitiveType)    \
  X(VisitTensor, TensorType)          \
  X(VisitTuple, TupleType)            \
  X(VisitFunction, FunctionType)      \
  X(VisitPointer, PointerType)        \
  X(VisitReference, ReferenceType)    \
  X(VisitVariable, TypeVariable)      \
  X(VisitRelation, RelationType)      \
  X(VisitIncomplete, IncompleteType)  \
  X(VisitNamed, NamedType)            \
  X(VisitApplied, AppliedType)        \
  X(VisitEnum, EnumType)

namespace farcall::types {

template <typename Signature>
class TypeFunctor;

template <typename R, typename... Args>
class TypeFunctor<R(const Type&, Args...)> {
 public:
  virtual ~TypeFunctor() = default;

  // Calls the case for the kind of `type`, which must not be empty, and passes `args` along.
  R Visit(const Type& type, Args... args) {
    return std::visit([&](const auto& kind) { return Dispatch(kind, std::forward<Args>(args)...); },
                      type.node().kind);
  }

 protected:
#define FARCALL_CASE(Case, Kind)                                   \
  virtual R Case(const Kind&, Args... args) {                      \
    return VisitDefault(Kind::kKind, std::forward<Args>(args)...); \
  }
  FARCALL_FOR_EACH_TYPE_KIND(FARCALL_CASE)
#undef FARCALL_CASE

  // Stands in for each case that is not overridden. It fails with the name of the kind: as a status
  // if R can hold one, and else by throwing.
  virtual R VisitDefault(std::string_view kind, Args...) {
    const std::string message = Cat("a pass has no case for the kind ", kind);
    if constexpr (std::is_convertible_v<absl::Status, R>) {
      return Failure(ErrorKind::kInternal, message);
    } else {
      throw Error(ErrorKind::kInternal, message);
    }
  }

 private:
#define FARCALL_DISPATCH(Case, Kind) \
  R Dispatch(const Kind& kind, Args... args) { return Case(kind, std::forward<Args>(args)...); }
  FARCALL_FOR_EACH_TYPE_KIND(FARCALL_DISPATCH)
#undef FARCALL_DISPATCH
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_TYPE_FUNCTOR_H_
