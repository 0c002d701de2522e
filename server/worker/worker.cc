#include "server/worker/worker.h"

#include <stdio_ext.h>
#include <unistd.h>

#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "common/types/wire.h"
#include "common/value/elements.h"
#include "server/call/frame.h"
#include "server/devices/registry.h"
#include "server/worker/device_guards.h"
#include "server/worker/guard_pages.h"
#include "server/worker/machine.h"
#include "server/worker/preparation.h"
#include "server/worker/stopwatch.h"

namespace farcall::server {
namespace {

Worker* the_worker = nullptr;

LoadRequest RequestOf(const ipc::Load& load) {
  return {load.id(), load.name(), load.path(), load.keep(), load.threads()};
}

void ReportChangedModules(const ipc::Task& task, ipc::Answer& answer) {
  if (task.has_call() || task.has_batch()) {
    ModuleContext::TakeChangedModules([&](uint64_t id, Change change) {
      change == Change::kCertain ? answer.add_changed_modules(id)
                                 : answer.add_possibly_changed_modules(id);
    });
  } else {
    ModuleContext::ForgetRuns();
  }
}

// One that does not parse is still listed, so that its author can see it.
void DescribeSignature(const std::string& text, v1::FunctionList::Function& function) {
  if (text.empty()) return;
  const absl::StatusOr<types::Signature> signature = types::Signature::Parse(text);
  function.set_signature(signature.ok() ? signature->text() : absl::CEscape(text));
  if (signature.ok()) types::Encode(*signature, function.mutable_type());
}

std::string NameTensor(const Overrun& overrun, const Invocation& invocation) {
  for (const Operand& operand : invocation.Operands()) {
    if (operand.tensor.data() == overrun.tensor.data()) return operand.name;
  }
  return Cat("a tensor of ", overrun.tensor.size(), " bytes that it allocated or took over");
}

}  // namespace

Worker::Worker(GatewayLink& gateway, char* arena) : gateway_(gateway), tensors_(arena, gateway) {
  static constexpr FarcallHost kHost = {sizeof(FarcallHost), NewTensor, FindModule, GetStream};
  the_worker = this;
  farcall_host = &kHost;
}

void Worker::Serve() {
  ipc::Answer answer;
  // A line that was printed just before a crash is the one that matters most.
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  for (ipc::Task task;;) {
    std::string data;
    gateway_.Receive(task, data);
    for (const uint64_t id : task.release()) objects_.Release(id);
    SharedLibrary::UnloadReleased();
    gateway_.Begin();
    answer.Clear();
    if (const absl::Status status = Run(task, data, answer); !status.ok()) {
      wire::Encode(status, answer.mutable_error());
    }
    // A call has looked already. After any other task, this only ends the watch.
    tensors_.FindOverrun();
    // A kernel's fault is then that of its own call, and so is its time.
    if (const absl::Status status = SynchronizeAccelerators(); !status.ok()) {
      wire::Encode(status, answer.mutable_error());
      answer.set_spent(true);
    }
    if (__fpending(stdout) != 0) fflush(stdout);
    tensors_.ReportDropped(answer);
    ReportChangedModules(task, answer);
    gateway_.Answer(answer, answer.has_value() ? data : std::string_view());
    if (answer.spent()) _exit(EXIT_FAILURE);
  }
}

// `data` is the task's on entry, and the answer's on return.
absl::Status Worker::Run(const ipc::Task& task, std::string& data, ipc::Answer& answer) {
  switch (task.action_case()) {
    case ipc::Task::kCall:
      return Call(task, data, answer);
    case ipc::Task::kBind:
    case ipc::Task::kBatch:
      return Time(task, data, answer);
    case ipc::Task::kLoad:
      return Load(task.load(), answer);
    case ipc::Task::kFind:
      return Find(task, answer);
    case ipc::Task::kList:
      return List(task, answer);
    case ipc::Task::kAllocate: {
      ModuleContext::OfWorker().Prepare();  // A driver's threads inherit the settings.
      FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(task.allocate()));
      FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, Allocate(layout));
      return objects_.Encode(tensor, answer.mutable_value(), data);
    }
    case ipc::Task::kCopy:
      return Copy(task);
    case ipc::Task::kGuard:
      return Guard(task, data, answer);
    case ipc::Task::kListDevices:
      ModuleContext::OfWorker().Prepare();
      ListAccelerators(answer.mutable_devices());
      return absl::OkStatus();
    default:
      return absl::OkStatus();
  }
}

absl::Status Worker::Call(const ipc::Task& task, std::string& data, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(Arguments arguments,
                           objects_.Decode(task.arguments(), std::exchange(data, {})));
  FARCALL_ASSIGN_OR_RETURN(const auto callable, objects_.FindCallable(task.subject()));
  // Code on CUDA's runtime API launches on the thread's device.
  FARCALL_RETURN_IF_ERROR(FindDevice(DeviceOf(arguments.packed())).status());
  if (AnyAcceleratorInUse()) ForgetNewTensors();
  FARCALL_ASSIGN_OR_RETURN(const auto invocation, callable->Bind(arguments.packed()));
  absl::Status status = invocation->Run(1);
  if (AnyAcceleratorInUse()) {
    status.Update(CheckDeviceGuards(objects_.FunctionName(task.subject()), invocation->Operands()));
  }
  if (const std::optional<Overrun> overrun = tensors_.FindOverrun()) {
    return ipc::OverrunError(overrun->damage, objects_.FunctionName(task.subject()),
                             NameTensor(*overrun, *invocation));
  }
  FARCALL_RETURN_IF_ERROR(status);
  FARCALL_ASSIGN_OR_RETURN(const RetValue result, invocation->TakeResult());
  FARCALL_RETURN_IF_ERROR(invocation->Finish());
  if (result.is_null()) return absl::OkStatus();
  return WithContext(objects_.Encode(result, answer.mutable_value(), data),
                     "the result cannot be sent");
}

absl::Status Worker::Time(const ipc::Task& task, std::string& data, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(Arguments arguments,
                           objects_.Decode(task.arguments(), std::exchange(data, {})));
  RetValue result;
  if (task.has_bind()) {
    FARCALL_ASSIGN_OR_RETURN(auto callable, objects_.FindCallable(task.subject()));
    FARCALL_ASSIGN_OR_RETURN(
        result, Stopwatch::Bind(std::move(callable), std::move(arguments), task.bind()));
  } else {
    const auto stopwatch = arguments.packed()[0].As<Ref<Stopwatch>>();
    if (task.batch().finish()) return stopwatch->Finish();
    tensors_.set_timing(true);
    const absl::Cleanup end_timing = [this] { tensors_.set_timing(false); };
    FARCALL_ASSIGN_OR_RETURN(result, task.batch().end_profile()
                                         ? stopwatch->EndProfile()
                                         : stopwatch->Run(task.batch(), *answer.mutable_lap()));
    if (AnyAcceleratorInUse() && !task.batch().end_profile()) {
      FARCALL_RETURN_IF_ERROR(
          stopwatch->CheckGuards(objects_.FunctionName(task.subject()), *answer.mutable_lap()));
    }
  }
  return objects_.Encode(result, answer.mutable_value(), data);
}

absl::Status Worker::Load(const ipc::Load& load, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(const auto module, modules_.Load(RequestOf(load)));
  if (const auto library = module->library()) answer.set_soname(library->elf().soname);
  objects_.EncodeModule(module, answer.mutable_value());
  return absl::OkStatus();
}

absl::StatusOr<std::optional<LoadRequest>> Worker::FindLibrary(uint64_t user,
                                                               const std::string& name) {
  ipc::Answer need;
  need.mutable_need()->mutable_library()->set_user(user);
  need.mutable_need()->mutable_library()->set_name(name);
  FARCALL_ASSIGN_OR_RETURN(const ipc::Grant grant, gateway_.Ask(need));
  if (!grant.has_module()) return std::nullopt;
  return RequestOf(grant.module());
}

absl::Status Worker::Find(const ipc::Task& task, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(const auto module, objects_.FindModule(task.subject()));
  const v1::FindFunction& find = task.find();
  const auto texts = [](const auto& sent) {
    return std::vector<std::string>(sent.begin(), sent.end());
  };
  const v1::ModelOptions& model = find.model();
  const FunctionRequest request = {
      find.name(),
      find.signature(),
      {texts(model.outputs()), model.quantize(), model.dequantize(), model.threads()},
      {texts(find.launch().grid()), texts(find.launch().block())},
      {find.declarations().begin(), find.declarations().end()}};
  FARCALL_ASSIGN_OR_RETURN(auto callable, module->FindFunction(request));
  if (find.has_preparation()) {
    FARCALL_ASSIGN_OR_RETURN(callable, Prepare(*module, find, std::move(callable)));
  }
  objects_.EncodeFunction(callable, find.name(), answer.mutable_value());
  return absl::OkStatus();
}

absl::Status Worker::List(const ipc::Task& task, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(const auto module, objects_.FindModule(task.subject()));
  FARCALL_ASSIGN_OR_RETURN(const auto functions, module->ListFunctions());
  v1::FunctionList* list = answer.mutable_functions();
  for (const auto& [name, signature] : functions) {
    v1::FunctionList::Function* function = list->add_functions();
    function->set_name(name);
    DescribeSignature(signature, *function);
  }
  if (list->ByteSizeLong() <= wire::kMaxValueSize) return absl::OkStatus();
  return Failure(ErrorKind::kOverQuota, "the module's ", functions.size(),
                 " functions are too many to list; each can still be called by name");
}

absl::StatusOr<Tensor> Worker::Allocate(const wire::Layout& layout) {
  FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(layout.device));
  // Writing canaries in a batch would be timed.
  FARCALL_ASSIGN_OR_RETURN(Tensor tensor, device == &Cpu() ? tensors_.Allocate(layout)
                                          : tensors_.timing()
                                              ? device->Allocate(layout.shape, layout.dtype)
                                              : AllocateGuarded(layout));
  // What a function leaves unwritten must not pass for a result.
  if (!tensors_.timing()) FARCALL_RETURN_IF_ERROR(device->Fill(tensor, ipc::kPoison));
  return tensor;
}

absl::Status Worker::Guard(const ipc::Task& task, std::string& data, ipc::Answer& answer) {
  FARCALL_ASSIGN_OR_RETURN(Arguments arguments, objects_.Decode(task.arguments(), {}));
  const auto tensor = arguments.packed()[0].As<Tensor>();
  return objects_.Encode(Ref<GuardPages>::Make(task.guard(), tensor, tensors_.OffsetOf(tensor)),
                         answer.mutable_value(), data);
}

absl::Status Worker::Copy(const ipc::Task& task) {
  FARCALL_ASSIGN_OR_RETURN(Arguments arguments, objects_.Decode(task.arguments(), {}));
  const auto from = arguments.packed()[0].As<Tensor>();
  const auto to = arguments.packed()[1].As<Tensor>();
  FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice((IsOnHost(from) ? to : from).device()));
  return device->Copy(from, to);
}

int Worker::GetStream(DLDevice device, FarcallValue* result) {
  return internal::Guard(result,
                         [&] { return RetValue(ValueOrThrow(FindAccelerator(device))->stream()); });
}

int Worker::NewTensor(const int64_t* shape, int ndim, DLDataType dtype, DLDevice device,
                      FarcallValue* result) {
  return internal::Guard(result, [&] {
    const wire::Layout layout =
        ValueOrThrow(wire::Layout::Of({shape, shape + ndim}, dtype, device));
    return ValueOrThrow(the_worker->Allocate(layout));
  });
}

int Worker::FindModule(const char* name, FarcallValue* result) {
  return internal::Guard(result, [&] {
    ipc::Answer need;
    need.mutable_need()->set_module(name);
    LoadRequest request = RequestOf(ValueOrThrow(the_worker->gateway_.Ask(need)).module());
    request.keep = true;  // Its variables must last from one lookup to the next.
    return ValueOrThrow(the_worker->modules_.Load(request))->AsValue();
  });
}

}  // namespace farcall::server
