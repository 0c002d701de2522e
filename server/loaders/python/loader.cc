// Loads a .py file into the device's own Python. Its functions are the module's.
#include "server/loaders/loader.h"

#include "server/loaders/python/callable.h"

namespace farcall::server::python {
namespace {

// Asks bridge.py's Module whether its globals have changed.
class GlobalsWatch final : public ChangeDetector {
 public:
  explicit GlobalsWatch(Object module) : module_(std::move(module)) {}

  Change Poll() override {
    const auto changed =
        Catch([&] { return module_.CallMethod("has_changed").Decoded().As<bool>(); });
    if (!changed.ok()) return Change::kPossible;
    return *changed ? Change::kCertain : Change::kNone;
  }

 private:
  const Object module_;
};

class PythonModule final : public LoadedModule {
 public:
  PythonModule(const ModuleFile& file, Object module)
      : name_(file.name),
        module_(std::move(module)),
        watch_(std::make_shared<GlobalsWatch>(module_)) {
    file.context->Watch(watch_);
  }

  absl::StatusOr<std::vector<std::string>> FunctionNames() const override {
    return Catch(
        [&] { return module_.CallMethod("names").Decoded().As<std::vector<std::string>>(); });
  }

  std::string SignatureOf(const std::string& function) const override {
    return Catch([&] { return Describe(function)[0].As<std::string>(); }).value_or("");
  }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    return Catch([&] {
      const List about = Describe(request.name);
      auto callable = MakePythonCallable(
          {request.name, module_.CallMethod("function", {Object::OfBytes(request.name)}),
           about[1].As<std::vector<std::string>>()},
          request.signature.empty() ? about[0].As<std::string>() : request.signature);
      ThrowIfError(WithContext(callable.status(), request.name));
      return *std::move(callable);
    });
  }

 private:
  // Its own signature, and the names of the parameters that it requires.
  List Describe(const std::string& function) const {
    const RetValue about = module_.CallMethod("describe", {Object::OfBytes(function)}).Decoded();
    if (!about.is_null()) return about.As<List>();
    throw Error(ErrorKind::kNotFound, Cat(name_, " has no function '", function, "'"));
  }

  const std::string name_;
  const Object module_;
  const std::shared_ptr<GlobalsWatch> watch_;
};

bool Accepts(const ModuleFile& file) { return file.extension == ".py"; }

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  const absl::StatusOr<const Interpreter*> python = Catch([] { return &Interpreter::Get(); });
  if (!python.ok()) {
    return Failure(KindOf(python.status()), file.name, " is a Python module, but ",
                   python.status().message());
  }
  FARCALL_ASSIGN_OR_RETURN(Object module, Catch([&] {
                             return (*python)->bridge.CallMethod(
                                 "Module",
                                 {Object::OfBytes(file.name), Object::OfBytes(file.contents)});
                           }));
  return std::make_unique<PythonModule>(file, std::move(module));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::python
