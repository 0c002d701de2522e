// The client's stand-ins for values on the device, and the calls that make and use them.
//
// A stand-in is an ordinary Tensor, PackedFunc, Module or object, marked kFarcallRemote, that
// shares a Handle. These functions throw farcall::Error, as the API above them does.
#ifndef FARCALL_CLIENT_SESSION_REMOTE_H_
#define FARCALL_CLIENT_SESSION_REMOTE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/session/connection.h"
#include "client/session/declarations.h"
#include "common/wire/codec.h"

namespace farcall::client {

// Keeps a whole reply.
class WholeReply : public PendingReply {
 public:
  v1::Reply reply;

 protected:
  absl::Status OnReply(v1::Reply& received) override;
};

// One handle of a session. The stand-ins for its value share it, and any thread may read it. When
// it dies, the next operation releases it.
struct Handle : std::enable_shared_from_this<Handle> {
  explicit Handle(std::shared_ptr<Connection> connection, uint64_t id = 0, uint32_t part = 0)
      : connection(std::move(connection)), id(id), part(part) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  // Throws unless `value` stands for something in the session of `connection`.
  static Handle& Of(const Connection& connection, ArgValue value);

  // Names it in an operation, which then inherits the error of the one that made it.
  void Write(v1::Ref* ref) const;

  const std::shared_ptr<Connection> connection;
  uint64_t id;  // 0 when there is nothing to release.
  const uint32_t part;
  std::shared_ptr<WholeReply> made;  // The operation that made it, unless that was a call.
  std::weak_ptr<PendingReply> call;  // That of a Future, whose result holds this handle.
  std::string signature;             // Of a function that a call returned.
  std::optional<Duration> timeout;
  DLDevice device = kCpu;  // Of a file of kernels, and of each of those: where they run by default.
  std::shared_ptr<Declarations> declarations;  // Of a module that may have plain functions.
  std::shared_ptr<const SourceLines> lines;    // Of one of those functions.
};

// Sends an operation that leaves a handle, without waiting.
std::shared_ptr<Handle> Make(const std::shared_ptr<Connection>& connection,
                             v1::Operation& operation, std::string_view data = {});
// Sends an operation that leaves no handle, and waits for its reply.
v1::Reply Perform(Connection& connection, v1::Operation& operation, std::string_view data = {});
void Perform(Connection& connection, v1::Operation& operation,
             const std::shared_ptr<PendingReply>& pending);

// An operation that runs the session's code, with the session's timeout or `timeout`.
v1::Operation Timed(const Connection& connection, std::optional<Duration> timeout = std::nullopt);

// While it lives, it takes the place of the session's timeout for the operations that this thread
// makes.
class TimeoutScope {
 public:
  explicit TimeoutScope(Duration timeout);
  TimeoutScope(const TimeoutScope&) = delete;
  TimeoutScope& operator=(const TimeoutScope&) = delete;
  ~TimeoutScope();

 private:
  const std::optional<Duration> outer_;
};

// Protobuf would refuse a whole message for one `string` that is not UTF-8.
const std::string& RequireAscii(const std::string& text, const char* what);

Tensor TensorOf(const std::shared_ptr<Handle>& handle, const wire::Layout& layout);
Module ModuleOf(const std::shared_ptr<Handle>& handle);
// Sends a file as it is, unless the server has it cached. It does not wait for the file to load.
Module SendModule(const std::shared_ptr<Connection>& connection, const std::filesystem::path& file);
Module AwaitLoad(Module loading);
PackedFunc FindFunction(const Handle& module, const std::string& name,
                        const FunctionOptions& options);
std::vector<FunctionInfo> ListFunctions(const Handle& module);

// `fill` says what the tensor holds, unless `data` does.
Tensor NewTensor(const std::shared_ptr<Connection>& connection, const wire::Layout& layout,
                 v1::NewTensor fill, std::string_view data = {});
Tensor Upload(const std::shared_ptr<Connection>& connection, const Tensor& local, DLDevice device);
const Tensor& RequireLocal(const Tensor& tensor);

// The arguments of one operation, on the stack of the thread that sends it. Local tensors are
// uploaded, and moved to the operation.
class EncodedArguments {
 public:
  // Takes the arguments that were passed by move. The local tensors in the first `placed` go to
  // `device`, and any others to the CPU.
  EncodedArguments(const std::shared_ptr<Connection>& connection, PackedArgs args,
                   wire::Values* out, DLDevice device, size_t placed);

  std::string_view data() const { return data_; }
  // Call it when the operation has been queued: no release will follow for what was moved.
  void Commit();

 private:
  std::string data_;
  std::vector<RetValue> owned_;
  std::vector<Handle*> moved_;
};

Future Submit(const Handle& function, PackedArgs args);

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_REMOTE_H_
