#include "server/loaders/tvm/nvrtc.h"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"
#include "server/devices/registry.h"
#include "server/loaders/tvm/cuda_toolkit.h"

namespace farcall::server::tvm {
namespace {

// What TVM's source takes from the host's headers, which NVRTC does not have.
constexpr const char* kPreamble = R"(
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };
typedef struct CUtensorMap_st CUtensorMap;
#define INFINITY __int_as_float(0x7f800000)
#define __asm__ asm
#define __volatile__ volatile
#line 1
)";
constexpr const char* kHostHeaders[] = {"cuda.h", "cstdint", "stdint.h"};
constexpr const char* kEmptyHeaders[] = {"", "", ""};

// Each gives 0 for success. A `void*` is an nvrtcProgram.
struct Nvrtc {
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*compile)(void*, int, const char* const*);
  int (*destroy)(void**);
  int (*version)(int*, int*);
  RuntimeLibrary library;
};

absl::StatusOr<Nvrtc> OpenNvrtc() {
  Nvrtc nvrtc = {};
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    RuntimeLibrary library = OpenFromToolkit(name);
    if (nvrtc.library.name.empty() || library.handle != nullptr) nvrtc.library = std::move(library);
    if (nvrtc.library.handle != nullptr) break;
  }
  const RuntimeLibrary& library = nvrtc.library;
  if (library.handle == nullptr || !library.Find("nvrtcCreateProgram", nvrtc.create) ||
      !library.Find("nvrtcCompileProgram", nvrtc.compile) ||
      !library.Find("nvrtcDestroyProgram", nvrtc.destroy) ||
      !library.Find("nvrtcVersion", nvrtc.version)) {
    return Failure(ErrorKind::kUnsupported,
                   "it holds CUDA source, because TVM built it on a machine with no NVIDIA driver, "
                   "and ",
                   library.Advice("nvidia-cuda-nvrtc", "nvidia/cu13/lib"));
  }
  // NVRTC opens this by its bare name, which would not find it in a runtime's folder.
  int major = 0;
  int minor = 0;
  nvrtc.version(&major, &minor);
  OpenFromToolkit(Cat("libnvrtc-builtins.so.", major, ".", minor));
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

// Half-precision kernels include the toolkit's headers.
void AddHeaderFolders(const Nvrtc& nvrtc, std::vector<std::string>& options) {
  const char* chosen = std::getenv("FARCALL_RUNTIME_PATH");
  std::vector<std::string> folders = absl::StrSplit(chosen ? chosen : "", ':', absl::SkipEmpty());
  if (Dl_info about = {}; dladdr(reinterpret_cast<void*>(nvrtc.version), &about) != 0) {
    folders.push_back(std::filesystem::path(about.dli_fname).parent_path() / "../include");
  }
  for (const std::string& folder : folders) {
    if (!InputFile::Open(folder + "/cuda_fp16.h").ok()) continue;
    options.insert(options.end(), {Cat("-I", folder), Cat("-I", folder, "/cccl")});
    return;
  }
}

}  // namespace

absl::StatusOr<std::string> CompileCuda(const std::string& source) {
  FARCALL_ASSIGN_OR_RETURN(const Nvrtc nvrtc, OpenNvrtc());
  FARCALL_ASSIGN_OR_RETURN(const std::vector<Accelerator*> gpus, AcceleratorsOf(kDLCUDA));
  std::set<int> capabilities;
  for (const Accelerator* gpu : gpus) {
    int number = 0;
    if (absl::SimpleAtoi(gpu->Describe().architecture.substr(3), &number))
      capabilities.insert(number);
  }
  if (capabilities.empty())
    return Failure(ErrorKind::kUnsupported, "no GPU tells its architecture");
  // A cubin suits one architecture, and PTX every later one too.
  const bool is_cubin = capabilities.size() == 1;
  // TVM's own callback gives NVRTC these, so the results are the same.
  std::vector<std::string> options = {
      Cat("--gpu-architecture=", is_cubin ? "sm_" : "compute_", *capabilities.begin()),
      "-default-device", "--device-int128", "--use_fast_math"};
  AddHeaderFolders(nvrtc, options);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  void* program = nullptr;
  int code = nvrtc.create(&program, Cat(kPreamble, source).c_str(), "tvm_kernels.cu",
                          std::size(kHostHeaders), kEmptyHeaders, kHostHeaders);
  const absl::Cleanup destroy = [&] { nvrtc.destroy(&program); };
  if (code == 0) code = nvrtc.compile(program, static_cast<int>(words.size()), words.data());
  if (code == 0) return ProductOf(nvrtc, program, is_cubin ? "CUBIN" : "PTX");
  const std::string log = ProductOf(nvrtc, program, "ProgramLog");
  return Failure(ErrorKind::kBadModule, "NVRTC cannot compile its CUDA source (error ", code,
                 "):\n", log.substr(0, log.find('\0')),
                 log.find("open source file") == log.npos
                     ? ""
                     : "Give the server the folder of CUDA's headers, with --runtime-dir");
}

}  // namespace farcall::server::tvm
