#include "server/loaders/unknown_file.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace farcall::server {
namespace {

constexpr const char* kWhatLoads =
    "pass C or C++ source, a shared library for Linux, a .tflite, .circle or .onnx model, or "
    "OpenCL or "
    "CUDA kernels";
constexpr const char* kConvertModel =
    "convert it to a .onnx or .tflite file, or compile it with TVM and pass the library";
constexpr const char* kBuildForLinux =
    "pass its source, and farcall will compile it for the server";

struct FileKind {
  const char* extensions;  // Each is followed by a space.
  const char* magic;       // How such a file begins, or null.
  const char* description;
  const char* advice;
};

constexpr FileKind kFileKinds[] = {
    {".ort ", nullptr, "a model in ONNX Runtime's own format",
     "pass the .onnx file that it was made from"},
    {".pt .pth .pt2 .pte ", nullptr, "a PyTorch model, which this server cannot run",
     kConvertModel},
    {".pb .h5 .keras ", nullptr, "a TensorFlow or Keras model, which this server cannot run",
     kConvertModel},
    {".safetensors .gguf ", nullptr, "a file of weights, with no code to run",
     "put it in the session's folder, and load a module that reads it"},
    {".rs ", nullptr, "Rust source, which farcall does not compile",
     "mark its functions #[no_mangle] and extern \"C\", build it with `rustc -O "
     "--crate-type=cdylib` for the server's target, and pass the .so"},
    {".go .zig .f .f90 .ll .bc ", nullptr, "source in a language that farcall does not compile",
     "build a shared library that exports C functions, for the server's target, and pass the .so"},
    {".c .cc .cpp .cxx .s .cu .a .tar ", nullptr, "a file that the client must build first",
     "pass it to the CLI or to Python's load as a local file, or send the library that it builds"},
    {".h .hh .hpp .cuh ", nullptr, "a header",
     "pass a .c, .cc or .cu file that includes it and defines the function"},
    {".json ", nullptr, "JSON data, not code",
     "give saved results to `farcall report` and a spec file to --input-specs; as a module, pass "
     "source, a shared library or a model"},
    {".npy .npz ", "\x93NUMPY", "NumPy data, not code",
     "pass it as an argument, written @FILE, after the module and the function"},
    {".sh ", "#!", "a script, and of those only a .py file is a module", kWhatLoads},
    {".dll .exe ", "MZ", "built for Windows", kBuildForLinux},
    {".dylib ", "\xcf\xfa\xed\xfe", "built for macOS", kBuildForLinux},
    {".wasm ", nullptr, "WebAssembly, which this server cannot run", kBuildForLinux},
    {".zip .whl .gz .tgz .xz .zst ", "\x1f\x8b", "compressed",
     "unpack it, and pass the library or the model that it holds"},
};

}  // namespace

absl::Status ExplainUnknownFile(const ModuleFile& file) {
  if (file.contents.empty()) return Failure(ErrorKind::kBadModule, file.name, " is empty");
  const auto* kind = std::ranges::find_if(kFileKinds, [&](const FileKind& known) {
    return (!file.extension.empty() && absl::StrContains(known.extensions, file.extension + " ")) ||
           (known.magic != nullptr && file.contents.starts_with(known.magic));
  });
  if (kind == std::end(kFileKinds)) {
    return Failure(ErrorKind::kBadModule, file.name,
                   " is not a shared library, nor any other kind of module; ", kWhatLoads);
  }
  return Failure(ErrorKind::kBadModule, file.name, " is ", kind->description, "; ", kind->advice);
}

}  // namespace farcall::server
