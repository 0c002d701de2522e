#include "server/loaders/litert/callable.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "server/loaders/litert/profile.h"
#include "server/loaders/litert/program.h"
#include "server/loaders/litert/rewrite.h"
#include "server/loaders/models/signatures.h"
#include "server/loaders/models/start_costs.h"

namespace farcall::server::litert {
namespace {

// Why the runtime would not give this value, or not every time. Empty if it would.
std::string_view WhyNotReturnable(const Graph& graph, NodeId id) {
  if (graph.nodes[id].type->sparse) return "it is sparse";
  if (graph.nodes[id].As<Scratch>()) return "nothing writes it";
  return UnpacksWeights(graph, id) ? "it is weights, which the runtime unpacks for itself" : "";
}

void RequirePassable(const Graph& graph, NodeId id) {
  const TensorType& type = *graph.nodes[id].type;
  if (type.is_string() || ParseDataType(type.dtype)) return;
  throw Error(ErrorKind::kUnsupported, Cat(graph.Mention(id), " is of ", type.dtype,
                                           ", which cannot be passed or returned"));
}

class GraphCallable final : public Callable {
 public:
  GraphCallable(GraphFunction function, const Engine& engine)
      : name_(std::move(function.name)),
        model_(std::move(function.model)),
        graph_(std::move(function.graph)),
        signatures_(graph_, function.signature),
        has_state_(function.has_state),
        context_(std::move(function.context)),
        engine_(engine),
        runtime_{engine.Name(), function.threads},
        costs_(function.resident_before) {
    for (const NodeId id : graph_.inputs) RequirePassable(graph_, id);
    for (const NodeId id : graph_.Computed()) {
      RequirePassable(graph_, id);
      if (const std::string_view why = WhyNotReturnable(graph_, id); !why.empty()) {
        throw Error(ErrorKind::kUnsupported, Cat(graph_.Mention(id), " cannot be returned: ", why));
      }
    }
  }

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    return BindInference(args, /*own_variables=*/false);
  }
  absl::StatusOr<std::unique_ptr<Invocation>> BindForTiming(PackedArgs args) const override {
    return BindInference(args, /*own_variables=*/has_state_);
  }
  std::string signature() const override { return signatures_.text(); }

 private:
  class Inference;

  absl::StatusOr<std::unique_ptr<Invocation>> BindInference(PackedArgs args,
                                                            bool own_variables) const;

  Buffer Admit(size_t index, ArgValue argument) const {
    const TensorType& type = *graph_.nodes[graph_.inputs[index]].type;
    const std::string what = signatures_.Describe(index);
    if (!type.is_string()) return {models::AdmitTensor(argument, *ParseDataType(type.dtype), what)};
    return PackStrings(models::AdmitStrings(argument, type, what));
  }

  std::shared_ptr<Program> Compile(const std::vector<Buffer>& inputs) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const CompileOptions options = {.threads = runtime_.threads};
    if (written_ != nullptr) return std::make_shared<Program>(engine_, written_, options, inputs);
    std::shared_ptr<Program> program;
    const auto load = [&](Delivery delivery) {
      program.reset();
      costs_.Load([&] {
        auto written = std::make_shared<WrittenGraph>(*model_, graph_, delivery);
        program = std::make_shared<Program>(engine_, std::move(written), options, inputs);
      });
    };
    const bool may_need_sink = MayNeedSink(graph_);
    if (may_need_sink) load(Delivery::kThroughSink);
    if (!may_need_sink || (program->compiled->IsSinkPlanned() && !AlwaysNeedsSink(graph_))) {
      load(Delivery::kInPlace);
    }
    written_ = program->written;
    return program;
  }

  std::shared_ptr<Program> OwnProgramFor(const std::vector<Buffer>& inputs) const {
    const absl::MutexLock lock(&mutex_);
    return Compile(inputs);
  }

  // Only the last is kept, since each has its own copy of the weights, packed for the CPU.
  std::shared_ptr<Program> SharedProgramFor(const std::vector<Buffer>& inputs) const {
    const absl::MutexLock lock(&mutex_);
    if (program_ != nullptr) {
      if (program_->Takes(inputs)) return program_;
      if (has_state_ && program_->has_run) {
        throw Error(ErrorKind::kLost,
                    Cat("its variables have changed, and ",
                        program_->has_failed ? "were lost when a later run failed"
                                             : "inputs of another shape would reset them",
                        "; look the function up again to start with new ones"));
      }
    }
    program_.reset();
    return program_ = Compile(inputs);
  }

  const std::string name_;
  const std::shared_ptr<const Model> model_;
  const Graph graph_;
  const models::Signatures signatures_;
  const bool has_state_;
  const std::shared_ptr<ModuleContext> context_;
  const Engine& engine_;
  const RuntimeInUse runtime_;
  mutable models::StartCosts costs_;

  mutable absl::Mutex mutex_;
  mutable std::shared_ptr<const WrittenGraph> written_ ABSL_GUARDED_BY(mutex_);
  mutable std::shared_ptr<Program> program_ ABSL_GUARDED_BY(mutex_);
};

class GraphCallable::Inference final : public Invocation {
 public:
  Inference(const GraphCallable& function, PackedArgs args, bool own_variables)
      : function_(function),
        own_variables_(own_variables),
        bindings_(function.signatures_.Check(args)),
        inputs_(AdmitAll(args)),
        bound_(own_variables ? function.OwnProgramFor(inputs_) : function.SharedProgramFor(inputs_),
               inputs_) {}

  // LiteRT cannot reset a model's variables, so the model is compiled again.
  absl::Status BeforeBatch(bool checked) override {
    function_.costs_.NoteMemory();
    if (!checked || !own_variables_ || !bound_.program().has_run) return absl::OkStatus();
    return Named(Catch([this] { bound_.Replace(function_.OwnProgramFor(inputs_)); }));
  }

  absl::Status Run(uint64_t times) override {
    const absl::Status status =
        Catch([&] { function_.costs_.Run(times, [this](uint64_t some) { bound_.Run(some); }); });
    if (status.ok() && function_.has_state_ && !own_variables_) function_.context_->MarkChanged();
    return Named(status);
  }

  absl::StatusOr<RetValue> TakeResult() override {
    absl::StatusOr<std::vector<RetValue>> results = Catch([&] { return Collect(); });
    FARCALL_RETURN_IF_ERROR(Named(results.status()));
    return function_.signatures_.Return(function_.name_, bindings_, *std::move(results));
  }

  std::vector<Operand> Operands() const override {
    std::vector<Operand> operands;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].string_shape) continue;
      operands.push_back({function_.signatures_.NameOf(i), Operand::Role::kIn, inputs_[i].tensor});
    }
    for (const auto& [id, tensor] : bound_.outputs()) {
      operands.push_back({function_.graph_.Mention(id), Operand::Role::kOut, tensor});
    }
    return operands;
  }

  std::map<std::string, int64_t> Dimensions() const override { return bindings_.dimensions; }
  RuntimeInUse Runtime() const override { return function_.runtime_; }

  absl::Status Explain(uint64_t budget_ns, v1::Profile& profile) override {
    function_.costs_.Report(*profile.mutable_model());
    const ProfiledCall call = {function_.engine_, *function_.model_, *bound_.program().written,
                               inputs_, function_.runtime_.threads};
    return Named(Catch([&] { ProfileOperators(call, budget_ns, *profile.mutable_model()); }));
  }

 private:
  absl::Status Named(const absl::Status& status) const {
    return WithContext(status, function_.name_);
  }

  std::vector<Buffer> AdmitAll(PackedArgs args) {
    std::vector<Buffer> inputs;
    for (size_t i = 0; i < args.size(); ++i) {
      inputs.push_back(function_.Admit(i, args[i]));
      arguments_[function_.graph_.inputs[i]] = RetValue(args[i]);
    }
    return inputs;
  }

  std::vector<RetValue> Collect() const {
    std::map<NodeId, RetValue> values = bound_.Results();
    values.insert(arguments_.begin(), arguments_.end());
    return models::ResultsOf(function_.graph_, values);
  }

  const GraphCallable& function_;
  const bool own_variables_;
  const types::Bindings bindings_;
  std::map<NodeId, RetValue> arguments_;
  const std::vector<Buffer> inputs_;
  BoundProgram bound_;
};

absl::StatusOr<std::unique_ptr<Invocation>> GraphCallable::BindInference(PackedArgs args,
                                                                         bool own_variables) const {
  auto bound = Catch([&] { return std::make_unique<Inference>(*this, args, own_variables); });
  if (!bound.ok()) return WithContext(bound.status(), name_);
  return *std::move(bound);
}

}  // namespace

std::shared_ptr<const Callable> MakeGraphCallable(GraphFunction function, const Engine& engine) {
  return std::make_shared<GraphCallable>(std::move(function), engine);
}

}  // namespace farcall::server::litert
