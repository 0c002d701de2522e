#include "server/worker/preparation.h"

#include <algorithm>

#include "common/value/elements.h"
#include "common/wire/codec.h"
#include "server/call/prepared_callable.h"
#include "server/devices/cpu.h"

namespace farcall::server {
namespace {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

absl::StatusOr<RetValue> ReadConstant(const v1::Preparation::Argument& sent) {
  if (!sent.has_tensor()) {
    const auto refuse = [](const v1::Value&) -> absl::StatusOr<RetValue> {
      return BadArgument("a handle cannot be an argument here, since another worker would lack it");
    };
    return wire::ValueDecoder(sent.data(), refuse).Decode(sent.value());
  }
  FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(sent.tensor()));
  if (layout.byte_size != sent.data().size() || !internal::Same(layout.device, kCpu)) {
    return BadArgument("a tensor must be on the CPU here, and come with exactly its data");
  }
  FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, Cpu().Allocate(layout.shape, layout.dtype));
  std::ranges::copy(sent.data(), BytesOf(tensor).begin());
  return RetValue(tensor);
}

absl::Status ReadArguments(const Repeated<v1::Preparation::Argument>& sent,
                           Preparation::Step& step) {
  for (const v1::Preparation::Argument& argument : sent) {
    absl::StatusOr<RetValue> value = ReadConstant(argument);
    FARCALL_RETURN_IF_ERROR(WithContext(value.status(), step.name));
    step.arguments.push_back(*std::move(value));
  }
  return absl::OkStatus();
}

absl::Status ReadSteps(const SessionModule& module, const Repeated<v1::Preparation::Step>& sent,
                       std::vector<Preparation::Step>& steps) {
  for (const v1::Preparation::Step& step : sent) {
    const FunctionRequest request = {
        .name = step.name(),
        .signature = step.signature(),
        .declarations = {step.declarations().begin(), step.declarations().end()}};
    FARCALL_ASSIGN_OR_RETURN(auto callable, module.FindFunction(request));
    steps.push_back({step.name(), std::move(callable)});
    FARCALL_RETURN_IF_ERROR(ReadArguments(step.arguments(), steps.back()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> Prepare(const SessionModule& module,
                                                        const v1::FindFunction& find,
                                                        std::shared_ptr<const Callable> function) {
  const v1::Preparation& sent = find.preparation();
  Preparation read = {.function = {find.name(), std::move(function)}, .inputs = sent.inputs()};
  FARCALL_RETURN_IF_ERROR(ReadArguments(sent.arguments(), read.function));
  FARCALL_RETURN_IF_ERROR(WithContext(ReadSteps(module, sent.setup(), read.setup), "the set-up"));
  FARCALL_RETURN_IF_ERROR(
      WithContext(ReadSteps(module, sent.teardown(), read.teardown), "the tear-down"));
  return MakePreparedCallable(std::move(read));
}

}  // namespace farcall::server
