// Runs random calls through an Executor with real workers and no network, and compares each outcome
// with a model. A kill, a timeout or a cancel is injected at each step in turn. A step is any point
// at which the executor calls out: to ask whether to stop, to read the clock, to sleep, to enroll a
// worker, to hand out memory or to deliver an outcome.
#include <csignal>
#include <map>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "common/value/elements.h"
#include "server/gateway/session/gateway.h"

namespace farcall::server {
namespace {

enum class Fault { kKill, kTimeout, kCancel };

// A function of tests/modules/counted.cc, and how a call of it ends if nothing interferes.
struct Behaviour {
  const char* name;
  std::optional<ErrorKind> error;
  double weight;
};

constexpr Behaviour kBehaviours[] = {
    {"returns", std::nullopt, 6},
    {"allocates", std::nullopt, 3},
    {"makes_closure", std::nullopt, 2},
    {"closure", std::nullopt, 3},  // The last one that was made, or else `returns`.
    {"raises", ErrorKind::kRaised, 1},
    {"overruns", ErrorKind::kWrongResult, 1},
    {"exits", ErrorKind::kCrashed, 1},
    {"hangs", ErrorKind::kTimedOut, 0.7},
};

using Program = std::vector<std::vector<const Behaviour*>>;  // Batches of calls.

Program RandomProgram(uint32_t seed, int batches) {
  std::mt19937 random(seed);
  std::vector<double> weights;
  for (const Behaviour& behaviour : kBehaviours) weights.push_back(behaviour.weight);
  std::discrete_distribution<size_t> pick(weights.begin(), weights.end());
  Program program(batches);
  for (auto& batch : program) {
    batch.resize(1 + random() % 7);
    for (const Behaviour*& call : batch) call = &kBehaviours[pick(random)];
  }
  return program;
}

// Stands in for the session, and injects a fault at each of the steps that it was given.
class Saboteur final : public SessionHooks {
 public:
  void Arm(std::map<int, Fault> faults) {
    faults_ = std::move(faults);
    steps_ = 0;
  }

  void Step() const {
    const auto due = faults_.find(steps_++);
    if (due == faults_.end()) return;
    if (due->second == Fault::kCancel) {
      cancelled_through_ = oldest_operation + steps_ % 3;
      return;
    }
    ++blows_;
    if (due->second == Fault::kTimeout) skew_ += std::chrono::hours(2);
    if (due->second == Fault::kKill && worker_ != nullptr) worker_->Signal(SIGKILL);
  }

  absl::Status Interruption(uint64_t operation) override {
    Step();
    return IsCancelled(operation) ? Failure(ErrorKind::kCancelled, "cancelled") : absl::OkStatus();
  }
  Clock::time_point Now() const override {
    Step();
    return Clock::now() + skew_;
  }
  void BeforeSleep() override { Step(); }
  std::shared_ptr<void> Enroll(const Process& worker) override {
    worker_ = &worker;
    Step();
    return {nullptr, [this](void*) {
              worker_ = nullptr;
              ++workers_ended_;
            }};
  }

  bool IsCancelled(uint64_t operation) const {
    return operation != 0 && operation <= cancelled_through_;
  }
  int steps() const { return steps_; }
  int blows() const { return blows_; }  // The kills and timeouts so far.
  int workers_ended() const { return workers_ended_; }

  uint64_t oldest_operation = 1;  // That has no outcome yet.

 private:
  std::map<int, Fault> faults_;
  const Process* worker_ = nullptr;
  int workers_ended_ = 0;
  // SessionHooks::Now is const, and is a step too.
  mutable int steps_ = 0;
  mutable int blows_ = 0;
  mutable uint64_t cancelled_through_ = 0;
  mutable Duration skew_{0};
};

// One run of a program, in a session of its own.
class Trial {
 public:
  explicit Trial(Gateway& gateway) : executor_(ValueOrThrow(gateway.TakeExecutor())) {
    executor_->Attach(saboteur_, nullptr);
    const RetValue module =
        ValueOrThrow(executor_->Load({"counted", FARCALL_BUILD "/tests/modules/counted.so"}, {}));
    for (const Behaviour& behaviour : kBehaviours) {
      v1::FindFunction find;
      find.set_name(behaviour.name == std::string("closure") ? "returns" : behaviour.name);
      functions_[behaviour.name] = ValueOrThrow(executor_->FindFunction({module, find}, {}));
    }
    runs_ = ValueOrThrow(executor_->NewTensor(*wire::Layout::Of({1000}, DataTypeOf<int>(), kCpu)));
    std::ranges::fill(BytesOf(runs_), 0);
  }

  // Returns how many steps it took.
  int Run(const Program& program, std::map<int, Fault> faults) {
    saboteur_.Arm(std::move(faults));
    for (const auto& batch : program) RunBatch(batch);
    for (const auto& [operation, runs] : runs_when_answered_) {
      EXPECT_EQ(RunsOf(operation), runs) << "operation " << operation << " ran after its outcome";
    }
    for (const auto& [operation, tensor] : tensors_) {
      EXPECT_TRUE(executor_->ToHost(tensor, {}).ok());
      EXPECT_EQ(
          std::count(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size(), operation),
          operation + 1);
    }
    return saboteur_.steps();
  }

 private:
  int RunsOf(uint64_t operation) const { return runs_.data<int32_t>()[operation]; }

  void RunBatch(const std::vector<const Behaviour*>& batch) {
    std::vector<Job> jobs;
    for (const Behaviour* behaviour : batch) {
      Job& job = jobs.emplace_back();
      const uint64_t operation = saboteur_.oldest_operation + jobs.size() - 1;
      const bool hangs = behaviour->error == ErrorKind::kTimedOut;
      job.task.set_call(true);
      job.context = {behaviour->name, operation,
                     hangs ? Duration(std::chrono::milliseconds(2)) : std::chrono::hours(1)};
      job.subject = functions_[behaviour->name];
      job.arguments = {runs_, operation};
      job.on_allocate = [this](const auto&) { saboteur_.Step(); };
    }
    const std::optional<int> closure_worker = closure_worker_;
    executor_->Run(jobs, [&](Job& job, const absl::StatusOr<RetValue>& outcome, const auto&) {
      ASSERT_EQ(job.context.operation, saboteur_.oldest_operation++);
      const bool lost = job.context.name == "closure" && closure_worker &&
                        *closure_worker != saboteur_.workers_ended();
      Compare(*batch[&job - jobs.data()], lost, job.context.operation, outcome);
      saboteur_.Step();
    });
    EXPECT_EQ(saboteur_.oldest_operation, jobs.back().context.operation + 1);
  }

  // The model. `lost` says that the function was made by a worker that has ended since.
  void Compare(const Behaviour& behaviour, bool lost, uint64_t operation,
               const absl::StatusOr<RetValue>& outcome) {
    SCOPED_TRACE(Cat(operation, ": ", behaviour.name, " gave ", outcome.status().ToString()));
    const int runs = runs_when_answered_[operation] = RunsOf(operation);
    ASSERT_LE(runs, 1);
    const auto error = outcome.ok() ? std::nullopt : std::optional(KindOf(outcome.status()));
    if (error == ErrorKind::kCancelled) {
      EXPECT_TRUE(saboteur_.IsCancelled(operation));
    } else if (error == ErrorKind::kLost) {
      EXPECT_TRUE(lost);
      EXPECT_EQ(runs, 0);
    } else if (error != behaviour.error) {
      // A kill or a timeout costs one call at most. That of a worker's start is kInternal.
      EXPECT_TRUE(error == ErrorKind::kCrashed || error == ErrorKind::kTimedOut ||
                  error == ErrorKind::kInternal);
      EXPECT_LE(++casualties_, saboteur_.blows());
    } else if (error != ErrorKind::kCrashed && error != ErrorKind::kTimedOut) {
      EXPECT_FALSE(lost);
      EXPECT_EQ(runs, 1);
      if (outcome.ok()) Keep(operation, *outcome);
    }
  }

  void Keep(uint64_t operation, const RetValue& result) {
    if (result.IsObjectRef<Tensor>()) {
      tensors_[operation] = result.As<Tensor>();
    } else if (WorkerObject::Of(result) != nullptr) {
      functions_["closure"] = result;
      closure_worker_ = saboteur_.workers_ended();
    } else {
      EXPECT_EQ(result.As<uint64_t>(), operation);
    }
  }

  Saboteur saboteur_;
  const std::unique_ptr<Executor> executor_;
  std::map<std::string, RetValue> functions_;
  Tensor runs_;

  std::map<uint64_t, int> runs_when_answered_;
  std::map<uint64_t, Tensor> tensors_;
  std::optional<int> closure_worker_;  // How many had ended when the closure was made.
  int casualties_ = 0;
};

class ExecutorModel : public testing::TestWithParam<uint32_t> {
 protected:
  ExecutorModel() {
    Config config;
    config.cache_folder = folder_.path();
    config.worker_command = {FARCALL_BUILD "/bin/farcall-worker"};
    config.readable = {FARCALL_BUILD "/tests/modules"};
    config.max_memory = 64 << 20;
    config.max_worker_memory = 1 << 30;
    config.poll = Duration::zero();  // So that every wait is a step.
    gateway_ = ValueOrThrow(Gateway::Create(std::move(config)));
  }

  int Run(const Program& program, std::map<int, Fault> faults) {
    const int steps = Trial(*gateway_).Run(program, std::move(faults));
    EXPECT_EQ(gateway_->tensor_bytes(), 0);
    return steps;
  }

 private:
  const TemporaryFolder folder_ = ValueOrThrow(TemporaryFolder::Create());
  std::unique_ptr<Gateway> gateway_;
};

TEST_P(ExecutorModel, OneFaultAtEachStep) {
  const Program program = RandomProgram(GetParam(), 3);
  const int steps = Run(program, {});
  for (int step = 0; step < steps && !HasFailure(); ++step) {
    for (const Fault fault : {Fault::kKill, Fault::kTimeout, Fault::kCancel}) {
      SCOPED_TRACE(Cat("fault ", static_cast<int>(fault), " at step ", step));
      Run(program, {{step, fault}});
    }
  }
}

TEST_P(ExecutorModel, ManyFaultsInALongProgram) {
  std::mt19937 random(GetParam());
  std::map<int, Fault> faults;
  for (int step = 0; step < 5000; step += 1 + random() % 30) {
    faults[step] = static_cast<Fault>(random() % 3);
  }
  Run(RandomProgram(GetParam(), 140), faults);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ExecutorModel, testing::Values(1, 2, 3));

}  // namespace
}  // namespace farcall::server
