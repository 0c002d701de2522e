#include "server/loaders/tvm/nvrtc.h"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/posix/file.h"
#include "server/devices/registry.h"
#include "server/loaders/tvm/cuda_toolkit.h"

namespace farcall::server::tvm {
namespace {

// What TVM's source takes from the host's cuda.h and math.h, which NVRTC cannot read.
constexpr const char* kPreamble = R"(
#include <cuda/std/limits>
struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };
typedef struct CUtensorMap_st CUtensorMap;
#define INFINITY (::cuda::std::numeric_limits<float>::infinity())
#line 1
)";
constexpr const char* kHostHeaders[] = {"cuda.h"};
constexpr const char* kEmptyHeaders[] = {""};
// TVM's own callback gives NVRTC these, so the code is the same.
constexpr const char* kOptions[] = {"-default-device",
                                    "--device-int128",
                                    "--use_fast_math",
                                    "--ptxas-options=--register-usage-level=10",
                                    "-D__NV_SILENCE_DEPRECATION_BEGIN=",
                                    "-D__NV_SILENCE_DEPRECATION_END=",
                                    "-D__NV_SILENCE_HOST_DEPRECATION_BEGIN=",
                                    "-D__NV_SILENCE_HOST_DEPRECATION_END="};
// From this compute capability on, a GPU has instructions that only its own sm_NNa may use.
constexpr int kFirstWithOwnInstructions = 90;

constexpr const char* kWhySource =
    "it holds CUDA source, because TVM built it on a machine with no NVIDIA driver, and ";

// Each gives 0 for success. A `void*` is an nvrtcProgram.
struct Nvrtc {
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*compile)(void*, int, const char* const*);
  int (*destroy)(void**);
  int (*version)(int*, int*);
  RuntimeLibrary library;
  bool has_cache;  // The driver keeps it, under the home folder.
};

// `farcall deploy` puts NVRTC beside the plug-ins, where only their own code would look.
RuntimeLibrary OpenPart(const std::string& name) {
  const std::filesystem::path deployed = OwnFolder().parent_path() / "lib/farcall" / name;
  RuntimeLibrary library = {name};
  library.handle = dlopen(deployed.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library.handle != nullptr) return library;
  return OpenFromToolkit(name);
}

absl::StatusOr<Nvrtc> OpenNvrtc() {
  Nvrtc nvrtc = {};
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    RuntimeLibrary library = OpenPart(name);
    if (nvrtc.library.name.empty() || library.handle != nullptr) nvrtc.library = std::move(library);
    if (nvrtc.library.handle != nullptr) break;
  }
  const RuntimeLibrary& library = nvrtc.library;
  if (library.handle == nullptr || !library.Find("nvrtcCreateProgram", nvrtc.create) ||
      !library.Find("nvrtcCompileProgram", nvrtc.compile) ||
      !library.Find("nvrtcDestroyProgram", nvrtc.destroy) ||
      !library.Find("nvrtcVersion", nvrtc.version)) {
    return Failure(ErrorKind::kUnsupported, kWhySource,
                   library.Advice("nvidia-cuda-nvrtc", "nvidia/cu13/lib"));
  }
  // NVRTC opens this by its bare name, which would not find it in a runtime's folder.
  int major = 0;
  int minor = 0;
  nvrtc.version(&major, &minor);
  nvrtc.has_cache = std::pair(major, minor) >= std::pair(12, 9);
  OpenPart(Cat("libnvrtc-builtins.so.", major, ".", minor));
  return nvrtc;
}

// One of the program's products: "CUBIN", "PTX" or "ProgramLog". Empty if it has none.
std::string ProductOf(const Nvrtc& nvrtc, void* program, const char* kind) {
  int (*get_size)(void*, size_t*) = nullptr;
  int (*get)(void*, char*) = nullptr;
  size_t size = 0;
  if (!nvrtc.library.Find(Cat("nvrtcGet", kind, "Size").c_str(), get_size) ||
      !nvrtc.library.Find(Cat("nvrtcGet", kind).c_str(), get) || get_size(program, &size) != 0) {
    return "";
  }
  std::string product(size, '\0');
  get(program, product.data());
  return product;
}

// All of TVM's source includes libcu++, which CUDA 13 keeps in a folder of its own.
absl::StatusOr<std::string> FindHeaders(const Nvrtc& nvrtc) {
  const char* chosen = std::getenv("FARCALL_RUNTIME_PATH");
  std::vector<std::string> folders = absl::StrSplit(chosen ? chosen : "", ':', absl::SkipEmpty());
  if (Dl_info about = {}; dladdr(reinterpret_cast<void*>(nvrtc.version), &about) != 0) {
    const std::filesystem::path beside = std::filesystem::path(about.dli_fname).parent_path();
    folders.insert(folders.end(), {beside / "include", beside / "../include"});
  }
  for (const std::string& folder : folders) {
    const auto has = [&](const char* file) { return InputFile::Open(Cat(folder, "/", file)).ok(); };
    if (has("cuda_fp16.h") && (has("cccl/cuda/std/cstdint") || has("cuda/std/cstdint"))) {
      return folder;
    }
  }
  return Failure(ErrorKind::kUnsupported, kWhySource,
                 "the server cannot read CUDA's headers. Install nvidia-cuda-runtime, "
                 "nvidia-cuda-cccl and nvidia-cuda-crt from PyPI on the device, and start "
                 "farcall-server with --runtime-dir DIR, where DIR holds them "
                 "(nvidia/cu13/include in the packages)");
}

// A cubin suits one architecture, and PTX every later one too.
absl::StatusOr<std::string> ChooseArchitecture() {
  FARCALL_ASSIGN_OR_RETURN(const std::vector<Accelerator*> gpus, AcceleratorsOf(kDLCUDA));
  std::set<int> capabilities;
  for (const Accelerator* gpu : gpus) {
    const std::string name = gpu->Describe().architecture;
    int number = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(name, "sm_"), &number)) capabilities.insert(number);
  }
  if (capabilities.empty()) {
    return Failure(ErrorKind::kUnsupported, "no GPU tells its architecture");
  }
  const int oldest = *capabilities.begin();
  if (capabilities.size() > 1) return Cat("compute_", oldest);
  return Cat("sm_", oldest, oldest >= kFirstWithOwnInstructions ? "a" : "");
}

}  // namespace

absl::StatusOr<std::string> CompileCuda(const std::string& source) {
  FARCALL_ASSIGN_OR_RETURN(const Nvrtc nvrtc, OpenNvrtc());
  FARCALL_ASSIGN_OR_RETURN(const std::string headers, FindHeaders(nvrtc));
  FARCALL_ASSIGN_OR_RETURN(const std::string architecture, ChooseArchitecture());
  const std::string options[] = {Cat("--gpu-architecture=", architecture), Cat("-I", headers),
                                 Cat("-I", headers, "/cccl")};
  std::vector<const char*> words(std::begin(kOptions), std::end(kOptions));
  for (const std::string& option : options) words.push_back(option.c_str());
  // The sandbox has no home folder, and sessions must not share compiled code through one.
  if (nvrtc.has_cache) words.push_back("--no-cache");

  void* program = nullptr;
  int code = nvrtc.create(&program, Cat(kPreamble, source).c_str(), "tvm_kernels.cu",
                          std::size(kHostHeaders), kEmptyHeaders, kHostHeaders);
  const absl::Cleanup destroy = [&] { nvrtc.destroy(&program); };
  if (code == 0) code = nvrtc.compile(program, static_cast<int>(words.size()), words.data());
  if (code == 0) {
    return ProductOf(nvrtc, program, architecture.starts_with("sm_") ? "CUBIN" : "PTX");
  }
  const std::string log = ProductOf(nvrtc, program, "ProgramLog");
  return Failure(ErrorKind::kBadModule, "NVRTC cannot compile its CUDA source (error ", code,
                 "):\n", log.substr(0, log.find('\0')));
}

}  // namespace farcall::server::tvm
