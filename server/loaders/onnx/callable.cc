#include "server/loaders/onnx/callable.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "common/posix/file.h"
#include "server/call/module_context.h"
#include "server/loaders/models/signatures.h"
#include "server/loaders/models/start_costs.h"
#include "server/loaders/onnx/file.h"
#include "server/loaders/onnx/profile.h"

namespace farcall::server::onnx {
namespace {

class GraphCallable final : public Callable {
 public:
  GraphCallable(GraphFunction function, const Engine& engine)
      : function_(std::move(function)),
        signatures_(function_.graph, function_.signature),
        input_types_(ReadInputTypes(function_.model->file)),
        computed_(function_.graph.Computed()),
        engine_(engine),
        runtime_{engine.Name(), function_.options.threads},
        costs_(function_.resident_before) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override;
  std::string signature() const override { return signatures_.text(); }

 private:
  class Inference;

  std::unique_ptr<LoadedModel> Load(const LoadOptions& options) const {
    if (!function_.is_changed) return engine_.Load(function_.model->file, options);
    return engine_.Load(WriteModel(*function_.model, function_.graph), options);
  }

  const LoadedModel& Loaded() const {
    const absl::MutexLock lock(&mutex_);
    if (loaded_ == nullptr) {
      std::unique_ptr<LoadedModel> loaded;
      costs_.Load([&] { loaded = Load(function_.options); });
      loaded_ = std::move(loaded);
    }
    return *loaded_;
  }

  std::vector<Feed> Admit(PackedArgs args) const {
    std::vector<Feed> feeds;
    for (size_t i = 0; i < args.size(); ++i) {
      const models::Node& input = function_.graph.nodes[function_.graph.inputs[i]];
      Feed& feed = feeds.emplace_back(Feed{.name = input.name,
                                           .type = input_types_.at(input.name),
                                           .value = RetValue(args[i]),
                                           .description = signatures_.Describe(i)});
      if (input.type->is_string()) {
        feed.string_shape = models::AdmitStrings(args[i], *input.type, feed.description).shape;
      } else if (const std::optional<DLDataType> dtype = ParseDataType(input.type->dtype)) {
        feed.value = models::AdmitTensor(args[i], *dtype, feed.description);
      }
    }
    return feeds;
  }

  // ONNX Runtime must be asked for something, even if every result is an input.
  std::vector<std::string> Fetched() const {
    const models::Graph& graph = function_.graph;
    std::vector<std::string> names;
    names.reserve(computed_.size());
    for (const models::NodeId id : computed_) names.push_back(graph.nodes[id].name);
    if (const std::vector<models::NodeId> results = graph.Results();
        names.empty() && !results.empty()) {
      names.push_back(graph.nodes[graph.nodes[results[0]].from()].name);
    }
    return names;
  }

  const GraphFunction function_;
  const models::Signatures signatures_;
  const std::map<std::string, ValueType> input_types_;
  const std::vector<models::NodeId> computed_;
  const Engine& engine_;
  const RuntimeInUse runtime_;
  mutable models::StartCosts costs_;

  mutable absl::Mutex mutex_;
  mutable std::unique_ptr<LoadedModel> loaded_ ABSL_GUARDED_BY(mutex_);  // Once set, it stays.
};

class GraphCallable::Inference final : public Invocation {
 public:
  Inference(const GraphCallable& callable, PackedArgs args)
      : callable_(callable),
        bindings_(callable.signatures_.Check(args)),
        feeds_(callable.Admit(args)),
        call_(callable.Loaded().Bind(feeds_, callable.Fetched())) {}

  absl::Status BeforeBatch(bool /*checked*/) override {
    callable_.costs_.NoteMemory();
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t times) override {
    return Named(
        Catch([&] { callable_.costs_.Run(times, [this](uint64_t some) { call_->Run(some); }); }));
  }

  absl::StatusOr<RetValue> TakeResult() override {
    const absl::StatusOr<std::vector<RetValue>> fetched = Catch([&] { return call_->Results(); });
    FARCALL_RETURN_IF_ERROR(Named(fetched.status()));
    const models::Graph& graph = callable_.function_.graph;
    std::map<models::NodeId, RetValue> values;
    for (size_t i = 0; i < callable_.computed_.size(); ++i)
      values[callable_.computed_[i]] = (*fetched)[i];
    for (size_t i = 0; i < feeds_.size(); ++i) values[graph.inputs[i]] = feeds_[i].value;
    FARCALL_ASSIGN_OR_RETURN(auto results, Catch([&] { return models::ResultsOf(graph, values); }));
    return callable_.signatures_.Return(callable_.function_.name, bindings_, std::move(results));
  }

  // The runtime allocates the outputs in each run, so there are only inputs.
  std::vector<Operand> Operands() const override {
    std::vector<Operand> operands;
    for (size_t i = 0; i < feeds_.size(); ++i) {
      if (!feeds_[i].value.IsObjectRef<Tensor>()) continue;
      operands.push_back(
          {callable_.signatures_.NameOf(i), Operand::Role::kIn, feeds_[i].value.As<Tensor>()});
    }
    return operands;
  }

  std::map<std::string, int64_t> Dimensions() const override { return bindings_.dimensions; }
  RuntimeInUse Runtime() const override { return callable_.runtime_; }

  absl::Status Explain(uint64_t budget_ns, v1::Profile& profile) override {
    callable_.costs_.Report(*profile.mutable_model());
    FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder folder,
                             TemporaryFolder::Create(ModuleContext::SessionFolder()));
    LoadOptions options = callable_.function_.options;
    options.trace_folder = folder.path();
    return Named(Catch([&] {
      const std::unique_ptr<LoadedModel> traced = callable_.Load(options);
      const std::unique_ptr<Call> call = traced->Bind(feeds_, callable_.Fetched());
      ProfileOperators({*traced, *call, callable_.function_.graph.operators.size()}, budget_ns,
                       *profile.mutable_model());
    }));
  }

 private:
  absl::Status Named(const absl::Status& status) const {
    return WithContext(status, callable_.function_.name);
  }

  const GraphCallable& callable_;
  const types::Bindings bindings_;
  const std::vector<Feed> feeds_;
  const std::unique_ptr<Call> call_;
};

absl::StatusOr<std::unique_ptr<Invocation>> GraphCallable::Bind(PackedArgs args) const {
  auto bound = Catch([&] { return std::make_unique<Inference>(*this, args); });
  if (!bound.ok()) return WithContext(bound.status(), function_.name);
  return *std::move(bound);
}

}  // namespace

std::shared_ptr<const Callable> MakeGraphCallable(GraphFunction function, const Engine& engine) {
  return std::make_shared<GraphCallable>(std::move(function), engine);
}

}  // namespace farcall::server::onnx
