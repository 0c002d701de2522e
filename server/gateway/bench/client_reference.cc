#include "server/gateway/bench/client_reference.h"

#include <map>

#include "absl/strings/escaping.h"
#include "common/value/elements.h"
#include "server/gateway/executor/executor.h"

namespace farcall::server {
namespace {

constexpr size_t kLongestReferenceName = 200;

}  // namespace

ClientReference::ClientReference(const BenchRequest& request, DeviceLease& lease,
                                 ScheduledHooks& hooks)
    : name_(absl::CHexEscape(request.sent.client_reference().substr(0, kLongestReferenceName))),
      arguments_(request.values.arguments),
      lease_(lease),
      hooks_(hooks) {}

absl::StatusOr<ClientReference::Answer> ClientReference::Call(std::span<const Tensor> inputs,
                                                              wire::AllocateTensor allocate) {
  // A tensor that is passed twice is one input.
  std::map<const FarcallObject*, size_t> input_of;
  std::vector<size_t> sent;
  const auto replace = [&](ArgValue object) -> absl::StatusOr<RetValue> {
    if (!object.IsObjectRef<Tensor>()) {
      return Failure(ErrorKind::kUnsupported, WorkerObject::NameOf(object),
                     " exists only on the device, so code on the client cannot be given it");
    }
    sent.push_back(input_of.try_emplace(object.value().v_object, input_of.size()).first->second);
    return RetValue(inputs[sent.back()]);
  };
  std::vector<RetValue> arguments;
  for (const RetValue& argument : arguments_) {
    FARCALL_ASSIGN_OR_RETURN(arguments.emplace_back(), MapObjects(argument, replace));
  }

  const Clock::time_point began = Clock::now();
  lease_.End();
  FARCALL_ASSIGN_OR_RETURN(const std::vector<RetValue> values, Ask(arguments, allocate));
  waited_ += Clock::now() - began;
  FARCALL_RETURN_IF_ERROR(lease_.Begin());

  if (values.size() != 1 + sent.size()) {
    return BadArgument("the answer has ", values.size(), " values, but needs ", 1 + sent.size());
  }
  Answer answer = {values[0], {inputs.begin(), inputs.end()}};
  for (size_t i = 0; i < sent.size(); ++i) {
    const RetValue& changed = values[1 + i];
    if (changed.is_null()) continue;
    if (!changed.IsObjectRef<Tensor>() || !SameLayout(changed.As<Tensor>(), inputs[sent[i]])) {
      return BadArgument("the answer has ", changed.TypeName(), " in place of an input of ",
                         internal::DescribeTensor(inputs[sent[i]].dl()));
    }
    answer.inputs[sent[i]] = changed.As<Tensor>();
  }
  return answer;
}

absl::StatusOr<std::vector<RetValue>> ClientReference::Ask(std::span<const RetValue> arguments,
                                                           wire::AllocateTensor allocate) {
  // It holds the question's data, and then the answer's.
  Tensor buffer;
  const auto make_room = [&](uint64_t size) -> absl::StatusOr<std::span<char>> {
    buffer = Tensor();
    FARCALL_ASSIGN_OR_RETURN(
        const wire::Layout layout,
        wire::Layout::Of({static_cast<int64_t>(size)}, DataTypeOf<uint8_t>(), kCpu));
    FARCALL_ASSIGN_OR_RETURN(buffer, allocate(layout));
    return BytesOf(buffer);
  };
  const auto contents = [&] {
    return std::string_view(BytesOf(buffer).data(), BytesOf(buffer).size());
  };

  v1::InlineValues question;
  FARCALL_ASSIGN_OR_RETURN(const wire::InlineData data, wire::EncodeInline(arguments, &question));
  FARCALL_ASSIGN_OR_RETURN(const std::span<char> room, make_room(data.size()));
  data.CopyTo(room);
  FARCALL_ASSIGN_OR_RETURN(const v1::Answer answer, hooks_.Ask(lease_.ContextFor(name_).operation,
                                                               question, contents(), make_room));
  if (answer.has_error()) return wire::Decode(answer.error());
  return wire::DecodeInline(answer.values(), contents(), allocate);
}

}  // namespace farcall::server
