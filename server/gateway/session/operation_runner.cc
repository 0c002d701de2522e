#include "server/gateway/session/operation_runner.h"

#include "common/wire/limits.h"
#include "server/gateway/bench/benchmark.h"
#include "server/gateway/session/arguments.h"
#include "server/gateway/session/tensor_operations.h"
#include "server/ipc/programs.h"

namespace farcall::server {

absl::StatusOr<RetValue> OperationRunner::Make(const v1::Operation& operation,
                                               const OperationData& data,
                                               OperationContext context) {
  if (operation.has_load()) return Load(operation.load(), data, context);
  if (operation.has_find_function()) return FindFunction(operation.find_function(), context);
  FARCALL_ASSIGN_OR_RETURN(Tensor tensor,
                           NewTensor(operation.new_tensor(), data, context, executor_));
  return RetValue(std::move(tensor));
}

absl::StatusOr<OperationResult> OperationRunner::Perform(const v1::Operation& operation,
                                                         const OperationData& data,
                                                         OperationContext context) {
  executors_.FlushReleases();
  OperationResult result;
  v1::Reply& reply = result.reply;
  switch (operation.action_case()) {
    case v1::Operation::kWriteTensor: {
      const v1::WriteTensor& write = operation.write_tensor();
      FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, GetTensor(write.tensor()));
      FARCALL_RETURN_IF_ERROR(WriteTensor(write, tensor, data, context, executor_));
      break;
    }
    case v1::Operation::kReadTensor: {
      FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, GetTensor(operation.read_tensor().tensor()));
      FARCALL_ASSIGN_OR_RETURN(const RetValue host, executor_.ToHost(tensor, context));
      wire::Encode(tensor.dl(), reply.mutable_tensor());
      result.data = host.As<Tensor>();
      break;
    }
    case v1::Operation::kListFunctions: {
      FARCALL_ASSIGN_OR_RETURN(RetValue module, handles_.Get(operation.list_functions().module()));
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_functions(),
                               executors_.Of(module).ListFunctions(module, context));
      break;
    }
    case v1::Operation::kListDevices: {
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_devices(), gateway_.ListDevices());
      break;
    }
    case v1::Operation::kPutFile:
      FARCALL_RETURN_IF_ERROR(files_.Put(operation.put_file(), data));
      break;
    case v1::Operation::kGetFile: {
      FARCALL_ASSIGN_OR_RETURN(result.data, files_.Open(operation.get_file().name()));
      break;
    }
    case v1::Operation::kListFiles: {
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_files(), files_.List());
      break;
    }
    case v1::Operation::kRemoveFile:
      FARCALL_RETURN_IF_ERROR(files_.Remove(operation.remove_file().name()));
      break;
    case v1::Operation::kBench: {
      absl::StatusOr<v1::BenchReport> timed = Bench(operation.bench(), data, context);
      log_.OnBenchmark(timed.status());
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_bench(), std::move(timed));
      break;
    }
    case v1::Operation::kHoldDevice: {
      FARCALL_ASSIGN_OR_RETURN(const bool held,
                               HoldDevice(operation.hold_device().hold(), context.operation));
      reply.mutable_value()->set_bool_value(held);
      break;
    }
    case v1::Operation::kGetUsage:
      reply.mutable_usage()->set_handles(handles_.size());
      reply.mutable_usage()->set_tensor_bytes(executor_.tensor_bytes());
      break;
    default:
      if (!operation.GetReflection()->GetUnknownFields(operation).empty()) {
        return Failure(ErrorKind::kUnsupported,
                       "the server does not know this operation; upgrade it");
      }
  }
  return result;
}

absl::StatusOr<RetValue> OperationRunner::Load(const v1::Load& load, const OperationData& data,
                                               OperationContext context) {
  FARCALL_ASSIGN_OR_RETURN(ModuleSource source, files_.ResolveModule(load, data));
  log_.OnLoad(source);
  Executor* executor = &executor_;
  if (source.path.empty() && source.name == ipc::kProgramsModule) {
    FARCALL_ASSIGN_OR_RETURN(executor, executors_.ForPrograms());
  }
  absl::StatusOr<RetValue> module = executor->Load(source, context);
  if (module.ok()) {
    files_.Publish(source);
  } else {
    log_.OnLoadFailed(source, module.status());
  }
  return module;
}

absl::StatusOr<RetValue> OperationRunner::FindFunction(const v1::FindFunction& find,
                                                       OperationContext context) {
  if (find.ByteSizeLong() > wire::kBatchSize) {
    return BadArgument("a function's name, signature and options may take ", wire::kBatchSize,
                       " bytes");
  }
  FARCALL_ASSIGN_OR_RETURN(RetValue module, handles_.Get(find.module()));
  return executors_.Of(module).FindFunction({module, find}, context);
}

absl::StatusOr<v1::BenchReport> OperationRunner::Bench(const v1::Bench& bench,
                                                       const OperationData& data,
                                                       OperationContext context) {
  BenchValues values;
  FARCALL_ASSIGN_OR_RETURN(values.functions.emplace_back(), handles_.Get(bench.function()));
  if (bench.has_other()) {
    FARCALL_ASSIGN_OR_RETURN(values.functions.emplace_back(), handles_.Get(bench.other()));
  }
  for (const v1::Ref& side : bench.further()) {
    FARCALL_ASSIGN_OR_RETURN(values.functions.emplace_back(), handles_.Get(side));
  }
  if (bench.has_reference()) {
    FARCALL_ASSIGN_OR_RETURN(values.reference.emplace(), handles_.Get(bench.reference()));
  }
  wire::Values both = bench.arguments();
  both.MergeFrom(bench.expect());
  FARCALL_ASSIGN_OR_RETURN(values.arguments,
                           ResolveArguments(both, data, handles_, gateway_.config()));
  values.expected.assign(values.arguments.begin() + bench.arguments_size(), values.arguments.end());
  values.arguments.resize(bench.arguments_size());
  for (RetValue& expected : values.expected) {
    FARCALL_ASSIGN_OR_RETURN(expected, executor_.ToHost(expected, context));
  }
  // Now, so that the checker can wipe them before the function could read its answer.
  ReleaseMoved(bench.expect(), handles_);
  values.may_fix_addresses = !log_.caller().preloaded_only;
  hooks_.participant().Release();
  return RunBenchmark(bench, values, context, executors_.Of(values.functions[0]), hooks_,
                      gateway_.info());
}

// Gives whether the session held the device before.
absl::StatusOr<bool> OperationRunner::HoldDevice(bool hold, uint64_t operation) {
  constexpr std::chrono::minutes kLongestHold{10};
  DeviceScheduler::Participant& participant = hooks_.participant();
  const bool held = participant.holds();
  participant.Release();
  if (!hold) return held;
  const auto sleep = [&](Clock::time_point until) { return hooks_.SleepUntil(until, operation); };
  const Duration longest = std::min<Duration>(kLongestHold, gateway_.config().max_call_time);
  FARCALL_RETURN_IF_ERROR(participant.Acquire(sleep, kCpu, longest));
  return held;
}

absl::StatusOr<Tensor> OperationRunner::GetTensor(const v1::Ref& ref) const {
  FARCALL_ASSIGN_OR_RETURN(const RetValue value, handles_.Get(ref));
  if (value.IsObjectRef<Tensor>()) return value.As<Tensor>();
  return BadArgument(WorkerObject::NameOf(value), " is not a tensor");
}

}  // namespace farcall::server
