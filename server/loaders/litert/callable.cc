#include "server/loaders/litert/callable.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "absl/synchronization/mutex.h"
#include "common/types/check.h"
#include "common/value/elements.h"
#include "server/call/frame.h"
#include "server/loaders/litert/describe.h"
#include "server/loaders/litert/file.h"

namespace farcall::server::litert {
namespace {

// Why the runtime would not give this value, or not every time. Empty if it would.
std::string_view WhyNotReturnable(const Graph& graph, const Node& node) {
  if (node.type->sparse) return "it is sparse";
  if (node.As<Scratch>()) return "nothing writes it";
  const auto* op = node.As<Operator>();
  if (op == nullptr || node.operands.size() != 1 || node.from() == kNoNode) return "";
  const bool unpacks =
      op->opcode.code == OperatorCode::kDequantize || op->opcode.code == OperatorCode::kDensify;
  const bool once = unpacks && graph.nodes[node.from()].As<Constant>();
  return once ? "it is weights, which the runtime unpacks for itself" : "";
}

DLDataType DtypeOf(const Graph& graph, NodeId id) {
  const std::string& name = graph.nodes[id].type->dtype;
  if (const std::optional<DLDataType> dtype = ParseDataType(name)) return *dtype;
  throw Error(ErrorKind::kUnsupported,
              Cat(graph.Mention(id), " is of ", name, ", which cannot be passed or returned"));
}

Tensor CopyOf(const Tensor& tensor) {
  Tensor copy = Tensor::Empty(tensor.shape(), tensor.dtype());
  CopyElements(tensor, copy);
  return copy;
}

// The engine's form of a graph, for inputs of one shape each.
struct Program {
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;
  std::unique_ptr<CompiledModel> compiled;
  std::atomic<bool> has_run = false;
  std::atomic<bool> has_failed = false;  // The runtime may have stopped in the middle of planning.
};

class GraphCallable final : public Callable {
 public:
  GraphCallable(GraphFunction function, const Engine& engine)
      : name_(std::move(function.name)),
        model_(std::move(function.model)),
        graph_(std::move(function.graph)),
        computed_(graph_.Computed()),
        own_signature_(ValueOrThrow(types::Signature::Parse(SignatureText(graph_)))),
        signature_(function.signature.empty()
                       ? own_signature_
                       : ValueOrThrow(types::Signature::Parse(function.signature))),
        has_callers_signature_(!function.signature.empty()),
        has_state_(function.has_state),
        context_(std::move(function.context)),
        engine_(engine),
        runtime_{engine.Name(), function.threads} {
    if (signature_.function().parameters.size() != graph_.inputs.size() ||
        signature_.plan().arguments.size() != graph_.inputs.size()) {
      ThrowIfError(BadArgument("a model's signature has its inputs and no other parameter, as in ",
                               own_signature_.text()));
    }
    for (const NodeId id : graph_.inputs) input_dtypes_.push_back(DtypeOf(graph_, id));
    for (const NodeId id : computed_) {
      output_dtypes_.push_back(DtypeOf(graph_, id));
      if (const std::string_view why = WhyNotReturnable(graph_, graph_.nodes[id]); !why.empty()) {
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
  std::string signature() const override { return signature_.text(); }

 private:
  class Inference;

  absl::StatusOr<std::unique_ptr<Invocation>> BindInference(PackedArgs args,
                                                            bool own_variables) const;

  std::shared_ptr<Program> Compile(const std::vector<Shape>& shapes) const {
    std::call_once(written_, [this] { tflite_ = WriteTflite(*model_, graph_); });
    auto program = std::make_shared<Program>();
    program->input_shapes = shapes;
    program->compiled = engine_.Compile(tflite_, runtime_.threads, shapes, computed_.size());
    program->output_shapes = program->compiled->OutputShapes();
    return program;
  }

  // Only the last is kept, since each has its own copy of the weights, packed for the CPU.
  std::shared_ptr<Program> SharedProgramFor(const std::vector<Shape>& shapes) const {
    const absl::MutexLock lock(&mutex_);
    if (program_ != nullptr) {
      if (program_->input_shapes == shapes && !program_->has_failed) return program_;
      if (has_state_ && program_->has_run) {
        throw Error(ErrorKind::kLost,
                    Cat("its variables have changed, and ",
                        program_->has_failed ? "were lost when a later run failed"
                                             : "inputs of another shape would reset them",
                        "; look the function up again to start with new ones"));
      }
    }
    program_.reset();
    return program_ = Compile(shapes);
  }

  const std::string name_;
  const std::shared_ptr<const Model> model_;
  const Graph graph_;
  const std::vector<NodeId> computed_;
  const types::Signature own_signature_;
  const types::Signature signature_;
  const bool has_callers_signature_;
  const bool has_state_;
  const std::shared_ptr<ModuleContext> context_;
  const Engine& engine_;
  const RuntimeInUse runtime_;
  std::vector<DLDataType> input_dtypes_;
  std::vector<DLDataType> output_dtypes_;  // Of `computed_`.

  mutable std::once_flag written_;
  mutable Tensor tflite_;
  mutable absl::Mutex mutex_;
  mutable std::shared_ptr<Program> program_ ABSL_GUARDED_BY(mutex_);
};

class GraphCallable::Inference final : public Invocation {
 public:
  Inference(const GraphCallable& function, PackedArgs args, bool own_variables)
      : function_(function),
        own_variables_(own_variables),
        bindings_(ValueOrThrow(types::CheckArguments(function.signature_, args))) {
    ThrowIfError(types::CheckArguments(function.own_signature_, args).status());
    std::vector<Shape> shapes;
    for (size_t i = 0; i < args.size(); ++i) {
      shapes.push_back(tensors_.emplace_back(Admit(i, args[i])).shape());
    }
    program_ = own_variables ? function.Compile(shapes) : function.SharedProgramFor(shapes);
    for (size_t i = 0; i < function.computed_.size(); ++i) {
      tensors_.push_back(Tensor::Empty(program_->output_shapes[i], function.output_dtypes_[i]));
    }
    run_ = program_->compiled->Bind(tensors_);
  }

  // LiteRT cannot reset a model's variables, so the model is compiled again.
  absl::Status BeforeBatch(bool checked) override {
    if (!checked || !own_variables_ || !program_->has_run) return absl::OkStatus();
    const auto reset = [this] {
      std::shared_ptr<Program> fresh = function_.Compile(program_->input_shapes);
      run_ = fresh->compiled->Bind(tensors_);
      program_ = std::move(fresh);
    };
    return WithContext(Catch(reset), function_.name_);
  }

  absl::Status Run(uint64_t times) override {
    const absl::Status status = Catch([&] { run_(times); });
    (status.ok() ? program_->has_run : program_->has_failed) = true;
    if (status.ok() && function_.has_state_ && !own_variables_) function_.context_->MarkChanged();
    return WithContext(status, function_.name_);
  }

  absl::StatusOr<RetValue> TakeResult() override {
    absl::StatusOr<RetValue> result = Catch([&] { return Collect(); });
    if (!result.ok()) return WithContext(result.status(), function_.name_);
    // The runtime knows the shapes better than the file, whose own may be stale.
    if (!function_.has_callers_signature_) return result;
    return CheckResult(function_.name_, function_.signature_, bindings_, *std::move(result));
  }

  std::vector<Operand> Operands() const override {
    const size_t input_count = function_.graph_.inputs.size();
    std::vector<Operand> operands;
    for (const Tensor& tensor : tensors_) {
      const size_t i = operands.size();
      operands.push_back(
          i < input_count
              ? Operand{function_.own_signature_.argument(i).name, Operand::Role::kIn, tensor}
              : Operand{function_.graph_.Mention(function_.computed_[i - input_count]),
                        Operand::Role::kOut, tensor});
    }
    return operands;
  }

  std::map<std::string, int64_t> Dimensions() const override { return bindings_.dimensions; }
  RuntimeInUse Runtime() const override { return function_.runtime_; }

 private:
  // A signature cannot give a dtype without a rank. A client's tensors never need the copy.
  Tensor Admit(size_t index, ArgValue argument) const {
    auto tensor = argument.As<Tensor>();
    const DLDataType dtype = function_.input_dtypes_[index];
    if (!tensor.defined() || !internal::Same(tensor.dtype(), dtype) ||
        !internal::Same(tensor.device(), kCpu)) {
      ThrowIfError(BadArgument(function_.own_signature_.Describe(index), " must be a tensor of ",
                               internal::ShortName(dtype), " on the CPU, but is ",
                               argument.TypeName()));
    }
    const bool aligned = reinterpret_cast<uintptr_t>(tensor.data()) % internal::kAlignment == 0;
    return aligned && tensor.is_contiguous() ? tensor : CopyOf(tensor);
  }

  // LiteRT writes into tensors that were made before the run, and does not object to a smaller one.
  void RequirePlannedShapes() const {
    const std::vector<Shape> shapes = program_->compiled->OutputShapes();
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i] == program_->output_shapes[i]) continue;
      program_->has_failed = true;
      throw Error(ErrorKind::kUnsupported,
                  Cat("LiteRT cannot return ", function_.graph_.Mention(function_.computed_[i]),
                      ", whose shape depends on the data"));
    }
  }

  RetValue Collect() const {
    RequirePlannedShapes();
    const Graph& graph = function_.graph_;
    std::vector<RetValue> results;
    std::set<NodeId> returned(graph.inputs.begin(), graph.inputs.end());
    for (const NodeId output : graph.Results()) {
      const NodeId from = graph.nodes[output].from();
      const auto place = [&](const std::vector<NodeId>& ids) -> size_t {
        return std::ranges::find(ids, from) - ids.begin();
      };
      const size_t input = place(graph.inputs);
      const Tensor& tensor =
          tensors_[input < graph.inputs.size() ? input : input + place(function_.computed_)];
      // No result shares its memory with another, or with an argument.
      results.emplace_back(returned.insert(from).second ? tensor : CopyOf(tensor));
    }
    if (results.size() > 1) return List::Tuple(std::move(results));
    return results.empty() ? RetValue() : std::move(results[0]);
  }

  const GraphCallable& function_;
  const bool own_variables_;
  const types::Bindings bindings_;
  std::vector<Tensor> tensors_;  // The inputs, then those of `computed_`.
  std::shared_ptr<Program> program_;
  CompiledModel::Runner run_;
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
