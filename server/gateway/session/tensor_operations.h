// The operations that make a tensor or replace its contents.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_TENSOR_OPERATIONS_H_
#define FARCALL_SERVER_GATEWAY_SESSION_TENSOR_OPERATIONS_H_

#include "server/gateway/executor/executor.h"
#include "server/gateway/session/operation_data.h"

namespace farcall::server {

// Both copy the operation's data straight to where a function will read it. For a tensor on an
// accelerator, the data passes through a copy on the host.
absl::StatusOr<Tensor> NewTensor(const v1::NewTensor& request, const OperationData& data,
                                 OperationContext context, Executor& executor);
absl::Status WriteTensor(const v1::WriteTensor& request, const Tensor& tensor,
                         const OperationData& data, OperationContext context, Executor& executor);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_TENSOR_OPERATIONS_H_
