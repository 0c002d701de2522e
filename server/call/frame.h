// The parameters of one call, complete and in order: the caller's arguments, checked, with the
// scalars and `out` tensors that the signature adds. Packed and plain C functions share it.
#ifndef FARCALL_SERVER_CALL_FRAME_H_
#define FARCALL_SERVER_CALL_FRAME_H_

#include <span>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "server/call/callable.h"

namespace farcall::server {

// The base class of Invocations that have a signature. A subclass adds Run. It borrows the name and
// the signature.
class Frame : public Invocation {
 public:
  Frame(const std::string& name, const types::Signature& signature)
      : name_(name), signature_(signature) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() override;

  // Call it once, first. It takes over the arguments that were moved, and puts the `out` tensors on
  // `device`.
  absl::Status Bind(PackedArgs args, DLDevice device);

  absl::StatusOr<RetValue> TakeResult() override;
  std::vector<Operand> Operands() const override;
  std::map<std::string, int64_t> Dimensions() const override { return bindings_.dimensions; }

 protected:
  const std::string& name() const { return name_; }
  const types::Signature& signature() const { return signature_; }
  const types::Bindings& bindings() const { return bindings_; }
  std::span<FarcallValue> values() { return values_; }

  // Whether the signature may have `local` parameters. Their values are null.
  virtual bool TakesLocalMemory() const { return false; }

  // What the caller gets for an `out` or `inout` parameter.
  virtual RetValue Returned(size_t index) { return RetValue(ArgValue(values_[index])); }

  FarcallValue result_ = FarcallNull();  // Owned. Run leaves the function's own result here.

 private:
  absl::Status Complete(PackedArgs args, DLDevice device);
  absl::StatusOr<RetValue> Make(size_t index, DLDevice device) const;
  FarcallValue Pass(const types::Type& type, FarcallValue& argument);
  FarcallValue Keep(RetValue value);

  const std::string& name_;
  const types::Signature& signature_;
  types::Bindings bindings_;
  std::vector<FarcallValue> values_;  // Those with kFarcallMoved are owned.
  std::vector<RetValue> kept_;        // What the others borrow, when it is not the caller's.
};

// Where the first tensor is, and so where outputs go.
DLDevice DeviceOf(PackedArgs args);

// Checks what the function `name` returned against `-> TYPE`, and gives an enumerator its name.
absl::StatusOr<RetValue> CheckResult(const std::string& name, const types::Signature& signature,
                                     const types::Bindings& bindings, RetValue result);

// The tensors among `values`, which are the parameters of `signature`, if there is one.
std::vector<Operand> OperandsOf(const types::Signature* signature,
                                std::span<const FarcallValue> values);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_FRAME_H_
