// The plug-in that runs models on ONNX Runtime's CPU back end.
#include "server/plugin/plugin.h"

#include "common/posix/file.h"
#include "server/loaders/onnx/engine.h"
#include "server/loaders/onnx/plugin/api.h"
#include "server/loaders/onnx/plugin/trace.h"
#include "server/loaders/onnx/plugin/values.h"

namespace farcall::server::onnx {
namespace {

std::vector<const char*> Pointers(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

class SessionCall final : public Call {
 public:
  SessionCall(Handle session, const std::vector<Feed>& feeds, std::vector<std::string> outputs)
      : session_(session),
        feeds_(feeds),
        output_names_(std::move(outputs)),
        fetched_(Pointers(output_names_)),
        outputs_(fetched_.size()) {
    for (const Feed& feed : feeds_) {
      Owned value = ToRuntime(feed);
      if (value == nullptr) continue;
      fed_.push_back(feed.name.c_str());
      inputs_.push_back(owned_.emplace_back(std::move(value)).get());
    }
  }
  SessionCall(const SessionCall&) = delete;
  SessionCall& operator=(const SessionCall&) = delete;
  ~SessionCall() override { ReleaseOutputs(); }

  // The runtime allocates the outputs, since their shapes may depend on the data.
  void Run(uint64_t times) override {
    for (; times != 0; --times) {
      ReleaseOutputs();
      api_.Check(api_.Run(session_, nullptr, fed_.data(), inputs_.data(), inputs_.size(),
                          fetched_.data(), fetched_.size(), outputs_.data()),
                 ErrorKind::kRaised, "finish the run");
    }
  }

  std::vector<RetValue> Results() const override {
    std::vector<RetValue> results;
    results.reserve(outputs_.size());
    for (Handle output : outputs_) results.push_back(FromRuntime(output));
    return results;
  }

 private:
  void ReleaseOutputs() {
    for (Handle& output : outputs_) api_.ReleaseValue(std::exchange(output, nullptr));
  }

  const Api& api_ = Ort();
  Handle session_;
  const std::vector<Feed> feeds_;  // The inputs borrow from these.
  const std::vector<std::string> output_names_;
  std::vector<const char*> fed_;
  std::vector<Owned> owned_;
  std::vector<Handle> inputs_;
  const std::vector<const char*> fetched_;
  std::vector<Handle> outputs_;  // Owned.
};

class RuntimeSession final : public LoadedModel {
 public:
  RuntimeSession(std::string_view file, const LoadOptions& options) {
    const auto check = [&](Status status) {
      api_.Check(status, ErrorKind::kUnsupported, "load the model");
    };
    Handle made = nullptr;
    check(api_.CreateSessionOptions(&made));
    const Owned settings(made, api_.ReleaseSessionOptions);
    check(api_.SetIntraOpNumThreads(settings.get(), options.threads));
    if (!options.weights_folder.empty()) {
      check(api_.AddSessionConfigEntry(settings.get(),
                                       "session.model_external_initializers_file_folder_path",
                                       options.weights_folder.c_str()));
    }
    if (!options.trace_folder.empty())
      check(api_.EnableProfiling(settings.get(), (options.trace_folder / "trace").c_str()));
    check(api_.CreateSessionFromArray(api_.environment, file.data(), file.size(), settings.get(),
                                      &made));
    session_.reset(made);
  }

  std::unique_ptr<Call> Bind(const std::vector<Feed>& feeds,
                             std::vector<std::string> outputs) const override {
    return std::make_unique<SessionCall>(session_.get(), feeds, std::move(outputs));
  }

  std::vector<std::vector<OperatorRun>> TakeTrace() override {
    const auto check = [&](Status status) {
      api_.Check(status, ErrorKind::kUnsupported, "profile the model");
    };
    char* name = nullptr;
    check(api_.SessionEndProfiling(session_.get(), api_.allocator, &name));
    const std::filesystem::path path = name;
    check(api_.AllocatorFree(api_.allocator, name));
    return ReadTrace(ValueOrThrow(Mapping::OfFile(path)).view());
  }

 private:
  const Api& api_ = Ort();
  Owned session_{nullptr, api_.ReleaseSession};
};

class CpuEngine final : public Engine {
 public:
  std::string Name() const override { return Cat("ONNX Runtime ", Ort().version); }

  std::unique_ptr<LoadedModel> Load(std::string_view file,
                                    const LoadOptions& options) const override {
    return std::make_unique<RuntimeSession>(file, options);
  }
};

}  // namespace

FARCALL_PLUGIN(Engine, CpuEngine);

}  // namespace farcall::server::onnx
