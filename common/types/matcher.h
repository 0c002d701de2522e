// The work behind check.h. It matches values with types, and remembers which argument gave each
// variable its value, so that an error can name it.
#ifndef FARCALL_COMMON_TYPES_MATCHER_H_
#define FARCALL_COMMON_TYPES_MATCHER_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/types/signature.h"
#include "common/types/type_functor.h"
#include "farcall/value.h"

namespace farcall::types {

// One value under test: an argument, or a part of one.
struct Site {
  static constexpr int kNoAxis = -1;

  size_t parameter;
  const Type* declared;  // The type of the whole argument.
  ArgValue value;
  bool is_part = false;
  int axis = kNoAxis;
};

// One check makes a matcher on its own stack, and no other thread may use it. It borrows the
// signature, the types and the values. A failure reads "must be ..., but is ...",
// after the parameter's name if there is a signature.
class Matcher : private TypeFunctor<absl::Status(const Type&, const Site&)> {
 public:
  Matcher(const Signature* signature, Bindings bindings)
      : signature_(signature), bindings_(std::move(bindings)) {}

  // Checks what it can now, and leaves to Finish what may depend on later arguments.
  absl::Status Match(size_t parameter, const Type& type, ArgValue value) {
    return Visit(type, {parameter, &type, value});
  }

  // Gives a dimension its value, or fails if it has another.
  absl::Status BindDimension(const std::string& name, int64_t value, const Site& site);

  absl::StatusOr<Bindings> Finish();

 private:
  struct Origin {
    const std::string* name;
    bool is_dtype;
    Site site;
  };
  struct WaitingSize {
    const Expr* size;
    Site site;
  };
  struct WaitingScalar {
    const TypeVariable* variable;
    Site site;
  };

  absl::Status VisitPrimitive(const PrimitiveType& type, const Site& site) override;
  absl::Status VisitTensor(const TensorType& type, const Site& site) override;
  absl::Status VisitTuple(const TupleType& type, const Site& site) override;
  absl::Status VisitFunction(const FunctionType& type, const Site& site) override;
  absl::Status VisitPointer(const PointerType& type, const Site& site) override;
  absl::Status VisitReference(const ReferenceType& type, const Site& site) override;
  absl::Status VisitVariable(const TypeVariable& type, const Site& site) override;
  absl::Status VisitIncomplete(const IncompleteType& type, const Site& site) override;
  absl::Status VisitNamed(const NamedType& type, const Site& site) override;
  absl::Status VisitApplied(const AppliedType& type, const Site& site) override;
  absl::Status VisitEnum(const EnumType& type, const Site& site) override;

  absl::Status VisitStruct(const TupleType& type, const Site& site);
  absl::Status VisitPart(const Type& type, Site site, ArgValue part);
  absl::Status BindDataType(const TypeVariable& variable, DLDataType dtype, const Site& site);
  // Says whether it could be settled with what is known so far.
  absl::StatusOr<bool> SettleSize(const WaitingSize& waiting);
  absl::Status SettleDefinition(size_t index);
  absl::Status SettleScalar(const WaitingScalar& waiting);

  absl::Status Require(bool fits, const Site& site) const {
    return fits ? absl::OkStatus() : Mismatch(site);
  }
  absl::Status Mismatch(const Site& site, std::string_view why = "") const;
  // "k is 3, from axis 1 of argument 0 (a)"
  std::string Explain(const std::string& name, bool is_dtype) const;

  const Signature* signature_;  // May be null.
  Bindings bindings_;
  std::vector<Origin> origins_;
  std::vector<WaitingSize> sizes_;
  std::vector<WaitingScalar> scalars_;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_MATCHER_H_
