// Lets a call be bound to `out` tensors that exist already, because its set-up has been given them.
#ifndef FARCALL_SERVER_CALL_PLACED_OUTPUTS_H_
#define FARCALL_SERVER_CALL_PLACED_OUTPUTS_H_

#include <span>
#include <string>
#include <utility>

#include "server/ipc/operand.h"

namespace farcall::server {

// While one exists, the calls that its thread binds take their outputs from it, if they fit.
class PlacedOutputs {
 public:
  // It borrows `operands`, and offers those of them that are `out`.
  explicit PlacedOutputs(std::span<const Operand> operands)
      : outer_(std::exchange(offered_, operands)) {}
  PlacedOutputs(const PlacedOutputs&) = delete;
  PlacedOutputs& operator=(const PlacedOutputs&) = delete;
  ~PlacedOutputs() { offered_ = outer_; }

  // The tensor that is offered under this name and with this layout, or else a new one.
  static Tensor FindOrMake(const std::string& name, const Shape& shape, DLDataType dtype,
                           DLDevice device) {
    for (const auto& [its_name, role, tensor] : offered_) {
      if (role == Operand::Role::kOut && its_name == name && tensor.shape() == shape &&
          tensor.has_dtype(dtype) && internal::Same(tensor.device(), device)) {
        return tensor;
      }
    }
    return Tensor::Empty(shape, dtype, device);
  }

 private:
  static inline thread_local std::span<const Operand> offered_;

  const std::span<const Operand> outer_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_PLACED_OUTPUTS_H_
