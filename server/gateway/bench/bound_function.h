// One function that is bound to its arguments in one worker, to be timed or inspected.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_BOUND_FUNCTION_H_
#define FARCALL_SERVER_GATEWAY_BENCH_BOUND_FUNCTION_H_

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/types/range.h"
#include "common/types/signature.h"
#include "server/gateway/bench/device_lease.h"
#include "server/gateway/executor/executor.h"
#include "server/ipc/guards.h"
#include "server/ipc/operand.h"

namespace farcall::server {

// Whether another worker could be given `value`. Closures and opaque objects cannot move.
bool IsPortable(ArgValue value);

// The times of one batch of calls, as the worker reported them and as the gateway saw them.
struct BatchTimes {
  // The time of one call.
  double call_ns() const { return static_cast<double>(reported.timed_ns()) / times; }
  // The same without the host's noise. More noise than time must have fallen outside the calls.
  double net_call_ns() const {
    if (reported.noise_ns() >= reported.timed_ns()) return call_ns();
    return static_cast<double>(reported.timed_ns() - reported.noise_ns()) / times;
  }
  // The whole batch by the worker's clock, with its preparation.
  double inner_ns() const {
    return static_cast<double>(reported.timed_ns()) + static_cast<double>(reported.untimed_ns());
  }
  // The share of that in which no other process had the CPU.
  double own_share() const {
    return 1 - std::min(1.0, static_cast<double>(reported.wait_ns()) / std::max(inner_ns(), 1.0));
  }

  ipc::Lap reported;
  uint64_t times = 0;   // The calls in the batch.
  double outer_ns = 0;  // The whole batch by the gateway's clock.
};

// Sets a function up for a benchmark: it starts a worker if one is asked for, copies the tensor
// arguments there, and has the worker bind them once. After that the function can be timed in
// batches, or called once so that its results can be checked.
//
// One benchmark owns it, and only that session's thread may call it.
class BoundFunction {
 public:
  struct Options {
    bool own_worker = false;               // Run in a new worker, and not in the session's.
    std::vector<std::string> environment;  // Of that worker.
    uint64_t layout = 0;                   // Of that worker. See WorkerProcess::Options.
    uint32_t threads = 0;                  // For a model there, or 0.
    ModuleRestarts restarts;               // The changed modules that it may load.
    // Use the session's worker instead, if no other process can open `device`.
    bool may_share_worker = false;
    DLDevice device = kCpu;      // Where the function works.
    bool in_place = false;       // The function gets the caller's own tensors, and not copies.
    bool moves_tensors = false;  // They go to `device`, wherever the caller's are.
    ipc::Bind bind;
  };

  // A tensor among the arguments. Both tensors here are on the host.
  struct Input {
    Tensor original;                      // What the caller passed. Nothing changes it.
    Operand copy;                         // What the function gets, or the host's mirror of that.
    size_t argument = 0;                  // The index of the first argument that holds it.
    std::optional<types::Bounds> bounds;  // Its range, if the signature gives one.
    bool may_be_shuffled = false;         // See MayBeShuffled.
  };

  enum class Shuffling { kOff, kOn, kPretended };  // See ipc::Refills.

  // `home` is the session's executor, and `function` and `arguments` are its values. `home`,
  // `lease` and `arguments` must outlive the result. `placement` is a seed, which decides where the
  // tensors and the stack lie.
  // `started`, if given, is the sibling of `home` that is to be its own worker.
  static absl::StatusOr<std::unique_ptr<BoundFunction>> Create(
      Executor& home, DeviceLease& lease, ArgValue function, std::span<const RetValue> arguments,
      const Options& options, uint64_t placement = 0, std::unique_ptr<Executor> started = nullptr);

  // Starts afresh with new tensors, but in the same worker, where the module keeps its state.
  absl::Status Rebind(uint64_t placement);
  // Whether that is possible. The caller's own tensors cannot move.
  bool can_rebind() const { return !options_.in_place; }

  // Runs one timed batch. A polling gateway would disturb a sample; see OperationContext::polls.
  absl::StatusOr<BatchTimes> Time(ipc::Batch batch, int polls = 0);
  // Ends the sampling that a batch has started. All in the result but the tensors' sizes is the
  // worker's word.
  absl::StatusOr<v1::Profile> EndProfile();

  // Makes one call, with `contents` in the inputs and poison in the outputs, and gives its result.
  // It fails if the function wrote outside a tensor, or went on writing after it returned. The
  // worker can still change the result's tensors, so copy what you keep.
  absl::StatusOr<RetValue> Inspect(std::span<const Tensor> contents, double& call_ns);
  // Gives the inputs their original contents.
  absl::Status Reset();
  // Copies the tensors on accelerators to their mirrors on the host.
  absl::Status Pull();
  // Fails if the last Inspect, which was given `contents`, left an `out` tensor unwritten. An
  // integer output may rightly look like poison, so it may call the function once more to tell.
  absl::Status CheckOutputsWritten(std::span<const Tensor> contents);
  // The function's own part of `result`, if that is a number, a bool or a string. Otherwise null.
  RetValue OwnScalar(ArgValue result) const;
  // `result`, with each float as a value of the type that the signature declares.
  RetValue WithDeclaredPrecision(ArgValue result) const;

  // Gives each timed call from now on the original contents of these inputs, and with `outputs`,
  // poison in its `out` tensors. With `in_place` there are no inputs, and it restores each tensor
  // that the function may change.
  void RestoreBeforeEachCall(const std::set<size_t>& inputs, bool outputs);
  // Says whether the timed calls from now on get a new order of the elements in those inputs that
  // may be shuffled. It leaves out those in `except`.
  void ShuffleBeforeEachCall(Shuffling shuffling, const std::set<size_t>& except);
  // The names of the tensors that those two have chosen.
  std::vector<std::string> restored() const { return NamesOf(refills_.restore()); }
  std::vector<std::string> shuffled() const { return NamesOf(refills_.shuffle()); }

  // Stops its worker, if it has its own, until the next batch. Its threads then disturb nobody.
  void Suspend();
  // Has its own worker begin to end. Only the destructor may follow.
  void Kill();
  // Runs the function's tear-down, if it has one. It must be bound again before it is next called.
  absl::Status TearDown();

  const std::string& name() const { return name_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  bool has_own_worker() const { return own_executor_ != nullptr; }
  // Whether the calling thread of a CPU seems to do all of the work. It needs one Inspect.
  bool has_one_thread() const {
    return !has_other_threads_ && options_.device.device_type == kDLCPU;
  }
  uint64_t tensor_bytes() const;
  const std::map<std::string, int64_t>& dimensions() const { return dimensions_; }
  const RuntimeInUse& runtime() const { return runtime_; }

 private:
  // The gateway cannot read an accelerator's memory, so each tensor there has a mirror on the host.
  // Push copies from the mirrors, and Pull to them.
  struct Mirror {
    Tensor host;
    Tensor placed;
  };

  BoundFunction(Executor& home, DeviceLease& lease, Options options)
      : home_(home), executor_(&home), lease_(lease), options_(std::move(options)) {}

  absl::Status StartOwnWorker(std::unique_ptr<Executor> own);
  absl::Status Place(uint64_t placement);
  absl::Status ReadSignature(std::vector<RetValue> arguments);
  absl::StatusOr<RetValue> BringTensor(const Tensor& given);
  absl::StatusOr<Tensor> HostMirrorOf(const Tensor& tensor);
  bool IsMirror(const Tensor& host) const;
  absl::Status Push();
  void PoisonOutputs();
  void Resume();

  absl::StatusOr<RetValue> Bring(ArgValue object);
  absl::Status Bind(const std::vector<RetValue>& arguments, uint32_t stack_offset);
  std::vector<std::string> NamesOf(const google::protobuf::RepeatedField<uint32_t>& operands) const;
  Spacing NextSpacing();
  absl::Status TurnOnGuardPages();
  absl::StatusOr<RetValue> Run(Job job, const ipc::Batch& batch, BatchTimes& measured,
                               int polls = 0);

  Executor& home_;
  // It is declared before the values below, because they must be destroyed first.
  std::unique_ptr<Executor> own_executor_;
  Executor* executor_;
  DeviceLease& lease_;
  const Options options_;
  std::string name_;
  std::string signature_text_;
  bool is_prepared_ = false;                        // It may have a set-up and a tear-down.
  std::span<const RetValue> arguments_;             // The caller's.
  std::map<const FarcallObject*, Tensor> brought_;  // What the function gets for each tensor.
  std::vector<Mirror> mirrors_;
  std::vector<Input> inputs_;
  std::vector<Operand> operands_;  // All tensors of the call, with the outputs.
  std::map<std::string, int64_t> dimensions_;
  std::optional<types::Signature> signature_;
  types::Bindings bindings_;
  ipc::Refills refills_;
  bool has_new_refills_ = false;  // The worker has yet to be told of them.
  bool has_other_threads_ = false;
  char poison_ = ipc::kPoison;
  RuntimeInUse runtime_;
  RetValue function_;
  RetValue stopwatch_;
  std::vector<RetValue> guard_pages_;
  size_t spaced_tensors_ = 0;
  bool suspended_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_BOUND_FUNCTION_H_
