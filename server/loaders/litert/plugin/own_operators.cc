#include "server/loaders/litert/plugin/own_operators.h"

#include <chrono>

namespace farcall::server::litert {
namespace {

OwnOperators& Self(void* self) { return *static_cast<OwnOperators*>(self); }

Status Start(void*, const void*, size_t) { return 0; }
Status Finish(void*) { return 0; }

Status PlanSink(void* self, size_t, const Layout*, size_t output_count, Layout* outputs) {
  Self(self).is_sink_planned = true;
  if (output_count == 1) *outputs = LayoutOf({1});
  return 0;
}

Status RunSink(void* self, size_t count, const Handle* inputs, size_t, Handle*) {
  const Api& api = LiteRt();
  Self(self).sunk.resize(count);
  for (Sunk& sunk : Self(self).sunk) {
    BufferType type = {};
    size_t size = 0;
    void* data = nullptr;
    api.GetTensorBufferTensorType(*inputs, &type);
    api.GetTensorBufferSize(*inputs, &size);
    api.GetTensorBufferHostMemory(*inputs++, &data);
    sunk.shape.assign(type.layout.sizes,
                      type.layout.sizes + std::min<size_t>(type.layout.rank, kMaxRank));
    sunk.bytes.assign(static_cast<const char*>(data), data == nullptr ? 0 : size);
  }
  return 0;
}

Status PlanClock(void*, size_t, const Layout*, size_t, Layout*) { return 0; }

Status RunClock(void* self, size_t, const Handle*, size_t, Handle*) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  Self(self).clock_readings.push_back(now.count());
  return 0;
}

}  // namespace

Status OwnOperators::Register(Handle options) {
  static constexpr CustomKernel kSink = {Start, PlanSink, RunSink, Finish};
  static constexpr CustomKernel kClock = {Start, PlanClock, RunClock, Finish};
  const Status status = LiteRt().AddCustomOpKernelOption(options, kSinkOperator, 1, &kSink, this);
  if (status != 0) return status;
  return LiteRt().AddCustomOpKernelOption(options, kClockOperator, 1, &kClock, this);
}

}  // namespace farcall::server::litert
