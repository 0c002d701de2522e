#include "server/gateway/executor/executor.h"

#include <unistd.h>

#include "common/value/elements.h"
#include "farcall/containers.h"

namespace farcall::server {
namespace {

// Generous, for a worker under valgrind on a small board.
constexpr std::chrono::seconds kStartTimeout{60};
// Destructors belong to no operation, so no client's timeout covers them.
constexpr std::chrono::seconds kReleaseTimeout{30};
// Of the cause that the error about a lost object quotes.
constexpr size_t kLongestCause = 200;

absl::Status RequireModule(ArgValue value) {
  const WorkerObject* record = WorkerObject::Of(value);
  if (record != nullptr && record->kind == v1::Object::MODULE) return absl::OkStatus();
  return BadArgument(WorkerObject::NameOf(value), " is not a module");
}

// The module that a value is, or was looked up in. It is null for any other value.
const ModuleSource* SourceOf(ArgValue value) {
  const WorkerObject* record = WorkerObject::Of(value);
  if (record == nullptr) return nullptr;
  const auto* function = std::get_if<FunctionSource>(&record->recipe);
  return function != nullptr ? SourceOf(function->module)
                             : std::get_if<ModuleSource>(&record->recipe);
}

absl::Status NotOfThisWorker(ArgValue object) {
  return BadArgument(
      WorkerObject::NameOf(object),
      " is in another worker: the module 'programs' shares no objects with the rest");
}

void FailJob(Job& job, absl::Status failure, Executor::Done done) {
  job.arguments.clear();
  done(job, std::move(failure), ipc::Answer::default_instance());
}

}  // namespace

absl::StatusOr<RetValue> MapObjects(ArgValue value,
                                    absl::FunctionRef<absl::StatusOr<RetValue>(ArgValue)> replace) {
  if (wire::IsHeldByHandle(value)) return replace(value);
  if (value.IsObjectRef<List>()) {
    const auto list = value.As<List>();
    std::vector<RetValue> items;
    for (const RetValue& item : list) {
      FARCALL_ASSIGN_OR_RETURN(items.emplace_back(), MapObjects(item, replace));
    }
    return RetValue(list.is_tuple() ? List::Tuple(std::move(items)) : List::Of(std::move(items)));
  }
  if (value.IsObjectRef<Map>()) {
    const auto map = value.As<Map>();
    std::map<std::string, RetValue> entries;
    for (size_t i = 0; i < map.size(); ++i) {
      FARCALL_ASSIGN_OR_RETURN(entries[std::string(map.key(i))], MapObjects(map.value(i), replace));
    }
    return RetValue(Map::Of(std::move(entries)));
  }
  return RetValue(value);
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Config& config,
                                                           MemoryBudget& budget,
                                                           WorkerMonitor& monitor,
                                                           const std::filesystem::path& parent) {
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create(parent));
  FARCALL_ASSIGN_OR_RETURN(std::shared_ptr<Arena> arena, Arena::Create(budget));
  std::unique_ptr<Executor> executor(
      new Executor(config, monitor, std::move(folder), std::move(arena)));
  FARCALL_RETURN_IF_ERROR(executor->StartWorker());
  return executor;
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::CreateWithoutWorker() {
  FARCALL_RETURN_IF_ERROR(CheckFolders());
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create(own_folder()));
  FARCALL_ASSIGN_OR_RETURN(std::shared_ptr<Arena> arena, Arena::Create(budget()));
  std::unique_ptr<Executor> sibling(
      new Executor(config_, monitor_, std::move(folder), std::move(arena)));
  sibling->files_folder_ = files_folder_;
  sibling->worker_options_.runs_programs = worker_options_.runs_programs;
  sibling->Attach(*hooks_, catalog_);
  return sibling;
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::CreateSibling(
    std::vector<std::string> environment, ModuleRestarts restarts, uint64_t layout) {
  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Executor> sibling, CreateWithoutWorker());
  sibling->worker_options_.environment = std::move(environment);
  sibling->worker_options_.layout = layout;
  sibling->modules_.ServeBenchmark(std::move(restarts));
  FARCALL_RETURN_IF_ERROR(sibling->StartWorker());
  return sibling;
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::CreateForPrograms() {
  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Executor> sibling, CreateWithoutWorker());
  sibling->worker_options_.runs_programs = true;
  return sibling;
}

void Executor::Attach(SessionHooks& hooks, ModuleCatalog catalog) {
  hooks_ = &hooks;
  catalog_ = std::move(catalog);
  if (worker_ != nullptr) enrolment_ = hooks.Enroll(worker_->process());
}

absl::Status Executor::CheckFolders() const {
  if (std::error_code error; std::filesystem::exists(own_folder(), error)) return absl::OkStatus();
  return Failure(ErrorKind::kLost,
                 "the session's files and modules were deleted with the server's cache folder; "
                 "open a new session");
}

absl::Status Executor::StartWorker() {
  FARCALL_RETURN_IF_ERROR(MakeFolders(files_folder()));
  FARCALL_ASSIGN_OR_RETURN(worker_, WorkerProcess::Start(config_, monitor_, objects_.arena(),
                                                         files_folder(), worker_options_));
  enrolment_ = hooks_->Enroll(worker_->process());
  return absl::OkStatus();
}

void Executor::Signal(int signal) const {
  if (worker_ != nullptr) worker_->process().Signal(signal);
}

void Executor::DiscardWorker(const absl::Status& cause) {
  enrolment_.reset();
  worker_.reset();
  hello_.reset();
  const std::string_view message(cause.message().data(), cause.message().size());
  const std::string_view summary = message.substr(0, std::min(message.find('\n'), kLongestCause));
  objects_.OnWorkerGone(summary);
  modules_.OnWorkerGone(summary);
}

absl::StatusOr<const v1::ServerInfo*> Executor::Ready(uint64_t operation) {
  if (hello_) return &*hello_;
  if (worker_ != nullptr) {
    // This one has waited as the spare, and something may have killed it meanwhile.
    absl::StatusOr<const v1::ServerInfo*> hello = AwaitHello(operation);
    if (hello.ok() || absl::IsCancelled(hello.status())) return hello;
  }
  FARCALL_RETURN_IF_ERROR(StartWorker());
  return AwaitHello(operation);
}

absl::StatusOr<const v1::ServerInfo*> Executor::AwaitHello(uint64_t operation) {
  const OperationContext context = {"the worker's start", operation, kStartTimeout};
  ipc::Answer answer;
  std::string_view data;
  const absl::Status status = worker_->Receive(answer, data, context, *hooks_);
  if (status.ok() && answer.has_hello()) return &hello_.emplace(answer.hello());
  DiscardWorker(status);
  if (status.ok()) return wire::Decode(answer.error());
  return absl::IsCancelled(status) ? status : Failure(ErrorKind::kInternal, status.message());
}

absl::StatusOr<Tensor> Executor::NewTensor(const wire::Layout& layout, OperationContext context,
                                           Spacing spacing) {
  FlushReleases();  // So that the memory of a dropped tensor serves this one.
  if (internal::Same(layout.device, kCpu)) return objects_.NewHostTensor(layout, spacing);
  FARCALL_RETURN_IF_ERROR(budget().ChargeTo(layout.device, layout.byte_size).status());
  Job job = {.context = context};
  job.context.name = "making a tensor";
  wire::Encode(layout.View(nullptr), job.task.mutable_allocate());
  FARCALL_ASSIGN_OR_RETURN(const RetValue made, Run(std::move(job)));
  if (!made.IsObjectRef<Tensor>() || IsOnHost(made) || made.As<Tensor>().shape() != layout.shape ||
      !made.As<Tensor>().has_dtype(layout.dtype)) {
    return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
  }
  return made.As<Tensor>();
}

absl::StatusOr<RetValue> Executor::Guard(const Tensor& tensor, const std::string& name,
                                         OperationContext context) {
  Job job = {.context = context, .arguments = {tensor}};
  job.task.set_guard(name);
  return Run(std::move(job));
}

absl::Status Executor::Copy(const Tensor& from, const Tensor& to, OperationContext context) {
  Job job = {.context = context, .arguments = {from, to}};
  job.context.name = "copying a tensor";
  job.task.set_copy(true);
  return Run(std::move(job)).status();
}

absl::StatusOr<RetValue> Executor::ToHost(ArgValue value, OperationContext context) {
  return MapObjects(value, [&](ArgValue object) -> absl::StatusOr<RetValue> {
    if (!object.IsObjectRef<Tensor>()) return RetValue(object);
    if (IsOnHost(object)) {
      if (WorkerObject::Of(object)->block->guards().Check() == ipc::Damage::kNone) {
        return RetValue(object);
      }
      return ipc::DamagedTensorError(object.TypeName());
    }
    FARCALL_ASSIGN_OR_RETURN(Tensor copy, NewTensor(wire::Layout::Of(object).On(kCpu)));
    FARCALL_RETURN_IF_ERROR(Copy(object, copy, context));
    return RetValue(std::move(copy));
  });
}

absl::StatusOr<v1::DeviceList> Executor::ListAccelerators(OperationContext context) {
  Job job = {.context = context};
  job.context.name = "listing the devices";
  job.task.set_list_devices(true);
  ipc::Answer answer;
  FARCALL_RETURN_IF_ERROR(Run(std::move(job), &answer).status());
  if (answer.devices().ByteSizeLong() <= wire::kBatchSize) return answer.devices();
  return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
}

absl::StatusOr<RetValue> Executor::Load(ModuleSource source, OperationContext context) {
  return Make(std::move(source), context);
}

absl::StatusOr<RetValue> Executor::FindFunction(FunctionSource source, OperationContext context) {
  FARCALL_RETURN_IF_ERROR(RequireModule(source.module));
  return Make(std::move(source), context);
}

absl::StatusOr<RetValue> Executor::Make(const Recipe& recipe, OperationContext context) {
  Job job;
  std::string name;
  if (const auto* module = std::get_if<ModuleSource>(&recipe)) {
    name = module->name;
    FARCALL_RETURN_IF_ERROR(modules_.PrepareLoad(*module, job.task.mutable_load()));
  } else {
    const auto& function = std::get<FunctionSource>(recipe);
    name = function.request.name();
    *job.task.mutable_find() = function.request;
    job.subject = function.module;
  }
  const std::string doing = Cat("loading ", name);
  job.context = context;
  job.context.name = doing;
  FARCALL_ASSIGN_OR_RETURN(RetValue made, Run(std::move(job)));
  WorkerObject* record = WorkerObject::Of(made);
  if (record == nullptr || record->kind == v1::Object::TENSOR) {
    return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
  }
  record->name = std::move(name);
  record->recipe = recipe;
  return made;
}

absl::StatusOr<v1::FunctionList> Executor::ListFunctions(RetValue module,
                                                         OperationContext context) {
  FARCALL_RETURN_IF_ERROR(RequireModule(module));
  Job job = {.context = context, .subject = std::move(module)};
  job.context.name = "listing the functions";
  job.task.mutable_list();
  ipc::Answer answer;
  FARCALL_RETURN_IF_ERROR(Run(std::move(job), &answer).status());
  return std::move(*answer.mutable_functions());
}

void Executor::FlushReleases() {
  while (objects_.has_releases()) {
    const absl::Status status = Run({.context = {"a destructor", 0, kReleaseTimeout}}).status();
    if (status.ok()) continue;
    hooks_->OnOutput(STDERR_FILENO, Cat("farcall: ", status.message(), "\n"));
    DiscardWorker(status);
  }
}

absl::StatusOr<RetValue> Executor::Run(Job job, ipc::Answer* answer) {
  absl::StatusOr<RetValue> result;
  Run({&job, 1}, [&](Job&, absl::StatusOr<RetValue> value, const ipc::Answer& whole) {
    result = std::move(value);
    if (answer != nullptr) *answer = whole;
  });
  return result;
}

void Executor::Run(std::span<Job> jobs, Done done) {
  ipc::Answer answer;
  const Job* retried = nullptr;  // A job gets a second worker to begin in, but not a third.
  while (!jobs.empty()) {
    if (absl::Status status = SendFirst(jobs.front()); !status.ok()) {
      FailJob(jobs.front(), std::move(status), done);
      jobs = jobs.subspan(1);
      continue;
    }
    for (size_t sent = 1 + SendBatch(jobs.subspan(1)); sent > 0; --sent) {
      Job& job = jobs.front();
      std::string_view data;
      if (const absl::Status death = AwaitAnswer(job, answer, data); !death.ok()) {
        const size_t failed = Recover(jobs.first(sent), death, retried != &job, done);
        if (failed == 0) retried = &job;
        jobs = jobs.subspan(failed);
        break;
      }
      // A moved tensor's block may come back as the result, in another shape.
      job.arguments.clear();
      done(job, ReadOutcome(answer, data), answer);
      jobs = jobs.subspan(1);
    }
  }
}

// Sends the jobs that can simply follow the first, and returns how many. The one that cannot is the
// first of the next batch, which deals with it.
size_t Executor::SendBatch(std::span<Job> jobs) {
  size_t sent = 0;
  for (; sent < jobs.size() && worker_->takes_batches(); ++sent) {
    const absl::StatusOr<RetValue> stale = Send(jobs[sent], /*first=*/false);
    if (!stale.ok() || !stale->is_null()) break;
  }
  return sent;
}

// Lets go of a worker that has died or must be stopped, and fails every job that it had begun.
// Returns how many jobs it failed. The others have not run, so they can be sent again.
size_t Executor::Recover(std::span<Job> unanswered, const absl::Status& cause, bool may_retry,
                         Done done) {
  const size_t begun = std::min<uint64_t>(worker_->Kill(), unanswered.size());
  // A job that had not begun is not to blame. It still fails if it is cancelled, or to tell the
  // client of a limit that the session has broken.
  const ErrorKind kind = KindOf(cause);
  const bool retry =
      begun == 0 && may_retry && kind != ErrorKind::kCancelled && kind != ErrorKind::kOverQuota;
  hooks_->OnWorkerLost(begun == 0 ? nullptr : SourceOf(unanswered.front().subject), cause);
  DiscardWorker(cause);
  if (retry) {
    if (has_run_code_) hooks_->OnOutput(STDERR_FILENO, Cat("farcall: ", cause.message(), "\n"));
    return 0;
  }
  FailJob(unanswered.front(), cause, done);
  for (size_t i = 1; i < begun; ++i) {
    FailJob(unanswered[i],
            Failure(ErrorKind::kLost, unanswered[i].context.name,
                    " may or may not have run: a function wrote over the worker's own memory"),
            done);
  }
  return std::max<size_t>(begun, 1);
}

// Sends a job to an idle worker, first making again whatever it needs that went with an old one.
absl::Status Executor::SendFirst(Job& job) {
  while (true) {
    FARCALL_RETURN_IF_ERROR(
        WithContext(hooks_->Interruption(job.context.operation), job.context.name));
    FARCALL_RETURN_IF_ERROR(Ready(job.context.operation).status());
    FARCALL_ASSIGN_OR_RETURN(const RetValue stale, Send(job, /*first=*/true));
    if (stale.is_null()) return absl::OkStatus();
    FARCALL_RETURN_IF_ERROR(Restore(stale, job.context));
  }
}

// Gives null if the job was sent, and else an object of it that the worker lacks.
absl::StatusOr<RetValue> Executor::Send(Job& job, bool first) {
  if (const WorkerObject* subject = WorkerObject::Of(job.subject)) {
    if (subject->table != &objects_) return NotOfThisWorker(job.subject);
    if (!objects_.IsUsable(*subject)) return job.subject;
    job.task.set_subject(subject->id);
  }
  RetValue stale;
  std::vector<std::pair<WorkerObject*, bool>> lent;
  bool move = false;
  const auto name = [&](ArgValue object, v1::Value* out) {
    WorkerObject* record = WorkerObject::Of(object);
    if (record->table != &objects_) return NotOfThisWorker(object);
    if (!objects_.IsUsable(*record)) stale = object;
    WorkerObjectTable::Name(object, move, out);
    lent.emplace_back(record, move);
    return absl::OkStatus();
  };
  std::string data;
  wire::ValueEncoder encoder(data, name);
  job.task.clear_arguments();
  for (const RetValue& argument : job.arguments) {
    // An earlier job of the batch could still return the object, and so share it.
    move = first && wire::IsHeldByHandle(argument) && argument.value().v_object->ref_count == 1;
    FARCALL_RETURN_IF_ERROR(encoder.Encode(argument, job.task.add_arguments()));
  }
  if (!stale.is_null()) return stale;

  for (const auto& [record, moved] : lent) objects_.Lend(*record, moved);
  job.task.clear_release();
  if (first) objects_.TakeReleases(job.task);
  worker_->Send(job.task, data);
  return RetValue();
}

absl::Status Executor::Restore(ArgValue stale, OperationContext context) {
  WorkerObject& record = *WorkerObject::Of(stale);
  if (std::holds_alternative<std::monostate>(record.recipe)) {
    return Failure(ErrorKind::kLost, WorkerObject::NameOf(stale),
                   " was lost when its worker died (", *record.cause_of_loss, "); make it again");
  }
  FARCALL_ASSIGN_OR_RETURN(const RetValue fresh, Make(record.recipe, context));
  WorkerObjectTable::Revive(record, *WorkerObject::Of(fresh));
  return absl::OkStatus();
}

// Waits for the answer to the oldest job that was sent. After a failure the worker is of no more
// use.
absl::Status Executor::AwaitAnswer(const Job& job, ipc::Answer& answer, std::string_view& data) {
  while (true) {
    FARCALL_RETURN_IF_ERROR(worker_->Receive(answer, data, job.context, *hooks_));
    objects_.OnDropped(answer);
    if (!answer.has_need()) break;
    Grant(answer.need(), job);
  }
  modules_.OnAnswer(job.task, answer, WorkerObject::Of(job.subject));
  has_run_code_ = true;
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Executor::ReadOutcome(const ipc::Answer& answer, std::string_view data) {
  if (answer.has_error()) return wire::Decode(answer.error());
  const auto adopt = [this](const v1::Value& value) {
    absl::StatusOr<RetValue> object = objects_.Adopt(value.object());
    if (object.ok() && object->IsObjectRef<Tensor>() && !IsOnHost(*object)) {
      hooks_->OnDeviceUsed(object->As<Tensor>().device());
    }
    return object;
  };
  return wire::ValueDecoder(data, adopt, config_.max_nesting).Decode(answer.value());
}

void Executor::Grant(const ipc::Need& need, const Job& job) {
  ipc::Task task;
  ipc::Grant* grant = task.mutable_grant();
  const absl::Status status = [&] {
    if (need.has_bytes()) {
      const Spacing spacing = job.spacing ? job.spacing() : Spacing::kCanaries;
      FARCALL_ASSIGN_OR_RETURN(const auto block, objects_.AllocateForWorker(need.bytes(), spacing));
      if (job.on_allocate) job.on_allocate(block);
      grant->set_offset(block->offset);
      return absl::OkStatus();
    }
    if (need.has_library()) return modules_.GrantLibrary(need.library(), catalog_, grant);
    if (!catalog_) return Failure(ErrorKind::kNotFound, "no modules can be found yet");
    FARCALL_ASSIGN_OR_RETURN(const ModuleSource source, catalog_(need.module()));
    return modules_.PrepareLoad(source, grant->mutable_module());
  }();
  if (!status.ok()) wire::Encode(status, grant->mutable_error());
  worker_->Send(task);
}

}  // namespace farcall::server
