#include "client/cli/deploy/bundle.h"

#include <unistd.h>

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/console.h"
#include "client/launch/archives.h"
#include "client/workload/refuse.h"
#include "common/posix/process.h"
#include "deploy_built_in.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

struct Runtime {
  std::vector<std::string> requirements;
  std::vector<fs::path> libraries;  // In its wheels. One may be a folder of headers.
};

// A library whose name has its release would not replace the one that an earlier deploy sent.
fs::path InstalledName(const fs::path& library) {
  const std::string name = library.filename();
  return name.starts_with("libonnxruntime.so.") ? "libonnxruntime.so" : name;
}

Runtime RuntimeNamed(const std::string& name) {
  if (name == "onnx") {
    return {{Cat("onnxruntime==", kOnnxRuntimeVersion)},
            {Cat("onnxruntime/capi/libonnxruntime.so.", kOnnxRuntimeVersion)}};
  }
  if (name == "tvm") {
    return {{Cat("apache-tvm==", kTvmVersion), Cat("apache-tvm-ffi==", kTvmFfiVersion)},
            {"tvm_ffi/lib/libtvm_ffi.so", "tvm/lib/libtvm_runtime.so",
             "tvm/lib/libtvm_runtime_extra.so"}};
  }
  if (name == "tvm-cuda") {
    Runtime runtime = RuntimeNamed("tvm");
    // TVM's wheel links CUDA 13, and NVRTC 13.0 makes code that every driver for that can load.
    for (const char* part : {"runtime", "nvrtc", "cccl", "crt"}) {
      runtime.requirements.push_back(Cat("nvidia-cuda-", part, "==13.0.*"));
    }
    runtime.libraries.insert(runtime.libraries.end(),
                             {"tvm/lib/libtvm_runtime_cuda.so", "nvidia/cu13/lib/libcudart.so.13",
                              "nvidia/cu13/lib/libnvrtc.so.13",
                              "nvidia/cu13/lib/libnvrtc-builtins.so.13.0", "nvidia/cu13/include"});
    return runtime;
  }
  if (name != "litert") Refuse("--with: '", name, "' is not tvm, tvm-cuda, litert or onnx");
  return {{Cat("ai-edge-litert==", kLiteRtVersion)}, {"ai_edge_litert/libLiteRt.so"}};
}

fs::path ChooseArchive(const fs::path& from, const std::string& architecture) {
  if (!from.empty() && !fs::is_directory(from)) return from;
  const absl::StatusOr<fs::path> found = client::FindArchive(architecture, from);
  if (!found.ok()) Refuse(found.status().message(), ", or give it with --from");
  return *found;
}

// Reads all of it, so that damage shows before anything is sent.
std::string TopFolderOf(const fs::path& archive) {
  const Finished listing = ValueOrThrow(RunCommand({"tar", "-tzf", fs::absolute(archive)}));
  if (!listing.exit.ok()) Refuse(archive.string(), " is damaged, or is not a .tar.gz");
  std::map<std::string, std::set<std::string>> tops;
  for (auto line : absl::StrSplit(listing.output, '\n', absl::SkipEmpty())) {
    absl::ConsumePrefix(&line, "./");
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits('/', 1));
    if (parts.first.starts_with("farcall-")) tops[parts.first].insert(parts.second);
  }
  if (tops.size() != 1 || !tops.begin()->second.contains("bin/farcall-server") ||
      !tops.begin()->second.contains("bin/farcall-worker")) {
    Refuse(archive.string(), " is not an archive of ./dev package, which has one folder ",
           "farcall-VERSION-linux-ARCH with bin/farcall-server and bin/farcall-worker");
  }
  return tops.begin()->first;
}

}  // namespace

void Bundle::CheckRuntime(const std::string& name) { RuntimeNamed(name); }

Bundle::Bundle() : folder_(ValueOrThrow(TemporaryFolder::Create())) {
  ThrowIfError(MakeFolders(folder_.path() / "runtimes"));
  ThrowIfError(MakeFolders(folder_.path() / "settings"));
  ThrowIfError(WriteFile(folder_.path() / "service", kServiceScript));
  ThrowIfError(WriteFile(folder_.path() / "install", kInstallScript));
}

std::string Bundle::AddArchive(const fs::path& from, const std::string& architecture) {
  const fs::path archive = ChooseArchive(from, architecture);
  std::string top = TopFolderOf(archive);
  if (!top.ends_with("-linux-" + architecture)) {
    Refuse(archive.string(), " holds ", top, ", but the device is ", architecture);
  }
  fs::create_symlink(fs::absolute(archive), folder_.path() / "archive.tar.gz");
  return top;
}

void Bundle::AddRuntime(const std::string& name, const std::string& architecture) {
  const Runtime runtime = RuntimeNamed(name);
  const TemporaryFolder wheels = ValueOrThrow(TemporaryFolder::Create());
  // `install --target` only unpacks. The libraries are the same for every version of Python.
  std::vector<std::string> pip = {"python3",
                                  "-m",
                                  "pip",
                                  "install",
                                  "--quiet",
                                  "--no-deps",
                                  "--no-compile",
                                  "--no-user",
                                  "--only-binary=:all:",
                                  "--python-version=3.11",
                                  Cat("--platform=manylinux_2_27_", architecture),
                                  Cat("--platform=manylinux_2_28_", architecture),
                                  Cat("--platform=manylinux2014_", architecture),
                                  Cat("--target=", wheels.path().string())};
  pip.insert(pip.end(), runtime.requirements.begin(), runtime.requirements.end());
  ShowStatus(Cat("fetching ", name, " for ", architecture));
  const absl::StatusOr<Finished> ran = RunCommand(pip);
  if (!ran.ok() || !ran->exit.ok()) {
    Refuse("--with ", name, ": this machine's pip could not fetch it for ", architecture, ": ",
           ran.ok() ? absl::StripAsciiWhitespace(ran->output) : ran.status().message());
  }
  for (const fs::path& library : runtime.libraries) {
    if (!fs::exists(wheels.path() / library)) {
      Refuse("--with ", name, ": its wheels for ", architecture, " lack ", library.string());
    }
    fs::rename(wheels.path() / library, folder_.path() / "runtimes" / InstalledName(library));
  }
}

void Bundle::AddSetting(const std::string& name, const std::vector<std::string>& words) {
  std::string lines;
  for (const std::string& word : words) {
    if (word.find('\n') != std::string::npos) Refuse("a server's flag cannot hold a newline");
    lines += word + "\n";
  }
  ThrowIfError(WriteFile(folder_.path() / "settings" / name, lines));
}

void Bundle::AddCredentials(const fs::path& server_folder) {
  fs::create_directory_symlink(fs::absolute(server_folder), folder_.path() / "credentials");
  members_.emplace_back("credentials");
}

void Bundle::SendTo(const Fd& output) const {
  std::vector<std::string> tar = {"tar", "-chf", "-", "-C", folder_.path()};
  tar.insert(tar.end(), members_.begin(), members_.end());
  tar.emplace_back("install");  // Last, so that a bundle that is cut short installs nothing.
  const Process writer = ValueOrThrow(Process::Start({tar, {{STDOUT_FILENO, output.get()}}}));
  // A signal means that the reader has gone, and the reader can tell why.
  if (writer.Wait().code != 0) Refuse("tar could not read the files to send; its stderr says why");
}

}  // namespace farcall::cli
