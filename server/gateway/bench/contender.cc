#include "server/gateway/bench/contender.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/strings/escaping.h"
#include "common/value/elements.h"
#include "server/ipc/glance.h"

namespace farcall::server {
namespace {

using ipc::kPoison;

// Each costs the worker two more mappings, of which Linux allows 65,530.
constexpr size_t kMostGuardedTensors = 256;
// How long another thread gets to show that it is still writing.
constexpr std::chrono::milliseconds kStragglerWait{25};
constexpr size_t kLongestRuntimeName = 200;

absl::Status CheckCanaries(const Arena::Block& block, std::string_view function,
                           std::string_view tensor) {
  const ipc::Damage damage = block.guards().Check();
  if (damage == ipc::Damage::kNone) return absl::OkStatus();
  return ipc::OverrunError(damage, function, tensor);
}

// Null for a tensor on an accelerator.
const Arena::Block* BlockOf(const Tensor& tensor) { return Resident::Of(tensor)->block.get(); }

}  // namespace

bool IsPortable(ArgValue value) {
  bool portable = true;
  MapObjects(value, [&](ArgValue object) {
    const Resident& resident = *Resident::Of(object);
    const auto* function = std::get_if<FunctionSource>(&resident.recipe);
    portable &= resident.kind == v1::Object::TENSOR ||
                std::holds_alternative<ModuleSource>(resident.recipe) ||
                (function != nullptr && IsPortable(function->module));
    return RetValue();
  }).IgnoreError();
  return portable;
}

absl::StatusOr<std::unique_ptr<Contender>> Contender::Create(Executor& home, Turn& turn,
                                                             ArgValue function,
                                                             std::span<const RetValue> arguments,
                                                             const Options& options) {
  std::unique_ptr<Contender> made(new Contender(home, turn, options));
  const std::string& name = Resident::Of(function)->name;
  made->name_ = name.empty() ? "closure" : name;
  if (options.own_worker) {
    FARCALL_ASSIGN_OR_RETURN(made->own_executor_, home.CreateSibling(options.environment));
    made->executor_ = made->own_executor_.get();
  }
  FARCALL_ASSIGN_OR_RETURN(RetValue brought, made->Bring(function));
  const auto bring = [&](ArgValue object) -> absl::StatusOr<RetValue> {
    return options.in_place ? RetValue(object) : made->Bring(object);
  };
  std::vector<RetValue> copies;
  for (const RetValue& argument : arguments) {
    FARCALL_ASSIGN_OR_RETURN(copies.emplace_back(), MapObjects(argument, bring));
  }
  FARCALL_RETURN_IF_ERROR(made->Bind(std::move(brought), copies));
  return made;
}

// Makes one of the session's objects in this contender's executor.
absl::StatusOr<RetValue> Contender::Bring(ArgValue object) {
  if (object.IsObjectRef<Tensor>()) return BringTensor(object);
  if (own_executor_ == nullptr) return RetValue(object);
  const Recipe& recipe = Resident::Of(object)->recipe;
  if (const auto* module = std::get_if<ModuleSource>(&recipe)) {
    return executor_->Load(*module, turn_.ActivityFor(name_));
  }
  if (const auto* function = std::get_if<FunctionSource>(&recipe)) {
    FARCALL_ASSIGN_OR_RETURN(RetValue module, Bring(function->module));
    return executor_->FindFunction({std::move(module), function->request},
                                   turn_.ActivityFor(name_));
  }
  return Failure(ErrorKind::kUnsupported, Resident::NameOf(object),
                 " exists only in the session's own worker, but a reference, a thread count and a "
                 "fresh worker each need another");
}

absl::StatusOr<RetValue> Contender::BringTensor(const Tensor& given) {
  Tensor& brought = brought_[given.get()];
  if (brought.defined()) return RetValue(brought);
  const Activity activity = turn_.ActivityFor(name_);
  FARCALL_ASSIGN_OR_RETURN(const Tensor original, home_.ToHost(given, activity));
  const wire::Layout layout = wire::Layout::Of(options_.on_host ? original : given);
  FARCALL_ASSIGN_OR_RETURN(brought, executor_->NewTensor(layout, activity, NextSpacing()));
  FARCALL_ASSIGN_OR_RETURN(const Tensor copy, HostTwinOf(brought));
  inputs_.push_back({original, {"a tensor", Operand::Role::kIn, copy}});
  return RetValue(brought);
}

// `tensor` itself if it is on the host.
absl::StatusOr<Tensor> Contender::HostTwinOf(const Tensor& tensor) {
  if (IsOnHost(tensor)) return tensor;
  for (const Twins& known : twins_) {
    if (known.placed.get() == tensor.get()) return known.host;
  }
  FARCALL_ASSIGN_OR_RETURN(Tensor host, executor_->NewTensor(wire::Layout::Of(tensor).On(kCpu)));
  twins_.push_back({host, tensor});
  return host;
}

bool Contender::IsTwin(const Tensor& host) const {
  return std::ranges::any_of(twins_,
                             [&](const Twins& two) { return two.host.get() == host.get(); });
}

absl::Status Contender::Push() {
  for (const auto& [host, placed] : twins_) {
    Resume();
    FARCALL_RETURN_IF_ERROR(executor_->Copy(host, placed, turn_.ActivityFor(name_)));
  }
  return absl::OkStatus();
}

absl::Status Contender::Pull() {
  for (const auto& [host, placed] : twins_) {
    Resume();
    FARCALL_RETURN_IF_ERROR(executor_->Copy(placed, host, turn_.ActivityFor(name_)));
  }
  return absl::OkStatus();
}

absl::Status Contender::Bind(RetValue function, const std::vector<RetValue>& arguments) {
  // Checking the arguments reads no tensor, but `restore` remembers what they hold.
  if (restores()) FARCALL_RETURN_IF_ERROR(Reset());
  function_ = std::move(function);
  Job job = {.activity = turn_.ActivityFor(name_), .subject = function_, .arguments = arguments};
  *job.task.mutable_bind() = options_.bind;
  job.spacing = [this] { return NextSpacing(); };
  FARCALL_ASSIGN_OR_RETURN(const RetValue answer, executor_->Run(std::move(job)));
  const absl::Status read = Catch([&] {
    const auto parts = answer.As<List>();
    stopwatch_ = parts[0];
    for (const List& fields : parts[1].As<std::vector<List>>()) {
      operands_.push_back({fields[0].As<std::string>(),
                           static_cast<Operand::Role>(fields[1].As<int>()),
                           fields[2].As<Tensor>()});
    }
    dimensions_ = parts[2].As<std::map<std::string, int64_t>>();
    runtime_ = {absl::CHexEscape(parts[3].As<std::string>().substr(0, kLongestRuntimeName)),
                parts[4].As<int>()};
  });
  const auto is_null = [](const Operand& operand) { return !operand.tensor.defined(); };
  if (!read.ok() || std::ranges::any_of(operands_, is_null)) {
    return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
  }
  FARCALL_RETURN_IF_ERROR(TurnOnGuardPages());
  if (options_.in_place) return absl::OkStatus();
  for (Operand& operand : operands_) {
    FARCALL_ASSIGN_OR_RETURN(operand.tensor, HostTwinOf(operand.tensor));
  }
  for (Input& input : inputs_) {
    for (const Operand& operand : operands_) {
      // A tensor that is passed twice may be written through either.
      const bool same = operand.tensor.get() == input.copy.tensor.get();
      if (same && input.copy.role == Operand::Role::kIn) input.copy = operand;
    }
  }
  return absl::OkStatus();
}

Spacing Contender::NextSpacing() {
  return spaced_tensors_++ < kMostGuardedTensors ? Spacing::kGuardPages : Spacing::kCanaries;
}

absl::Status Contender::TurnOnGuardPages() {
  for (const auto& [name, role, tensor] : operands_) {
    const Arena::Block* block = BlockOf(tensor);
    if (block == nullptr || block->spacing != Spacing::kGuardPages) continue;
    FARCALL_ASSIGN_OR_RETURN(guard_pages_.emplace_back(),
                             executor_->Guard(tensor, name, turn_.ActivityFor(name_)));
  }
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Contender::Run(Job job, const ipc::Batch& batch, Lap& lap) {
  job.activity = turn_.ActivityFor(name_);
  job.activity.may_poll = false;
  job.subject = function_;  // So that the log can name the module of a crash.
  job.arguments = {stopwatch_};
  *job.task.mutable_batch() = batch;
  executor_->BeforeSample();
  Resume();
  ipc::Answer answer;
  const Clock::time_point begin = Clock::now();
  absl::StatusOr<RetValue> result = executor_->Run(std::move(job), &answer);
  const Duration took = Clock::now() - begin;
  lap = {answer.lap(), batch.times(), static_cast<double>(took.count())};
  for (const auto& [name, role, tensor] : operands_) {
    const Arena::Block* block = BlockOf(tensor);
    if (block != nullptr) FARCALL_RETURN_IF_ERROR(CheckCanaries(*block, name_, name));
  }
  return result;
}

absl::StatusOr<Lap> Contender::Time(const ipc::Batch& batch) {
  Lap lap;
  FARCALL_RETURN_IF_ERROR(Run({}, batch, lap).status());
  return lap;
}

absl::StatusOr<RetValue> Contender::Inspect(std::span<const Tensor> contents, double& call_ns) {
  for (const auto& [name, role, tensor] : operands_) {
    if (role == Operand::Role::kOut) std::ranges::fill(BytesOf(tensor), kPoison);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) CopyElements(contents[i], inputs_[i].copy.tensor);
  FARCALL_RETURN_IF_ERROR(Push());
  std::vector<std::weak_ptr<Arena::Block>> allocated;
  Job job;
  job.on_allocate = [&](const std::shared_ptr<Arena::Block>& block) {
    std::memset(block->data(), kPoison, block->size);
    allocated.push_back(block);
  };
  ipc::Batch batch;
  batch.set_times(1);
  batch.set_inspect(true);
  Lap lap;
  FARCALL_ASSIGN_OR_RETURN(RetValue result, Run(std::move(job), batch, lap));
  call_ns = lap.call_ns();

  for (const std::weak_ptr<Arena::Block>& maybe : allocated) {
    if (const auto block = maybe.lock()) {
      FARCALL_RETURN_IF_ERROR(CheckCanaries(*block, name_, "a tensor that it allocated"));
    }
  }
  uint64_t glance = 0;
  // A driver has threads of its own, which the worker has waited for.
  if (lap.reported.other_threads() && twins_.empty()) {
    FARCALL_RETURN_IF_ERROR(turn_.Pause(kStragglerWait));
  }
  for (const Operand& operand : operands_) {
    if (!IsTwin(operand.tensor)) glance = ipc::Glance(operand.tensor, glance);
  }
  if (ipc::GlanceAtResult(result, glance) == lap.reported.glance()) {
    FARCALL_RETURN_IF_ERROR(Pull());
    return executor_->ToHost(result, turn_.ActivityFor(name_));
  }
  return Failure(ErrorKind::kWrongResult, name_,
                 " went on writing after it returned, so its time would leave out some of its work;"
                 " it must wait for its threads");
}

absl::Status Contender::Reset() {
  for (const Input& input : inputs_) CopyElements(input.original, input.copy.tensor);
  return Push();
}

std::optional<std::string> Contender::UnwrittenOutput() const {
  for (const auto& [name, role, tensor] : operands_) {
    // An integer may well be -1.
    if (role == Operand::Role::kOut && tensor.size() > 0 && IsFloat(ScalarType(tensor.dtype())) &&
        std::ranges::all_of(BytesOf(tensor), [](char byte) { return byte == kPoison; })) {
      return name;
    }
  }
  return std::nullopt;
}

uint64_t Contender::tensor_bytes() const {
  uint64_t bytes = 0;
  for (const Operand& operand : operands_) bytes += operand.tensor.byte_size();
  return bytes;
}

void Contender::Resume() {
  if (std::exchange(suspended_, false)) executor_->Signal(SIGCONT);
}

void Contender::Suspend() {
  if (own_executor_ == nullptr) return;
  executor_->Signal(SIGSTOP);
  suspended_ = true;
}

}  // namespace farcall::server
