#include "server/gateway/bench/lineup.h"

#include <algorithm>

#include "common/wire/codec.h"

namespace farcall::server {
namespace {

bool IsKernel(ArgValue function) {
  const auto* source = std::get_if<FunctionSource>(&WorkerObject::Of(function)->recipe);
  return source != nullptr && source->request.has_launch();
}

// A side whose runtime is slow to start keeps its worker for the whole benchmark.
bool GetsNewWorkers(const Side& side) {
  return side.options.own_worker && side.bound && !side.bound->runtime().is_slow_to_start;
}

std::string SideLabel(size_t index, size_t sides) {
  return sides > 2 ? Cat("side ", index + 1) : index == 0 ? "A" : "B";
}

}  // namespace

Lineup::Lineup(const BenchRequest& request, Executor& home, DeviceLease& lease, Checker& checker)
    : request_(request), home_(home), lease_(lease), checker_(checker) {
  PlanWorkers();
  const std::vector<RetValue>& functions = request.values.functions;
  for (size_t i = 0; i < functions.size(); ++i) {
    sides_.push_back(
        {functions[i], SideLabel(i, functions.size()), OptionsOf(request.side_devices[i])});
  }
  for (Side& side : sides_) order_.push_back(&side);
}

// A module that may have state stays in the session's worker if it can. If not, the result says so.
void Lineup::PlanWorkers() {
  const v1::BenchControls& controls = request_.controls;
  const BenchValues& values = request_.values;
  std::vector<RetValue> functions = values.functions;
  if (values.reference) functions.push_back(*values.reference);
  restarts_ = ModuleRestarts(functions, controls.fresh_worker());
  const auto announce = [&](std::span<const RetValue> restarted, std::string_view outcome) {
    const std::string doubt = restarts_.AllowDoubtful(restarted, values.arguments);
    if (!doubt.empty()) warnings_.insert(Cat(doubt, outcome));
    return !doubt.empty();
  };
  const bool is_portable = std::ranges::all_of(values.functions, IsPortable) &&
                           std::ranges::all_of(values.arguments, IsPortable);
  if (controls.threads() != 0 || controls.fresh_worker()) {
    announce(values.functions, ", but a thread count needs a new process, with fresh globals");
    has_own_workers_ = true;
  } else if (request_.compares()) {
    has_own_workers_ = is_portable && !announce(values.functions,
                                                ", so the functions ran in the session's own "
                                                "worker, where they share memory and globals");
  } else {
    // Opening an accelerator can take a second, and its times hardly depend on the process.
    has_own_workers_ = may_do_without_ = is_portable && controls.repeat() == 0 &&
                                         !controls.in_place() &&
                                         request_.DeviceToHold().device_type == kDLCPU;
  }
  if (values.reference) {
    announce({&functions.back(), 1}, ", but the reference needs a new process, with fresh globals");
  }
}

BoundFunction::Options Lineup::OptionsOf(std::optional<DLDevice> own_device) const {
  const v1::BenchControls& controls = request_.controls;
  BoundFunction::Options options = {
      .own_worker = has_own_workers_,
      .threads = controls.threads(),
      .restarts = may_do_without_ ? ModuleRestarts() : restarts_,
      .may_share_worker = !controls.fresh_worker() && controls.threads() == 0,
      .device = own_device.value_or(request_.device),
      .in_place = controls.in_place(),
      .moves_tensors = own_device.has_value()};
  for (const char* runtime : {"OMP", "OPENBLAS", "MKL", "TVM"}) {
    if (controls.threads() == 0) break;
    options.environment.push_back(Cat(runtime, "_NUM_THREADS=", controls.threads()));
  }
  if (own_device) {
    wire::Encode(*own_device, options.bind.mutable_device());
  } else if (request_.sent.has_device()) {
    *options.bind.mutable_device() = request_.sent.device();
  }
  options.bind.set_restore_in_place(controls.in_place() || controls.cold_cache());
  options.bind.set_counters(!controls.in_place());
  *options.bind.mutable_cpus() = controls.cpus();
  return options;
}

absl::Status Lineup::StartReference() {
  const std::optional<RetValue>& function = request_.values.reference;
  if (!function) return absl::OkStatus();
  const bool on_host = !request_.sent.reference_on_device() && !IsKernel(*function);
  const BoundFunction::Options options = {.own_worker = true,
                                          .restarts = restarts_,
                                          .may_share_worker = true,
                                          .device = on_host ? kCpu : request_.device,
                                          .moves_tensors = on_host};
  auto made = BoundFunction::Create(home_, lease_, *function, request_.values.arguments, options);
  if (!made.ok()) return WithContext(made.status(), "the reference");
  if (!(*made)->has_own_worker()) WarnOfSharing(options.device);
  checker_.SetReference(*std::move(made));
  return absl::OkStatus();
}

void Lineup::WarnOfSharing(DLDevice device) {
  warnings_.insert(Cat(ToString(device), " admits only one process, so the functions ran in the ",
                       "session's own worker, where they share memory and globals"));
}

absl::Status Lineup::StartOver() {
  for (Side& side : sides_) {
    if (side.bound != nullptr) FARCALL_RETURN_IF_ERROR(side.bound->TearDown());
    side = {.function = side.function,
            .label = side.label,
            .options = side.options,
            .findings = {.changed_inputs = side.findings.changed_inputs},
            .restores_outputs = side.findings.may_skip_work};
  }
  varies_inputs_ = request_.controls.vary_inputs();
  return absl::OkStatus();
}

absl::Status Lineup::Renew(stats::Renewal renewal, uint64_t placement) {
  // Linux hands out first the pages that were freed last. All the old workers go before any new one
  // comes, or each side would get its own pages back, round after round.
  std::vector<Side*> renewed;
  for (Side& side : sides_) {
    if (renewal != stats::Renewal::kWorkers || !GetsNewWorkers(side)) continue;
    const absl::Status status = side.bound->TearDown();
    FARCALL_RETURN_IF_ERROR(request_.compares() ? WithContext(status, side.label) : status);
    renewed.push_back(&side);
  }
  if (request_.compares() && request_.values.may_fix_addresses) {
    for (Side& side : sides_) side.options.layout = placement;
  }
  // Ending and starting take most of a renewal, and all the workers can do each at the same time.
  for (Side* side : renewed) side->bound->Kill();
  for (Side* side : renewed) side->bound.reset();
  for (Side* side : renewed) {
    FARCALL_ASSIGN_OR_RETURN(side->next_worker,
                             home_.CreateSibling(side->options.environment, side->options.restarts,
                                                 side->options.layout));
  }
  Reorder();
  return ForEach([&](Side& side) {
    absl::Status status = SetUp(side, placement);
    if (!std::exchange(may_do_without_, false) || status.ok()) return status;
    // The module has state that a new worker would lack, or the server has no room for one.
    if (KindOf(status) != ErrorKind::kLost && KindOf(status) != ErrorKind::kOverQuota)
      return status;
    side.bound.reset();
    side.options.own_worker = false;
    side.workers = 0;
    return SetUp(side, placement);
  });
}

absl::Status Lineup::SetUp(Side& side, uint64_t placement) {
  if (side.bound == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(
        side.bound, BoundFunction::Create(home_, lease_, side.function, request_.values.arguments,
                                          side.options, placement, std::move(side.next_worker)));
    ++side.workers;
  } else if (side.bound->can_rebind()) {
    FARCALL_RETURN_IF_ERROR(side.bound->Rebind(placement));
  } else {
    return absl::OkStatus();
  }
  if (side.options.own_worker && !side.bound->has_own_worker()) {
    side.options.own_worker = false;
    WarnOfSharing(side.options.device);
  }
  if (!side.options.in_place) {
    FARCALL_RETURN_IF_ERROR(checker_.CheckKnown(*side.bound, side.findings).status());
  }
  if (!side.first_changed) side.first_changed = side.findings.changed_inputs.size();
  if (request_.restores()) {
    side.bound->RestoreBeforeEachCall(side.findings.changed_inputs, side.restores_outputs);
  }
  if (varies_inputs_) Shuffle(side, BoundFunction::Shuffling::kOn);
  if (!side.options.in_place) return absl::OkStatus();
  ipc::Batch batch;
  batch.set_times(1);
  return side.bound->Time(batch).status();
}

stats::Renewal Lineup::MostRenewal() const {
  const auto can_rebind = [](const Side& side) { return side.bound->can_rebind(); };
  if (std::ranges::any_of(sides_, GetsNewWorkers)) return stats::Renewal::kWorkers;
  return std::ranges::any_of(sides_, can_rebind) ? stats::Renewal::kTensors
                                                 : stats::Renewal::kNothing;
}

// Without restoring, what a call leaves in a tensor is meant for the next.
void Lineup::Shuffle(Side& side, BoundFunction::Shuffling shuffling) const {
  side.bound->ShuffleBeforeEachCall(
      shuffling, request_.restores() ? std::set<size_t>() : side.findings.changed_inputs);
}

void Lineup::VaryInputs() {
  varies_inputs_ = true;
  for (Side& side : sides_) Shuffle(side, BoundFunction::Shuffling::kOn);
}

absl::Status Lineup::ForEach(absl::FunctionRef<absl::Status(Side&)> step) {
  if (!request_.compares()) return step(sides_.front());
  for (Side* side : order_) {
    FARCALL_RETURN_IF_ERROR(WithContext(step(*side), side->label));
    side->bound->Suspend();
  }
  return absl::OkStatus();
}

}  // namespace farcall::server
