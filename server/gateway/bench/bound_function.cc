#include "server/gateway/bench/bound_function.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <random>

#include "absl/strings/escaping.h"
#include "common/types/check.h"
#include "common/types/precision.h"
#include "common/types/results.h"
#include "common/value/elements.h"
#include "server/gateway/bench/made_up_inputs.h"
#include "server/ipc/sparse_digest.h"

namespace farcall::server {
namespace {

using ipc::kPoison;

// Each costs the worker two more mappings, of which Linux allows 65,530.
constexpr size_t kMostGuardedTensors = 256;
// How long another thread gets to show that it is still writing.
constexpr std::chrono::milliseconds kStragglerWait{25};
constexpr size_t kLongestRuntimeName = 200;
constexpr size_t kMostNamedTensors = 100;
// Two of these fit in one message, beside the most samples that a report may have.
constexpr size_t kLargestProfile = 1100 << 10;

absl::Status CheckCanaries(const Arena::Block& block, std::string_view function,
                           std::string_view tensor) {
  const ipc::Damage damage = block.guards().Check();
  if (damage == ipc::Damage::kNone) return absl::OkStatus();
  return ipc::OverrunError(damage, function, tensor);
}

// Null for a tensor on an accelerator.
const Arena::Block* BlockOf(const Tensor& tensor) { return WorkerObject::Of(tensor)->block.get(); }

}  // namespace

bool IsPortable(ArgValue value) {
  bool portable = true;
  MapObjects(value, [&](ArgValue object) {
    const WorkerObject& record = *WorkerObject::Of(object);
    const auto* function = std::get_if<FunctionSource>(&record.recipe);
    portable &= record.kind == v1::Object::TENSOR ||
                std::holds_alternative<ModuleSource>(record.recipe) ||
                (function != nullptr && IsPortable(function->module));
    return RetValue();
  }).IgnoreError();
  return portable;
}

absl::StatusOr<std::unique_ptr<BoundFunction>> BoundFunction::Create(
    Executor& home, DeviceLease& lease, ArgValue function, std::span<const RetValue> arguments,
    const Options& options, uint64_t placement, std::unique_ptr<Executor> started) {
  std::unique_ptr<BoundFunction> made(new BoundFunction(home, lease, options));
  const WorkerObject& record = *WorkerObject::Of(function);
  made->name_ = record.name.empty() ? "closure" : record.name;
  made->signature_text_ = record.signature;
  made->arguments_ = arguments;
  const auto* source = std::get_if<FunctionSource>(&record.recipe);
  made->is_prepared_ = source != nullptr && source->request.has_preparation();
  if (options.own_worker) FARCALL_RETURN_IF_ERROR(made->StartOwnWorker(std::move(started)));
  FARCALL_ASSIGN_OR_RETURN(made->function_, made->Bring(function));
  FARCALL_RETURN_IF_ERROR(made->Place(placement));
  return made;
}

absl::Status BoundFunction::Rebind(uint64_t placement) {
  FARCALL_RETURN_IF_ERROR(TearDown());
  Resume();
  guard_pages_.clear();
  stopwatch_ = RetValue();
  operands_.clear();
  inputs_.clear();
  mirrors_.clear();
  brought_.clear();
  spaced_tensors_ = 0;
  refills_.Clear();
  has_new_refills_ = false;
  return Place(placement);
}

// Makes the function's tensors, and binds it to them.
absl::Status BoundFunction::Place(uint64_t placement) {
  std::mt19937_64 random(placement);
  executor_->ScatterTensors(random());
  const auto bring = [&](ArgValue object) -> absl::StatusOr<RetValue> {
    return options_.in_place ? RetValue(object) : Bring(object);
  };
  std::vector<RetValue> copies;
  for (const RetValue& argument : arguments_) {
    const size_t earlier = inputs_.size();
    FARCALL_ASSIGN_OR_RETURN(copies.emplace_back(), MapObjects(argument, bring));
    for (Input& input : std::span(inputs_).subspan(earlier)) input.argument = copies.size() - 1;
  }
  // The set-up then sees what it would in a single call.
  if (is_prepared_) FARCALL_RETURN_IF_ERROR(Reset());
  FARCALL_RETURN_IF_ERROR(Bind(copies, static_cast<uint32_t>(random())));
  return ReadSignature(std::move(copies));
}

absl::Status BoundFunction::StartOwnWorker(std::unique_ptr<Executor> own) {
  if (own == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(
        own, home_.CreateSibling(options_.environment, options_.restarts, options_.layout));
  }
  if (options_.device.device_type != kDLCPU) {
    // The session's worker has the device open. A GPU in exclusive mode admits no second process.
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout probe,
                             wire::Layout::Of({0}, DataTypeOf<uint8_t>(), options_.device));
    const absl::Status opened = own->NewTensor(probe, lease_.ContextFor(name_)).status();
    if (!opened.ok() && KindOf(opened) == ErrorKind::kRaised) {
      if (options_.may_share_worker) return absl::OkStatus();
      return Failure(ErrorKind::kUnsupported,
                     "a fresh worker and a thread count each need a second ",
                     "process on the device, which may be in exclusive mode; leave them out (",
                     opened.message(), ")");
    }
    FARCALL_RETURN_IF_ERROR(opened);
  }
  own_executor_ = std::move(own);
  executor_ = own_executor_.get();
  return absl::OkStatus();
}

absl::Status BoundFunction::ReadSignature(std::vector<RetValue> arguments) {
  const auto signature = types::Signature::Parse(signature_text_);
  if (!signature.ok() || signature->plan().arguments.size() != arguments.size()) {
    return absl::OkStatus();
  }
  signature_ = *signature;
  const PackedArgs packed(reinterpret_cast<FarcallValue*>(arguments.data()), arguments.size());
  bindings_ = types::CheckArguments(*signature, packed).value_or(types::Bindings{dimensions_});
  for (Input& input : inputs_) {
    const std::optional<types::Range>& range = signature->argument(input.argument).range;
    if (!range || input.original.size() == 0) continue;
    const auto bounds = types::BoundsOf(*range, input.original.dtype(), bindings_.dimensions);
    FARCALL_RETURN_IF_ERROR(WithContext(bounds.status(), Cat(name_, ": ", input.copy.name)));
    input.bounds = *bounds;
  }
  return absl::OkStatus();
}

absl::Status BoundFunction::TearDown() {
  if (!is_prepared_) return absl::OkStatus();
  ipc::Batch batch;
  batch.set_finish(true);
  BatchTimes unused;
  return Run({}, batch, unused).status();
}

RetValue BoundFunction::OwnScalar(ArgValue result) const {
  constexpr size_t kLongestString = 200;
  RetValue own = types::Results::Of(signature_ ? &*signature_ : nullptr, arguments_, result).own;
  switch (own.type_code()) {
    case kFarcallString:
      return absl::CHexEscape(own.As<std::string>().substr(0, kLongestString));
    case kFarcallBool:
    case kFarcallInt:
    case kFarcallLargeInt:
    case kFarcallFloat:
      return own;
    default:
      return {};
  }
}

RetValue BoundFunction::WithDeclaredPrecision(ArgValue result) const {
  return signature_ ? types::WithDeclaredPrecision(*signature_, bindings_, result)
                    : RetValue(result);
}

// Makes one of the session's objects in the executor that runs the function.
absl::StatusOr<RetValue> BoundFunction::Bring(ArgValue object) {
  if (object.IsObjectRef<Tensor>()) return BringTensor(object);
  if (own_executor_ == nullptr) return RetValue(object);
  const Recipe& recipe = WorkerObject::Of(object)->recipe;
  if (const auto* module = std::get_if<ModuleSource>(&recipe)) {
    ModuleSource source = *module;
    source.threads = options_.threads;
    return executor_->Load(std::move(source), lease_.ContextFor(name_));
  }
  if (const auto* function = std::get_if<FunctionSource>(&recipe)) {
    FARCALL_ASSIGN_OR_RETURN(RetValue module, Bring(function->module));
    return executor_->FindFunction({std::move(module), function->request},
                                   lease_.ContextFor(name_));
  }
  return Failure(ErrorKind::kUnsupported, WorkerObject::NameOf(object),
                 " exists only in the session's own worker, but a reference, a thread count and a "
                 "fresh worker each need another");
}

absl::StatusOr<RetValue> BoundFunction::BringTensor(const Tensor& given) {
  Tensor& brought = brought_[given.get()];
  if (brought.defined()) return RetValue(brought);
  const OperationContext context = lease_.ContextFor(name_);
  FARCALL_ASSIGN_OR_RETURN(const Tensor original, home_.ToHost(given, context));
  const wire::Layout layout =
      wire::Layout::Of(given).On(options_.moves_tensors ? options_.device : given.device());
  FARCALL_ASSIGN_OR_RETURN(brought, executor_->NewTensor(layout, context, NextSpacing()));
  FARCALL_ASSIGN_OR_RETURN(const Tensor copy, HostMirrorOf(brought));
  inputs_.push_back({.original = original,
                     .copy = {"a tensor", Operand::Role::kIn, copy},
                     .may_be_shuffled = IsOnHost(brought) && MayBeShuffled(given, original)});
  return RetValue(brought);
}

// `tensor` itself if it is on the host.
absl::StatusOr<Tensor> BoundFunction::HostMirrorOf(const Tensor& tensor) {
  if (IsOnHost(tensor)) return tensor;
  for (const Mirror& known : mirrors_) {
    if (known.placed.get() == tensor.get()) return known.host;
  }
  FARCALL_ASSIGN_OR_RETURN(Tensor host, executor_->NewTensor(wire::Layout::Of(tensor).On(kCpu)));
  mirrors_.push_back({host, tensor});
  return host;
}

bool BoundFunction::IsMirror(const Tensor& host) const {
  return std::ranges::any_of(mirrors_,
                             [&](const Mirror& mirror) { return mirror.host.get() == host.get(); });
}

absl::Status BoundFunction::Push() {
  for (const auto& [host, placed] : mirrors_) {
    Resume();
    FARCALL_RETURN_IF_ERROR(executor_->Copy(host, placed, lease_.ContextFor(name_)));
  }
  return absl::OkStatus();
}

absl::Status BoundFunction::Pull() {
  for (const auto& [host, placed] : mirrors_) {
    Resume();
    FARCALL_RETURN_IF_ERROR(executor_->Copy(placed, host, lease_.ContextFor(name_)));
  }
  return absl::OkStatus();
}

absl::Status BoundFunction::Bind(const std::vector<RetValue>& arguments, uint32_t stack_offset) {
  Job job = {.context = lease_.ContextFor(name_), .subject = function_, .arguments = arguments};
  *job.task.mutable_bind() = options_.bind;
  job.task.mutable_bind()->set_stack_offset(stack_offset);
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
                parts[4].As<int>(), parts[5].As<bool>()};
  });
  const auto is_null = [](const Operand& operand) { return !operand.tensor.defined(); };
  if (!read.ok() || std::ranges::any_of(operands_, is_null)) {
    return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
  }
  FARCALL_RETURN_IF_ERROR(TurnOnGuardPages());
  if (options_.in_place) return absl::OkStatus();
  for (Operand& operand : operands_) {
    FARCALL_ASSIGN_OR_RETURN(operand.tensor, HostMirrorOf(operand.tensor));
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

Spacing BoundFunction::NextSpacing() {
  return spaced_tensors_++ < kMostGuardedTensors ? Spacing::kGuardPages : Spacing::kCanaries;
}

absl::Status BoundFunction::TurnOnGuardPages() {
  for (const auto& [name, role, tensor] : operands_) {
    const Arena::Block* block = BlockOf(tensor);
    if (block == nullptr || block->spacing != Spacing::kGuardPages) continue;
    FARCALL_ASSIGN_OR_RETURN(guard_pages_.emplace_back(),
                             executor_->Guard(tensor, name, lease_.ContextFor(name_)));
  }
  return absl::OkStatus();
}

absl::StatusOr<RetValue> BoundFunction::Run(Job job, const ipc::Batch& batch, BatchTimes& measured,
                                            int polls) {
  job.context = lease_.ContextFor(name_);
  job.context.polls = polls;
  job.subject = function_;  // So that the log can name the module of a crash.
  job.arguments = {stopwatch_};
  *job.task.mutable_batch() = batch;
  executor_->BeforeSample();
  Resume();
  ipc::Answer answer;
  const Clock::time_point begin = Clock::now();
  absl::StatusOr<RetValue> result = executor_->Run(std::move(job), &answer);
  const Duration took = Clock::now() - begin;
  measured = {answer.lap(), batch.times(), static_cast<double>(took.count())};
  for (const auto& [name, role, tensor] : operands_) {
    const Arena::Block* block = BlockOf(tensor);
    if (block != nullptr) FARCALL_RETURN_IF_ERROR(CheckCanaries(*block, name_, name));
  }
  return result;
}

void BoundFunction::RestoreBeforeEachCall(const std::set<size_t>& inputs, bool outputs) {
  for (uint32_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    const auto is_operand = [&](size_t input) {
      return inputs_[input].copy.tensor.get() == operand.tensor.get();
    };
    const bool may_change =
        operand.role == Operand::Role::kInOut || operand.role == Operand::Role::kUnknown;
    const bool is_changed =
        options_.in_place ? may_change : std::ranges::any_of(inputs, is_operand);
    if (!is_changed && (!outputs || operand.role != Operand::Role::kOut)) continue;
    refills_.add_restore(i);
    has_new_refills_ = true;
  }
}

void BoundFunction::ShuffleBeforeEachCall(Shuffling shuffling, const std::set<size_t>& except) {
  has_new_refills_ |= !refills_.shuffle().empty();
  refills_.clear_shuffle();
  refills_.set_pretend(shuffling == Shuffling::kPretended);
  if (shuffling == Shuffling::kOff) return;
  std::set<const FarcallObject*> chosen;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].may_be_shuffled && !except.contains(i))
      chosen.insert(inputs_[i].copy.tensor.get());
  }
  for (uint32_t i = 0; i < operands_.size(); ++i) {
    if (chosen.erase(operands_[i].tensor.get()) == 0) continue;
    refills_.add_shuffle(i);
    has_new_refills_ = true;
  }
}

std::vector<std::string> BoundFunction::NamesOf(
    const google::protobuf::RepeatedField<uint32_t>& operands) const {
  std::vector<std::string> names;
  for (const uint32_t index : operands) {
    if (names.size() == kMostNamedTensors) break;
    names.push_back(absl::CHexEscape(operands_[index].name.substr(0, kLongestRuntimeName)));
  }
  return names;
}

absl::StatusOr<BatchTimes> BoundFunction::Time(ipc::Batch batch, int polls) {
  if (std::exchange(has_new_refills_, false)) {
    if (!options_.in_place) PoisonOutputs();
    FARCALL_RETURN_IF_ERROR(Reset());
    *batch.mutable_refills() = refills_;
  }
  BatchTimes measured;
  FARCALL_RETURN_IF_ERROR(Run({}, batch, measured, polls).status());
  return measured;
}

absl::StatusOr<v1::Profile> BoundFunction::EndProfile() {
  ipc::Batch batch;
  batch.set_end_profile(true);
  BatchTimes unused;
  FARCALL_ASSIGN_OR_RETURN(const RetValue answer, Run({}, batch, unused));
  FARCALL_ASSIGN_OR_RETURN(const auto bytes, Catch([&] { return answer.As<std::string>(); }));
  v1::Profile profile;
  if (bytes.size() > kLargestProfile || !profile.ParseFromString(bytes) ||
      profile.ByteSizeLong() > kLargestProfile) {
    return Failure(ErrorKind::kInternal, "the profile of ", name_, " is too large, or damaged");
  }
  uint64_t read = 0;
  uint64_t written = 0;
  for (const auto& [name, role, tensor] : operands_) {
    if (role != Operand::Role::kOut) read += tensor.byte_size();
    if (role == Operand::Role::kOut || role == Operand::Role::kInOut) written += tensor.byte_size();
  }
  profile.set_bytes_read(read);
  profile.set_bytes_written(written);
  profile.set_tensor_bytes(tensor_bytes());
  return profile;
}

absl::StatusOr<RetValue> BoundFunction::Inspect(std::span<const Tensor> contents, double& call_ns) {
  PoisonOutputs();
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
  BatchTimes measured;
  FARCALL_ASSIGN_OR_RETURN(RetValue result, Run(std::move(job), batch, measured));
  call_ns = measured.call_ns();
  has_other_threads_ = measured.reported.other_threads();

  for (const std::weak_ptr<Arena::Block>& maybe : allocated) {
    if (const auto block = maybe.lock()) {
      FARCALL_RETURN_IF_ERROR(CheckCanaries(*block, name_, "a tensor that it allocated"));
    }
  }
  uint64_t digest = 0;
  // A driver has threads of its own, which the worker has waited for.
  if (measured.reported.other_threads() && mirrors_.empty()) {
    FARCALL_RETURN_IF_ERROR(lease_.Pause(kStragglerWait));
  }
  for (const Operand& operand : operands_) {
    if (!IsMirror(operand.tensor)) digest = ipc::SparseDigest(operand.tensor, digest);
  }
  if (ipc::SparseDigestOfResult(result, digest) == measured.reported.digest()) {
    FARCALL_RETURN_IF_ERROR(Pull());
    return executor_->ToHost(result, lease_.ContextFor(name_));
  }
  return Failure(ErrorKind::kWrongResult, name_,
                 " went on writing after it returned, so its time would leave out some of its work;"
                 " it must wait for its threads");
}

void BoundFunction::PoisonOutputs() {
  for (const auto& [name, role, tensor] : operands_) {
    if (role == Operand::Role::kOut) std::ranges::fill(BytesOf(tensor), poison_);
  }
}

absl::Status BoundFunction::Reset() {
  for (const Input& input : inputs_) CopyElements(input.original, input.copy.tensor);
  return Push();
}

absl::Status BoundFunction::CheckOutputsWritten(std::span<const Tensor> contents) {
  for (const auto& [name, role, tensor] : operands_) {
    const std::span<const char> bytes = BytesOf(tensor);
    const auto holds_only = [bytes](char poison) {
      return std::ranges::all_of(bytes, [poison](char byte) { return byte == poison; });
    };
    if (role != Operand::Role::kOut || bytes.empty() || !holds_only(kPoison)) continue;
    if (!IsFloat(ScalarType(tensor.dtype()))) {
      double unused_ns = 0;
      poison_ = 0;
      const absl::Status again = Inspect(contents, unused_ns).status();
      poison_ = kPoison;
      FARCALL_RETURN_IF_ERROR(again);
      if (!holds_only(0)) continue;
    }
    return Failure(ErrorKind::kWrongResult, name_, " did not write its output ", name,
                   ", or added to what was there; clear it first, or mark it inout");
  }
  return absl::OkStatus();
}

uint64_t BoundFunction::tensor_bytes() const {
  uint64_t bytes = 0;
  for (const Operand& operand : operands_) bytes += operand.tensor.byte_size();
  return bytes;
}

void BoundFunction::Resume() {
  if (std::exchange(suspended_, false)) executor_->Signal(SIGCONT);
}

void BoundFunction::Kill() {
  if (own_executor_ != nullptr) executor_->Signal(SIGKILL);
}

void BoundFunction::Suspend() {
  if (own_executor_ == nullptr) return;
  executor_->Signal(SIGSTOP);
  suspended_ = true;
}

}  // namespace farcall::server
