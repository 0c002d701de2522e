// Between Farcall's values and ONNX Runtime's. docs/models.md says how each type is passed. Failure
// is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_ONNX_PLUGIN_VALUES_H_
#define FARCALL_SERVER_LOADERS_ONNX_PLUGIN_VALUES_H_

#include "server/loaders/onnx/engine.h"
#include "server/loaders/onnx/plugin/api.h"

namespace farcall::server::onnx {

// It borrows the tensors in the feed's value. It is null for an optional that has none.
Owned ToRuntime(const Feed& feed);

// A copy.
RetValue FromRuntime(Handle value);

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_PLUGIN_VALUES_H_
