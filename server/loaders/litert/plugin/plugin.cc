// The plug-in that runs models on LiteRT's CPU back end.
#include "server/plugin/plugin.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "common/value/status.h"
#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/plugin/api.h"
#include "server/loaders/litert/plugin/own_operators.h"

namespace farcall::server::litert {
namespace {

// A model with no signatures has this one, for its first subgraph.
constexpr size_t kOnlySignature = 0;

using Owned = std::unique_ptr<void, void (*)(Handle)>;

// LiteRT's views of one call's tensors. Nothing is copied.
struct Buffers {
  explicit Buffers(std::vector<Buffer> given) : buffers(std::move(given)) {
    const Api& api = LiteRt();
    const Transcript transcript;
    for (const Buffer& buffer : buffers) {
      const Tensor& tensor = buffer.tensor;
      const BufferType type = TypeOf(buffer);
      transcript.Check(api.CreateTensorBufferFromHostMemory(
                           &type, tensor.data(), tensor.byte_size(), nullptr, &raw.emplace_back()),
                       ErrorKind::kUnsupported, Cat("take ", RetValue(tensor).TypeName()).c_str());
      owned.emplace_back(raw.back(), api.DestroyTensorBuffer);
    }
  }

  std::vector<Buffer> buffers;
  std::vector<Owned> owned;
  std::vector<Handle> raw;
};

// LiteRT keeps the last buffers that it was given, and refuses to outgrow them, so other shapes
// need another of these.
class Compiled final : public CompiledModel {
 public:
  Compiled(const TfliteFile& file, const CompileOptions& options, const std::vector<Shape>& inputs,
           size_t output_count)
      : file_(file.bytes), input_count_(inputs.size()), output_count_(output_count) {
    const Transcript transcript;
    const auto check = [&](Status status) {
      transcript.Check(status, ErrorKind::kUnsupported, "run the model");
    };
    transcript.Check(Read(file.state_bytes), ErrorKind::kBadModule,
                     "read the model, which may be damaged");

    Handle made = nullptr;
    check(api_.CreateOptions(&made));
    options_.reset(made);
    check(api_.SetOptionsHardwareAccelerators(options_.get(), kCpuAccelerator));
    check(own_operators_.Register(options_.get()));
    const auto set = [&](const char* group, const std::string& toml) {
      check(api_.CreateOpaqueOptions(group, strdup(toml.c_str()), std::free, &made));
      check(api_.AddOpaqueOptions(options_.get(), made));
    };
    set("cpu_options", Cat("num_threads = ", options.threads, "\n"));
    const std::string runtime =
        Cat(options.keeps_order ? "disable_delegate_clustering = true\n" : "",
            options.traces_builtins ? "enable_profiling = true\n" : "");
    if (!runtime.empty()) set("runtime_options_string", runtime);

    check(api_.CreateCompiledModel(api_.environment, model_.get(), options_.get(), &made));
    compiled_.reset(made);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Layout layout = LayoutOf(inputs[i]);
      if (layout.rank == 0) continue;
      check(api_.CompiledModelResizeInputTensorNonStrict(made, kOnlySignature, i, layout.sizes,
                                                         layout.rank));
    }
    if (!options.traces_builtins) return;
    check(api_.CompiledModelGetProfiler(compiled_.get(), &profiler_));
    check(api_.StartProfiler(profiler_));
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

  Runner Bind(std::vector<Buffer> given) override {
    return [this, buffers = std::make_shared<Buffers>(std::move(given))](uint64_t times) {
      Run(buffers->raw.data(), times);
    };
  }

  bool IsSinkPlanned() const override { return own_operators_.is_sink_planned; }
  const std::vector<Sunk>& sunk() const override { return own_operators_.sunk; }

  std::vector<uint64_t> TakeClockReadings() override {
    std::vector<uint64_t> readings = own_operators_.clock_readings;
    own_operators_.clock_readings.clear();  // It keeps its room, so that a clock never allocates.
    return readings;
  }

  std::set<size_t> BuiltinOperators() const override {
    const Transcript transcript;
    const auto check = [&](Status status) {
      transcript.Check(status, ErrorKind::kUnsupported, "profile the model");
    };
    int count = 0;
    check(api_.GetNumProfilerEvents(profiler_, &count));
    std::vector<ProfilerEvent> events(count);
    check(api_.GetProfilerEvents(profiler_, count, events.data()));
    std::set<size_t> places;
    for (const ProfilerEvent& event : events) {
      if (event.type == kBuiltinOperatorEvent && event.subgraph == 0)
        places.insert(event.operator_index);
    }
    return places;
  }

 private:
  // LiteRT reads a file twice: into a graph for its compiler plug-ins, which refuses what an LSTM
  // needs, and later into its interpreter, which runs it. So that is hidden from the first. The
  // Transcript keeps other threads from reading the file meanwhile.
  Status Read(const std::vector<size_t>& state_bytes) {
    auto* const bytes = file_.data<uint8_t>();
    std::map<size_t, uint8_t> hidden;
    for (const size_t at : state_bytes) hidden.emplace(at, std::exchange(bytes[at], 0));
    Handle made = nullptr;
    const Status status =
        api_.CreateModelFromBuffer(api_.environment, bytes, file_.byte_size(), &made);
    model_.reset(made);
    for (const auto& [at, byte] : hidden) bytes[at] = byte;
    return status;
  }

  // `buffers` has the inputs, then the outputs.
  void Run(Handle* buffers, uint64_t times) const {
    const Transcript transcript;
    Status status = 0;
    for (; times != 0 && status == 0; --times) {
      status = api_.RunCompiledModel(compiled_.get(), kOnlySignature, input_count_, buffers,
                                     output_count_, buffers + input_count_);
    }
    transcript.Check(status, ErrorKind::kRaised, "finish the run");
  }

  const Api& api_ = LiteRt();
  const Tensor file_;
  const size_t input_count_;
  const size_t output_count_;
  OwnOperators own_operators_;
  Handle profiler_ = nullptr;  // `compiled_` owns it.
  Owned model_{nullptr, api_.DestroyModel};
  Owned options_{nullptr, api_.DestroyOptions};
  Owned compiled_{nullptr, api_.DestroyCompiledModel};
};

class CpuEngine final : public Engine {
 public:
  std::string Name() const override {
    return Cat("LiteRT (ABI ", LiteRt().version, ") with XNNPACK");
  }

  std::unique_ptr<CompiledModel> Compile(const TfliteFile& file, const CompileOptions& options,
                                         const std::vector<Shape>& input_shapes,
                                         size_t output_count) const override {
    return std::make_unique<Compiled>(file, options, input_shapes, output_count);
  }
};

}  // namespace

FARCALL_PLUGIN(Engine, CpuEngine);

}  // namespace farcall::server::litert
