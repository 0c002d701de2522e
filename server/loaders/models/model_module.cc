#include "server/loaders/models/model_module.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "common/posix/file.h"
#include "server/loaders/models/describe.h"
#include "server/loaders/models/start_costs.h"

namespace farcall::server::models {
namespace {

// It is not listed, since it runs nothing.
constexpr std::string_view kDescribeFunction = "__graph__";
constexpr uint32_t kMostModelThreads = 4096;

// With 0, it is what the server's owner has chosen for OpenMP, or else 1.
int ThreadsFor(uint32_t asked) {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  if (asked == 0 && (variable == nullptr || !absl::SimpleAtoi(variable, &asked))) return 1;
  if (asked > kMostModelThreads) {
    ThrowIfError(BadArgument("threads may be ", kMostModelThreads, " at most, but is ", asked));
  }
  return std::max(static_cast<int>(asked), 1);
}

}  // namespace

ModelModule::ModelModule(const ModuleFile& file, Model (*read)(std::string_view))
    : name_(file.name), threads_(file.threads), resident_before_(StartCosts::ResidentBytes()) {
  const auto both = std::make_shared<std::pair<Mapping, Model>>(
      ValueOrThrow(Mapping::OfFile(file.path)), Model());
  if (both->first.view().starts_with("version https://git-lfs")) {
    throw Error(ErrorKind::kBadModule, "it is a Git LFS pointer, not a model; run `git lfs pull`");
  }
  both->second = read(both->first.view());
  model_ = {both, &both->second};
}

absl::StatusOr<std::vector<std::string>> ModelModule::FunctionNames() const {
  std::vector<std::string> names;
  for (const Entry& entry : model_->entries) names.push_back(entry.name);
  return names;
}

absl::StatusOr<std::shared_ptr<const Callable>> ModelModule::FindFunction(
    const FunctionRequest& request) const {
  if (request.name == kDescribeFunction) {
    const auto describe = [this](const std::string& function, bool nodes) {
      return Describe(function, nodes);
    };
    return MakeCallable(
        request.name,
        PackedFunc::FromTyped(describe, request.name, "(function: str, nodes: bool) -> Map[any]"),
        request.signature);
  }
  FARCALL_ASSIGN_OR_RETURN(const Entry* entry, Catch([&] { return &EntryOf(request.name); }));
  const uint32_t threads = request.model.threads != 0 ? request.model.threads : threads_;
  auto callable = Catch([&] { return CallableFor(*entry, request, ThreadsFor(threads)); });
  FARCALL_RETURN_IF_ERROR(WithContext(callable.status(), request.name));
  return callable;
}

std::string ModelModule::SignatureOf(const std::string& function) const {
  return SignatureText(model_->GraphOf(EntryOf(function)));
}

bool ModelModule::TakesModelOptions(const std::string& function) const {
  return function != kDescribeFunction;
}

const Entry& ModelModule::EntryOf(const std::string& function) const {
  const auto entry = std::ranges::find(model_->entries, function, &Entry::name);
  if (entry != model_->entries.end()) return *entry;
  throw Error(ErrorKind::kNotFound, Cat(name_, " has no function '", function, "'"));
}

Map ModelModule::Describe(const std::string& function, bool with_nodes) const {
  std::map<std::string, RetValue> fields =
      DescribeGraph(*model_, model_->GraphOf(EntryOf(function)), with_nodes);
  const absl::StatusOr<std::string> runtime = Catch([&] { return RuntimeName(); });
  fields["runtime"] = runtime.ok() ? RetValue(*runtime) : RetValue();
  fields["threads"] = ThreadsFor(threads_);
  return Map::Of(std::move(fields));
}

}  // namespace farcall::server::models
