#include "server/gateway/session/tensor_operations.h"

#include "common/types/range.h"
#include "common/value/elements.h"
#include "common/wire/filler.h"
#include "server/gateway/bench/made_up_inputs.h"

namespace farcall::server {
namespace {

absl::Status Receive(const Tensor& tensor, const OperationData& data) {
  if (data.size != tensor.byte_size()) {
    return BadArgument(internal::DescribeTensor(tensor.dl()), " takes ", tensor.byte_size(),
                       " bytes, but ", data.size, " were sent");
  }
  wire::Filler filler(BytesOf(tensor));
  return data.read([&](std::string_view piece) { filler.Add(piece); });
}

absl::Status FillOnHost(const Tensor& tensor, const v1::NewTensor& request,
                        const OperationData& data) {
  if (request.uninitialized()) {
    std::ranges::fill(BytesOf(tensor), ipc::kPoison);
  } else if (request.has_element()) {
    if (request.element().size() != size_t{tensor.dtype().bits} / 8 * tensor.dtype().lanes) {
      return BadArgument(request.element().size(), " bytes are not one ", ToString(tensor.dtype()));
    }
    FillRepeated(tensor, request.element());
  } else if (request.has_random_seed()) {
    FillRandom(tensor, request.random_seed());
  } else if (request.has_uniform()) {
    const auto& uniform = request.uniform();
    return types::FillUniform(tensor, {uniform.low(), uniform.high()}, uniform.seed());
  } else {
    return Receive(tensor, data);
  }
  return absl::OkStatus();
}

absl::Status Fill(const Tensor& tensor, const v1::NewTensor& request, const OperationData& data,
                  OperationContext context, Executor& executor) {
  Tensor host = tensor;
  if (!IsOnHost(tensor)) {
    if (request.uninitialized()) return absl::OkStatus();  // The worker has poisoned it.
    FARCALL_ASSIGN_OR_RETURN(host, executor.NewTensor(wire::Layout::Of(tensor).On(kCpu)));
  }
  FARCALL_RETURN_IF_ERROR(FillOnHost(host, request, data));
  if (request.has_random_seed() || request.has_uniform()) MarkRandom(tensor, host);
  return IsOnHost(tensor) ? absl::OkStatus() : executor.Copy(host, tensor, context);
}

}  // namespace

absl::StatusOr<Tensor> NewTensor(const v1::NewTensor& request, const OperationData& data,
                                 OperationContext context, Executor& executor) {
  FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(request.layout()));
  FARCALL_ASSIGN_OR_RETURN(Tensor tensor, executor.NewTensor(layout, context));
  FARCALL_RETURN_IF_ERROR(Fill(tensor, request, data, context, executor));
  return tensor;
}

absl::Status WriteTensor(const v1::WriteTensor& request, const Tensor& tensor,
                         const OperationData& data, OperationContext context, Executor& executor) {
  if (request.has_layout()) {
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(request.layout()));
    if (layout.shape != tensor.shape() || !internal::Same(layout.dtype, tensor.dtype())) {
      return BadArgument(internal::DescribeTensor(layout.View(nullptr)), " cannot be copied to ",
                         internal::DescribeTensor(tensor.dl()));
    }
  }
  // A NewTensor with no `fill` means "from the data".
  return Fill(tensor, v1::NewTensor::default_instance(), data, context, executor);
}

}  // namespace farcall::server
