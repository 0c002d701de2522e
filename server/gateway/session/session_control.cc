#include "server/gateway/session/session_control.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "common/wire/filler.h"

namespace farcall::server {

void SessionControl::Cancel(uint64_t through_id) {
  cancelled_through_ = std::max(cancelled_through_.load(), through_id);
  transport_.Wake();
}

absl::StatusOr<v1::Answer> SessionControl::Ask(uint64_t operation, const v1::InlineValues& question,
                                               std::string_view data, AnswerRoom room) {
  v1::Reply reply;
  reply.set_id(operation);
  *reply.mutable_question() = question;
  stream_.Send(reply, data, MayContinue(operation));
  stream_.Flush();
  // A question that was cut short gets no answer.
  FARCALL_RETURN_IF_ERROR(Cancellation(operation));

  v1::Request request;
  if (!stream_.Read(request)) return Failure(ErrorKind::kCancelled, "the session has ended");
  if (request.operations_size() != 1 || !request.operations(0).has_answer() ||
      request.operations(0).id() != operation) {
    stream_.Reject("a question must be followed by its answer, and by nothing else");
    return stream_.fault();
  }
  stream_.BeginData(request.operations(0));
  const absl::Cleanup skip = [this] { stream_.SkipData(); };
  FARCALL_ASSIGN_OR_RETURN(const std::span<char> bytes, room(stream_.data_size()));
  wire::Filler filler(bytes);
  FARCALL_RETURN_IF_ERROR(
      stream_.ReadData([&](std::string_view piece) { filler.Add(piece); }, MayContinue(operation)));
  return request.operations(0).answer();
}

void SessionControl::BeforeSleep() {
  stream_.Flush();
  transport_.StepAside();
}

absl::Status SessionControl::Cancellation(uint64_t operation) const {
  if (stream_.ended()) return Failure(ErrorKind::kCancelled, "the session has ended");
  if (operation > cancelled_through_ || operation == 0) return absl::OkStatus();
  return Failure(ErrorKind::kCancelled, "cancelled by the client");
}

}  // namespace farcall::server
