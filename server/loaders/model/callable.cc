#include "server/loaders/model/callable.h"

#include <algorithm>
#include <mutex>

#include "common/types/check.h"
#include "common/value/elements.h"
#include "server/loaders/frame.h"
#include "server/loaders/model/describe.h"
#include "server/loaders/model/file.h"

namespace farcall::server::model {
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
  Module compiled;
};

class GraphCallable final : public Callable {
 public:
  GraphCallable(std::string name, std::shared_ptr<const Model> model, Graph graph,
                const std::string& signature, Module engine, int threads)
      : name_(std::move(name)),
        model_(std::move(model)),
        graph_(std::move(graph)),
        computed_(graph_.Computed()),
        own_signature_(ValueOrThrow(types::Signature::Parse(SignatureText(graph_)))),
        signature_(signature.empty() ? own_signature_
                                     : ValueOrThrow(types::Signature::Parse(signature))),
        has_callers_signature_(!signature.empty()),
        engine_(std::move(engine)),
        runtime_{engine_["name"]().As<std::string>(), threads} {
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

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override;
  std::string signature() const override { return signature_.text(); }

 private:
  class Inference;

  // Only the last is kept, since each has its own copy of the weights, packed for the CPU.
  std::shared_ptr<const Program> ProgramFor(const std::vector<Shape>& shapes) const {
    const std::lock_guard lock(mutex_);
    if (program_ != nullptr && program_->input_shapes == shapes) return program_;
    program_.reset();
    if (!tflite_.defined()) tflite_ = WriteTflite(*model_, graph_);
    const auto compiled =
        engine_["compile"](tflite_, runtime_.threads, shapes, computed_.size()).As<Module>();
    program_ = std::make_shared<Program>(
        Program{shapes, compiled["output_shapes"]().As<std::vector<Shape>>(), compiled});
    return program_;
  }

  void Forget() const {
    const std::lock_guard lock(mutex_);
    program_.reset();
  }

  const std::string name_;
  const std::shared_ptr<const Model> model_;
  const Graph graph_;
  const std::vector<NodeId> computed_;
  const types::Signature own_signature_;
  const types::Signature signature_;
  const bool has_callers_signature_;
  const Module engine_;
  const RuntimeInUse runtime_;
  std::vector<DLDataType> input_dtypes_;
  std::vector<DLDataType> output_dtypes_;  // Of `computed_`.

  mutable std::mutex mutex_;
  mutable Tensor tflite_;
  mutable std::shared_ptr<const Program> program_;
};

class GraphCallable::Inference final : public Invocation {
 public:
  Inference(const GraphCallable& function, PackedArgs args)
      : function_(function),
        bindings_(ValueOrThrow(types::CheckArguments(function.signature_, args))) {
    ThrowIfError(types::CheckArguments(function.own_signature_, args).status());
    std::vector<Shape> shapes;
    for (size_t i = 0; i < args.size(); ++i) {
      shapes.push_back(tensors_.emplace_back(Admit(i, args[i])).shape());
    }
    program_ = function.ProgramFor(shapes);
    for (size_t i = 0; i < function.computed_.size(); ++i) {
      tensors_.push_back(Tensor::Empty(program_->output_shapes[i], function.output_dtypes_[i]));
    }
    run_ = program_->compiled["bind"](tensors_).As<PackedFunc>();
  }

  absl::Status Run(uint64_t times) override {
    absl::Status status = Catch([&] { run_(times); });
    if (status.ok()) return status;
    function_.Forget();  // The runtime may have stopped in the middle of planning.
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
    const auto shapes = program_->compiled["output_shapes"]().As<std::vector<Shape>>();
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i] == program_->output_shapes[i]) continue;
      function_.Forget();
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
  const types::Bindings bindings_;
  std::vector<Tensor> tensors_;  // The inputs, then those of `computed_`.
  std::shared_ptr<const Program> program_;
  PackedFunc run_;
};

absl::StatusOr<std::unique_ptr<Invocation>> GraphCallable::Bind(PackedArgs args) const {
  auto bound = Catch([&] { return std::make_unique<Inference>(*this, args); });
  if (!bound.ok()) return WithContext(bound.status(), name_);
  return *std::move(bound);
}

}  // namespace

std::shared_ptr<const Callable> MakeGraphCallable(std::string name,
                                                  std::shared_ptr<const Model> model, Graph graph,
                                                  const std::string& signature, Module engine,
                                                  int threads) {
  return std::make_shared<GraphCallable>(std::move(name), std::move(model), std::move(graph),
                                         signature, std::move(engine), threads);
}

}  // namespace farcall::server::model
