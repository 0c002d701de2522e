// The plug-in that runs models on LiteRT's CPU back end.
#include "server/plugin/plugin.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "common/value/status.h"
#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/plugin/api.h"

namespace farcall::server::litert {
namespace {

// A model with no signatures has this one, for its first subgraph.
constexpr size_t kOnlySignature = 0;

using Owned = std::unique_ptr<void, void (*)(Handle)>;

// LiteRT's views of one call's tensors. Nothing is copied.
struct Buffers {
  explicit Buffers(std::vector<Tensor> given) : tensors(std::move(given)) {
    const Api& api = LiteRt();
    const Transcript transcript;
    for (const Tensor& tensor : tensors) {
      const TensorType type = TypeOf(tensor);
      transcript.Check(api.CreateTensorBufferFromHostMemory(
                           &type, tensor.data(), tensor.byte_size(), nullptr, &raw.emplace_back()),
                       ErrorKind::kUnsupported, Cat("take ", RetValue(tensor).TypeName()).c_str());
      owned.emplace_back(raw.back(), api.DestroyTensorBuffer);
    }
  }

  std::vector<Tensor> tensors;
  std::vector<Owned> owned;
  std::vector<Handle> raw;
};

// LiteRT keeps the last buffers that it was given, and refuses to outgrow them, so other shapes
// need another of these.
class Compiled final : public CompiledModel {
 public:
  Compiled(Tensor file, int threads, const std::vector<Shape>& inputs, size_t output_count)
      : file_(std::move(file)), input_count_(inputs.size()), output_count_(output_count) {
    const Transcript transcript;
    const auto check = [&](Status status) {
      transcript.Check(status, ErrorKind::kUnsupported, "run the model");
    };
    Handle made = nullptr;
    transcript.Check(
        api_.CreateModelFromBuffer(api_.environment, file_.data(), file_.byte_size(), &made),
        ErrorKind::kBadModule, "read the model, which may be damaged");
    model_.reset(made);

    check(api_.CreateOptions(&made));
    options_.reset(made);
    check(api_.SetOptionsHardwareAccelerators(options_.get(), kCpuAccelerator));
    const std::string toml = Cat("num_threads = ", threads, "\n");
    check(api_.CreateOpaqueOptions("cpu_options", strdup(toml.c_str()), std::free, &made));
    check(api_.AddOpaqueOptions(options_.get(), made));

    check(api_.CreateCompiledModel(api_.environment, model_.get(), options_.get(), &made));
    compiled_.reset(made);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Layout layout = LayoutOf(inputs[i]);
      if (layout.rank == 0) continue;
      check(api_.CompiledModelResizeInputTensorNonStrict(made, kOnlySignature, i, layout.sizes,
                                                         layout.rank));
    }
  }

  std::vector<Shape> OutputShapes() const override {
    if (output_count_ == 0) return {};
    // LiteRT writes an output's sizes without looking at its rank, so there is room for too many.
    std::vector<Layout> layouts(output_count_ + internal::kMaxRank / kMaxRank);
    const Transcript transcript;
    transcript.Check(api_.GetCompiledModelOutputTensorLayouts(compiled_.get(), kOnlySignature,
                                                              output_count_, layouts.data(), true),
                     ErrorKind::kUnsupported, "run the model");
    std::vector<Shape> shapes;
    for (const Layout& layout : std::span(layouts).first(output_count_)) {
      if (layout.rank > kMaxRank) {
        throw Error(ErrorKind::kUnsupported,
                    Cat("LiteRT cannot return a tensor of more than ", kMaxRank, " axes"));
      }
      shapes.emplace_back(layout.sizes, layout.sizes + layout.rank);
    }
    return shapes;
  }

  Runner Bind(std::vector<Tensor> tensors) const override {
    return [this, buffers = std::make_shared<Buffers>(std::move(tensors))](uint64_t times) {
      Run(buffers->raw.data(), times);
    };
  }

 private:
  // `buffers` has the inputs, then the outputs.
  void Run(Handle* buffers, uint64_t times) const {
    const Transcript transcript;
    Status status = 0;
    for (; times != 0 && status == 0; --times) {
      status = api_.RunCompiledModel(compiled_.get(), kOnlySignature, input_count_, buffers,
                                     output_count_, buffers + input_count_);
    }
    // That is LiteRT's word for a buffer of the caller's, which it cannot resize during a run.
    if (status != 0 &&
        (transcript.Mentions("Custom allocation") || transcript.Mentions("custom allocation"))) {
      throw Error(ErrorKind::kUnsupported,
                  "LiteRT cannot return an output whose shape depends on the data");
    }
    transcript.Check(status, ErrorKind::kRaised, "finish the run");
  }

  const Api& api_ = LiteRt();
  const Tensor file_;
  const size_t input_count_;
  const size_t output_count_;
  Owned model_{nullptr, api_.DestroyModel};
  Owned options_{nullptr, api_.DestroyOptions};
  Owned compiled_{nullptr, api_.DestroyCompiledModel};
};

class CpuEngine final : public Engine {
 public:
  std::string Name() const override {
    return Cat("LiteRT (ABI ", LiteRt().version, ") with XNNPACK");
  }

  std::unique_ptr<CompiledModel> Compile(Tensor tflite, int threads,
                                         const std::vector<Shape>& input_shapes,
                                         size_t output_count) const override {
    return std::make_unique<Compiled>(std::move(tflite), threads, input_shapes, output_count);
  }
};

}  // namespace

FARCALL_PLUGIN(Engine, CpuEngine);

}  // namespace farcall::server::litert
