// Loads an .onnx model. Its graph is the function `main`, which ONNX Runtime runs.
#include "server/loaders/loader.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/synchronization/mutex.h"
#include "common/onnx/external_weights.h"
#include "common/posix/file.h"
#include "server/loaders/models/model_module.h"
#include "server/loaders/onnx/callable.h"
#include "server/loaders/onnx/file.h"
#include "server/plugin/plugin.h"

namespace farcall::server::onnx {
namespace {

namespace fs = std::filesystem;

class OnnxModule final : public models::ModelModule {
 public:
  explicit OnnxModule(const ModuleFile& file)
      : ModelModule(file, ReadModel),
        weight_files_(farcall::onnx::WeightFiles(model()->file)),
        // Only a file that was on the device already has kept its extension.
        weights_folder_(file.path.has_extension() ? file.path.parent_path()
                                                  : ModuleContext::SessionFolder()) {}

 private:
  using Lookup = std::tuple<std::vector<std::string>, std::string, int>;

  // A model can take seconds to load and keeps no state, so a repeated lookup shares the last
  // one's.
  std::shared_ptr<const Callable> CallableFor(const models::Entry& entry,
                                              const FunctionRequest& request,
                                              int threads) const override {
    const absl::MutexLock lock(&mutex_);
    Lookup lookup = {request.model.outputs, request.signature, threads};
    if (last_ != nullptr && last_lookup_ == lookup) return last_;
    RequireWeights();
    models::Graph graph = model()->GraphOf(entry);
    const bool picks = !request.model.outputs.empty();
    if (picks) {
      graph.PickOutputs(request.model.outputs);
      graph.Prune();
    }
    last_ = MakeGraphCallable(
        {.name = request.name,
         .model = model(),
         .graph = std::move(graph),
         .is_changed = picks,
         .signature = request.signature,
         .options = {threads, weight_files_.empty() ? fs::path() : weights_folder_},
         .resident_before = resident_before()},
        OpenEngine());
    last_lookup_ = std::move(lookup);
    return last_;
  }

  void RequireWeights() const {
    for (const std::string& file : weight_files_) {
      if (const auto opened = InputFile::Open(weights_folder_ / file); !opened.ok()) {
        throw Error(ErrorKind::kBadModule,
                    Cat("the model keeps weights in '", absl::Utf8SafeCHexEscape(file),
                        "', which the server cannot read; put that in the session's folder, or "
                        "beside a registered model and under an --allow-read"));
      }
    }
  }

  std::string RuntimeName() const override { return OpenEngine().Name(); }
  const Engine& OpenEngine() const { return Require(OpenPlugin<Engine>("onnx")); }

  const std::set<std::string> weight_files_;
  const fs::path weights_folder_;

  mutable absl::Mutex mutex_;
  mutable Lookup last_lookup_ ABSL_GUARDED_BY(mutex_);
  mutable std::shared_ptr<const Callable> last_ ABSL_GUARDED_BY(mutex_);
};

// The format has no magic number.
bool Accepts(const ModuleFile& file) { return file.extension == ".onnx"; }

}  // namespace

const Loader kLoader = {Accepts, models::ModelModule::Load<OnnxModule>};

}  // namespace farcall::server::onnx
