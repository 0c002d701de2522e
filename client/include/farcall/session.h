// The client: load modules on a device, call their functions, and move tensors and files.
//
//   farcall::Session session = farcall::Session::Connect("board:9470");
//   farcall::PackedFunc matmul = session.Load("matmul.cc")["matmul"];
//   farcall::Tensor c = session.Download(matmul(a, b));
//
// Failure is thrown as a farcall::Error. A method that does not wait throws only for what it can
// see on the client; a failure on the device is thrown by the first waiting use of its result.
//
// No error is lost. If a copy to the device fails, or a call whose Future was dropped unused, the
// next method of that thread that waits throws the error. What is left at the end goes to stderr.
#ifndef FARCALL_SESSION_H_
#define FARCALL_SESSION_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "farcall/bench.h"
#include "farcall/module.h"

namespace farcall {

// The callbacks may run on any thread. An exception from one is thrown, as kRaised, by the next
// method that waits. They may cancel or close the session, and only `interrupted` can do more.
struct SessionOptions {
  // Limits each operation, from when it starts on the device. Zero means no limit.
  std::chrono::nanoseconds timeout{0};
  // What the session's code prints. By default it goes to this process's stdout and stderr.
  std::function<void(std::string_view text)> on_stdout;
  std::function<void(std::string_view text)> on_stderr;
  // Reports on each transfer of more than one chunk, in bytes. Those of several threads overlap.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  // A waiting thread asks this about ten times a second. True has the effect of Session::Cancel,
  // but a server that then gives no sign of life for two seconds loses the session.
  std::function<bool()> interrupted;
  // For Connect: a client's folder, as `farcall keygen` makes them. By default it is
  // $FARCALL_CREDENTIALS, if that is set. $FARCALL_TOKEN takes the place of its token.
  std::filesystem::path credentials;
};

// How to run a function of a .tflite or .circle model. Any other module refuses these.
struct ModelOptions {
  // What to return, in this order: each an output's name or index, or an inner tensor's name.
  std::vector<std::string> outputs;
  bool quantize = false;    // Quantised inputs are taken as float32.
  bool dequantize = false;  // Quantised outputs are returned as float32.
  int threads = 0;          // Zero leaves it to BenchOptions::threads, or else means 1.
};

// An argument that is filled in on the device, for a function that has a set-up or `inputs`. "1"
// stands for the result of the first set-up call, and "x" for the tensor or size of that name. The
// command line writes these as %1 and %x.
FARCALL_API RetValue Placeholder(std::string_view name);

// A set-up or tear-down call of another function in the same module.
struct FARCALL_API Step {
  // As the command line has it: "fftwf_plan_dft_1d %n %x %y -1 0".
  static Step Parse(std::string_view text);

  std::string function;
  std::vector<RetValue> arguments;  // Local values and placeholders.
  std::string signature;
};

struct FunctionOptions {
  // Takes the place of the function's own signature. That of a plain C function is checked against
  // its prototype, and can be left out if the prototype is known. See docs/functions.md.
  std::string signature;
  // Takes the place of the session's timeout.
  std::optional<std::chrono::nanoseconds> timeout;
  ModelOptions model;
  // Of an OpenCL or CUDA kernel: the threads in all and in a block, on 1 to 3 axes, as expressions
  // in the signature's dimensions. The grid is rounded up to whole blocks.
  std::vector<std::string> grid;
  std::vector<std::string> block;

  // These run before and after each call, and once in each worker of a benchmark, outside the timed
  // span. docs/libraries.md has examples.
  std::vector<Step> setup;
  std::vector<Step> teardown;
  // The signature by which you call the function, if that is not its own. Each of its arguments is
  // then the input of the same name, or else the next of `arguments`. These may also be all of
  // them.
  std::string inputs;
  std::vector<RetValue> arguments;
};

// How to turn source into a module. It is compiled on this machine, for the server's target.
struct BuildOptions {
  // Further sources, objects, archives or shared libraries to link.
  std::vector<std::filesystem::path> sources;
  // For compiling and linking both. They follow Farcall's own, and so override them.
  std::vector<std::string> flags;
  // One compiler for every language: {"clang"}, {"ccache", "g++"}. By default, one is picked.
  std::vector<std::string> compiler;
  // The device's headers and libraries.
  std::filesystem::path sysroot;
  // For a library with no debug information: the headers that declare its functions. The compiler
  // reads them, with the three options above, and looks in its own folders too.
  std::vector<std::filesystem::path> headers;
  // The functions that will be looked up. It matters only for a static or inline one, in source
  // that has variables, when another function is looked up first.
  std::vector<std::string> functions;

  bool operator==(const BuildOptions&) const = default;
};

struct DeviceInfo {
  DLDevice device = kCpu;
  std::string name;
  uint64_t memory_bytes = 0;
  int cores = 0;
  std::string architecture;  // Of a CUDA device: "sm_90".
};

struct ServerInfo {
  std::string version;
  std::string triple;  // "aarch64-linux-gnu"
  std::string libc;    // "glibc 2.36"
  // As GCC names them: NAME in -mNAME on x86-64, and in -march=armv8-a+NAME on aarch64.
  std::vector<std::string> cpu_features;
  bool emulated = false;             // The CPU is simulated, so times mean nothing.
  std::vector<std::string> modules;  // The registered ones.
  std::string sandbox;               // What confines the code: "full", "seccomp" or "off".
  std::string sandbox_detail;        // For people: what it is made of, or why it is less than full.
  std::string cpu_architecture;      // NAME in GCC's -mtune=NAME. Empty if it is not known.
};

struct FunctionInfo {
  std::string name;
  std::string signature;  // Empty if it has none.
  std::string prototype;  // Of a plain C or C++ function, if it is known.
};

struct FileInfo {
  std::string name;
  uint64_t size = 0;
};

// What the server holds for a session, and what it has received from it.
struct Usage {
  uint64_t handles = 0;
  uint64_t tensor_bytes = 0;
  uint64_t messages = 0;
  uint64_t releases = 0;
  uint64_t data_bytes = 0;  // Of tensors, files and long strings.
};

// The result of a call that may not have run yet. It can be an argument of the next call.
class FARCALL_API Future : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  // Waits. Throws the call's error, or the error that the call inherited.
  RetValue Result() const;

  static constexpr const char* kTypeKey = "farcall.Future";
  static bool Holds(const FarcallValue& value) {
    return value.type_code == kFarcallObject &&
           std::string_view(value.value.v_object->type_key) == kTypeKey;
  }
};

class Session;

namespace client {
class Connection;
const std::shared_ptr<Connection>& ConnectionOf(const Session& session);
}  // namespace client

// One session on one server. It is thread-safe, and operations run in the order that they were
// made. Its values may outlive it: using one is then an error, and destroying one is safe.
class FARCALL_API Session {
 public:
  // `address` is HOST:PORT, HOST (port 9470) or unix:PATH. Does not wait for the server.
  // With ssh://[USER@]HOST[:PORT], it starts a private server there, and waits for that.
  static Session Connect(const std::string& address, SessionOptions options = {});

  // Starts a private server, which ends with the session. `server` is the farcall-server program;
  // by default, the one beside this program or library, or else on PATH.
  static Session Local(SessionOptions options = {}, const std::filesystem::path& server = {});

  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Ends the session at once: operations that have not finished are abandoned.
  void Close();
  // Waits until every operation made so far has run, and sends the releases that are due. Throws
  // the errors of all those, of any thread, whose results were dropped unused.
  void Sync();
  // Fails every unfinished operation with kCancelled. Stopping a call replaces the worker.
  void Cancel();

  // Each waits.
  ServerInfo Info();
  // The CPU, and then the accelerators. The first time, a server can take a second to find them.
  std::vector<DeviceInfo> Devices();
  Usage GetUsage();

  // Modules. Each of these waits, but for SubmitLoad.

  // Sends a file, unless the server has it cached, and loads it. Source and objects are built
  // first, and the compiler's warnings go to `on_stderr`. Any other file takes `build` only
  // with headers.
  Module Load(const std::filesystem::path& file, const BuildOptions& build = {});
  // The same without waiting, except to learn the target to build for, or to ask whether a file of
  // more than 1 MiB is cached.
  Module SubmitLoad(const std::filesystem::path& file, const BuildOptions& build = {});
  // A module that the server has registered.
  Module Find(const std::string& name);
  // A file in the session's folder.
  Module LoadFromFolder(const std::string& name);
  // A library that is already on the device, if the server's owner allows it.
  Module LoadFromDevice(const std::string& path, const BuildOptions& build = {});
  std::vector<FunctionInfo> Functions(const Module& module);

  // Functions. Calling one waits. A local tensor among its arguments is uploaded for that call.

  // `module[name]`, with options. Does not wait.
  PackedFunc Function(const Module& module, const std::string& name,
                      const FunctionOptions& options = {});
  // Waits. Empty if the function has none.
  std::string SignatureOf(const PackedFunc& function);

  // Calls without waiting.
  template <typename... Args>
  Future Submit(const PackedFunc& function, Args&&... args) {
    return internal::WithPacked([&](PackedArgs packed) { return SubmitPacked(function, packed); },
                                std::forward<Args>(args)...);
  }
  Future SubmitPacked(const PackedFunc& function, PackedArgs args);

  // Timing, with the device held for this session alone. Each of these waits. The timeout limits
  // the whole benchmark, but not its time in the queue. The arguments are never moved.

  template <typename... Args>
  BenchResult Bench(const PackedFunc& function, const BenchOptions& options, const Args&... args) {
    return internal::WithPacked(
        [&](PackedArgs packed) { return BenchPacked(function, options, packed); }, args...);
  }
  BenchResult BenchPacked(const PackedFunc& function, const BenchOptions& options, PackedArgs args);

  // Times `a` and `b` by turns on the same arguments, and says whether `b` is faster.
  template <typename... Args>
  CompareResult Compare(const PackedFunc& a, const PackedFunc& b, const BenchOptions& options,
                        const Args&... args) {
    return internal::WithPacked(
        [&](PackedArgs packed) { return ComparePacked(a, b, options, packed); }, args...);
  }
  CompareResult ComparePacked(const PackedFunc& a, const PackedFunc& b, const BenchOptions& options,
                              PackedArgs args);
  // The same for 2 to 64 functions. Result i has the first as side A, and `sides[i + 1]` as side B.
  // With more than two, an error names its side by a number from 1, as in "side 3: ...".
  std::vector<CompareResult> CompareAll(const std::vector<BenchSide>& sides,
                                        const BenchOptions& options, PackedArgs args);

  // Tensors. Making one does not wait, and `local` may be changed as soon as the method returns.

  Tensor Upload(const Tensor& local, DLDevice device = kCpu);
  Tensor Empty(const Shape& shape, DLDataType dtype, DLDevice device = kCpu);
  // Filled on the device with the one element that `element` has, and of its dtype.
  Tensor Full(const Shape& shape, const Tensor& element, DLDevice device = kCpu);
  // Filled on the device: floats in [-1, 1), integers in [0, 100). A seed gives the same on all.
  Tensor Random(const Shape& shape, DLDataType dtype, uint64_t seed, DLDevice device = kCpu);
  // The same with numbers from `range`, whose ends are both included.
  Tensor Uniform(const Shape& shape, DLDataType dtype, Interval range, uint64_t seed,
                 DLDevice device = kCpu);

  // Waits. `remote` is a tensor, or a Future that gives one.
  Tensor Download(ArgValue remote);
  // Between a local and a remote tensor of one dtype and shape. Only a download waits.
  void Copy(ArgValue from, ArgValue to);

  // The session's folder, which is its code's working directory. Each of these waits.

  void PutFile(const std::filesystem::path& local, const std::string& name);
  void GetFile(const std::string& name, const std::filesystem::path& local);
  std::vector<FileInfo> ListFiles();
  void RemoveFile(const std::string& name);

 private:
  friend const std::shared_ptr<client::Connection>& client::ConnectionOf(const Session& session);

  explicit Session(std::shared_ptr<client::Connection> connection);
  const std::shared_ptr<client::Connection>& connection() const;

  std::shared_ptr<client::Connection> connection_;
};

}  // namespace farcall

#endif  // FARCALL_SESSION_H_
