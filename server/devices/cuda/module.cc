#include "server/devices/cuda/module.h"

#include <algorithm>

#include "server/devices/cuda/entries.h"

namespace farcall::server::cuda {
namespace {

constexpr size_t kLogSize = 64 << 10;

class CudaProgram final : public Program {
 public:
  CudaProgram(const Gpu& gpu, CUmodule module, const std::string& code)
      : gpu_(gpu), module_(module) {
    for (auto& [name, parameters] : ReadEntries(code)) {
      Entry entry = {.parameters = std::move(parameters)};
      if (api.cuModuleGetFunction(&entry.kernel, module, name.c_str()) == CUDA_SUCCESS) {
        entries_.emplace(name, std::move(entry));
      }
    }
  }

  ~CudaProgram() override {
    const Current current(gpu_.context);
    api.cuModuleUnload(module_);
  }

  std::vector<std::string> Names() const override {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) names.push_back(name);
    return names;
  }

  std::optional<std::vector<KernelParameter>> Parameters(const std::string& name) const override {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    const auto& [kernel, declared] = found->second;
    if (declared || api.cuFuncGetParamInfo == nullptr) return declared;
    const Current current(gpu_.context);
    std::vector<KernelParameter> parameters;
    for (size_t offset = 0, size = 0;
         api.cuFuncGetParamInfo(kernel, parameters.size(), &offset, &size) == CUDA_SUCCESS;) {
      parameters.push_back({.size = size});
    }
    return parameters;
  }

  absl::StatusOr<std::unique_ptr<Launch>> Prepare(KernelCall call) override {
    const auto found = entries_.find(call.name);
    if (found == entries_.end()) return Check(CUDA_ERROR_NOT_FOUND, "find it");
    return PrepareLaunch(gpu_, found->second.kernel, std::move(call));
  }

 private:
  struct Entry {
    CUfunction kernel = nullptr;
    std::optional<std::vector<KernelParameter>> parameters;  // As the PTX declares them.
  };

  const Gpu gpu_;
  const CUmodule module_;
  std::map<std::string, Entry> entries_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> LoadModule(const Gpu& gpu, const std::string& code) {
  const Current current(gpu.context);
  std::string log(kLogSize, '\0');
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size())};
  CUmodule module = nullptr;
  const absl::Status loaded =
      Check(api.cuModuleLoadDataEx(&module, code.c_str(), std::size(options), options, values),
            "load it");
  if (loaded.ok()) return std::make_unique<CudaProgram>(gpu, module, code);
  log.resize(std::min(log.find('\0'), log.size()));
  return Failure(ErrorKind::kBadModule, log, log.empty() ? "" : "\n", loaded.message());
}

}  // namespace farcall::server::cuda
