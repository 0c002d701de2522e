// One function that is bound to its arguments in one worker, to be timed or inspected.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_CONTENDER_H_
#define FARCALL_SERVER_GATEWAY_BENCH_CONTENDER_H_

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/gateway/bench/turn.h"
#include "server/gateway/executor.h"
#include "server/loaders/callable.h"

namespace farcall::server {

// Whether another worker could be given `value`.
bool IsPortable(ArgValue value);

// A batch, as the worker reported it and as the gateway saw it.
struct Lap {
  double call_ns() const { return static_cast<double>(reported.timed_ns()) / times; }
  // The whole batch by the worker's clock, with its preparation.
  double inner_ns() const {
    return static_cast<double>(reported.timed_ns()) + static_cast<double>(reported.untimed_ns());
  }
  // The share of that in which no other process had the CPU.
  double own_share() const {
    return 1 - std::min(1.0, static_cast<double>(reported.wait_ns()) / std::max(inner_ns(), 1.0));
  }

  ipc::Lap reported;
  uint64_t times = 0;
  double outer_ns = 0;
};

class Contender {
 public:
  struct Options {
    bool own_worker = false;
    std::vector<std::string> environment;  // Of that worker.
    bool in_place = false;
    bool on_host = false;  // The function gets its tensors there, wherever the caller's are.
    ipc::Bind bind;
  };

  // A tensor among the arguments, on the host. The function gets the copy, or its twin.
  struct Input {
    Tensor original;
    Operand copy;
  };

  // `function` and `arguments` are values of `home`. It and `turn` must outlive the contender.
  static absl::StatusOr<std::unique_ptr<Contender>> Create(Executor& home, Turn& turn,
                                                           ArgValue function,
                                                           std::span<const RetValue> arguments,
                                                           const Options& options);

  absl::StatusOr<Lap> Time(const ipc::Batch& batch);

  // One call, with `contents` in the inputs and poison in the outputs. It
  // fails if the function wrote outside a tensor, or went on writing after it returned. The
  // result's tensors are still the worker's to change.
  absl::StatusOr<RetValue> Inspect(std::span<const Tensor> contents, double& call_ns);
  // Gives the inputs their original contents.
  absl::Status Reset();
  // Brings back what the calls have left in the tensors on accelerators.
  absl::Status Pull();
  // The name of an `out` tensor that still holds nothing but poison.
  std::optional<std::string> UnwrittenOutput() const;

  // Stops its worker, if it has its own, until the next batch. Its threads then disturb nobody.
  void Suspend();

  const std::string& name() const { return name_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  // Whether each call gets the first contents of its `inout` tensors.
  bool restores() const { return options_.bind.restore(); }
  uint64_t tensor_bytes() const;
  const std::map<std::string, int64_t>& dimensions() const { return dimensions_; }
  const RuntimeInUse& runtime() const { return runtime_; }

 private:
  // The checks work on the host, so a tensor on an accelerator has a twin there.
  struct Twins {
    Tensor host;
    Tensor placed;
  };

  Contender(Executor& home, Turn& turn, Options options)
      : home_(home), executor_(&home), turn_(turn), options_(std::move(options)) {}

  absl::StatusOr<RetValue> BringTensor(const Tensor& given);
  absl::StatusOr<Tensor> HostTwinOf(const Tensor& tensor);
  bool IsTwin(const Tensor& host) const;
  absl::Status Push();
  void Resume();

  absl::StatusOr<RetValue> Bring(ArgValue object);
  absl::Status Bind(RetValue function, const std::vector<RetValue>& arguments);
  Spacing NextSpacing();
  absl::Status TurnOnGuardPages();
  absl::StatusOr<RetValue> Run(Job job, const ipc::Batch& batch, Lap& lap);

  Executor& home_;
  // Values go before the executor that made them.
  std::unique_ptr<Executor> own_executor_;
  Executor* executor_;
  Turn& turn_;
  const Options options_;
  std::string name_;
  std::map<const FarcallObject*, Tensor> brought_;  // What the function gets for each tensor.
  std::vector<Twins> twins_;
  std::vector<Input> inputs_;
  std::vector<Operand> operands_;
  std::map<std::string, int64_t> dimensions_;
  RuntimeInUse runtime_;
  RetValue function_;
  RetValue stopwatch_;
  std::vector<RetValue> guard_pages_;
  size_t spaced_tensors_ = 0;
  bool suspended_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_CONTENDER_H_
