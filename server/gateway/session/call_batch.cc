#include "server/gateway/session/call_batch.h"

#include "server/gateway/session/arguments.h"

namespace farcall::server {
namespace {

// Bounds the memory of a batch, and lets the client go on while the worker has the next.
constexpr size_t kMostCallsInBatch = 512;

}  // namespace

bool CallBatch::CanJoin(const v1::Operation& operation) const {
  if (!operation.has_call() || jobs_.size() >= kMostCallsInBatch) return false;
  // The earlier calls should not wait for an upload.
  if (!operation.data().empty() || operation.more_data() > 0) return false;
  // A destructor must run after the calls before it, and before those that follow.
  for (const v1::Ref& ref : operation.release()) {
    if (handles_.HoldsObjects(ref)) return false;
  }
  // Only the first call of a batch can be given a unique reference.
  bool independent = true;
  const auto look_at = [&](const v1::Ref& ref) {
    independent = independent && !ref.move() && !handles_.IsReserved(ref);
  };
  look_at(operation.call().function());
  ForEachRef(operation.call().arguments(), look_at);
  return independent;
}

absl::Status CallBatch::Add(const v1::Call& call, const OperationData& data,
                            OperationContext context) {
  FARCALL_ASSIGN_OR_RETURN(RetValue function, handles_.Get(call.function()));
  const WorkerObject* object = WorkerObject::Of(function);
  if (object == nullptr || object->kind != v1::Object::FUNCTION) {
    return BadArgument(WorkerObject::NameOf(function), " cannot be called");
  }
  FARCALL_ASSIGN_OR_RETURN(
      std::vector<RetValue> arguments,
      ResolveArguments(call.arguments(), data, handles_, executors_.main().config()));
  Job& job = jobs_.emplace_back();
  job.task.set_call(true);
  job.context = context;
  job.context.name = object->name.empty() ? std::string_view("closure") : object->name;
  job.subject = std::move(function);
  job.arguments = std::move(arguments);
  objects_only_.push_back(call.objects_only());
  return absl::OkStatus();
}

void CallBatch::Run(Done done) {
  const auto on_outcome = [&](Job& job, absl::StatusOr<RetValue> outcome, const ipc::Answer&) {
    done(job.context.operation, std::move(outcome), objects_only_[&job - jobs_.data()]);
  };
  for (auto first = jobs_.begin(); first != jobs_.end();) {
    Executor& executor = executors_.Of(first->subject);
    const auto end = std::find_if(first, jobs_.end(), [&](const Job& job) {
      return &executors_.Of(job.subject) != &executor;
    });
    executor.Run({std::exchange(first, end), end}, on_outcome);
  }
  jobs_.clear();
  objects_only_.clear();
}

}  // namespace farcall::server
