// What the loaders of models share: a module whose functions are a Model's entries.
#ifndef FARCALL_SERVER_LOADERS_MODELS_MODEL_MODULE_H_
#define FARCALL_SERVER_LOADERS_MODELS_MODEL_MODULE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/loaders/loader.h"
#include "server/loaders/models/graph.h"

namespace farcall::server::models {

// A subclass adds how to run an entry. A model can be listed without its runtime. The constructor
// and the subclass's methods throw a farcall::Error.
class ModelModule : public LoadedModule {
 public:
  // A Loader's `load`, for a subclass that is made from the file alone.
  template <typename Subclass>
  static absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
    auto module = Catch([&] { return std::make_unique<Subclass>(file); });
    if (!module.ok()) return WithContext(module.status(), file.name);
    return *std::move(module);
  }

  absl::StatusOr<std::vector<std::string>> FunctionNames() const final;
  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const final;
  std::string SignatureOf(const std::string& function) const final;
  bool TakesModelOptions(const std::string& function) const final;

 protected:
  // The result of `read` may borrow from its argument.
  ModelModule(const ModuleFile& file, Model (*read)(std::string_view contents));

  const std::shared_ptr<const Model>& model() const { return model_; }
  // As StartCosts takes it.
  uint64_t resident_before() const { return resident_before_; }

  // The plug-in that `opened` holds, or else an error that says what to do.
  template <typename Engine>
  const Engine& Require(const absl::StatusOr<Engine*>& opened) const {
    if (opened.ok()) return **opened;
    throw Error(ErrorKind::kUnsupported,
                Cat(name_, " is a model, but the server ", opened.status().message(),
                    "; install Farcall's server again"));
  }

 private:
  virtual std::shared_ptr<const Callable> CallableFor(const Entry& entry,
                                                      const FunctionRequest& request,
                                                      int threads) const = 0;
  virtual std::string RuntimeName() const = 0;

  const Entry& EntryOf(const std::string& function) const;
  Map Describe(const std::string& function, bool with_nodes) const;

  const std::string name_;
  const uint32_t threads_;
  const uint64_t resident_before_;
  std::shared_ptr<const Model> model_;
};

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_MODEL_MODULE_H_
