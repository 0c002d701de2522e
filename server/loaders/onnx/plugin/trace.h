// Reads the file in which ONNX Runtime's profiler has noted each run of each operator.
#ifndef FARCALL_SERVER_LOADERS_ONNX_PLUGIN_TRACE_H_
#define FARCALL_SERVER_LOADERS_ONNX_PLUGIN_TRACE_H_

#include <string_view>
#include <vector>

#include "server/loaders/onnx/engine.h"

namespace farcall::server::onnx {

// The main graph's operators, for each inference that is there in full.
std::vector<std::vector<OperatorRun>> ReadTrace(std::string_view trace);

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_PLUGIN_TRACE_H_
