// Session: closing, modules and functions. Its transfers are in session_data.cc.
// launch/connect.cc opens it, and workload/load.cc loads files, which may need building.
#include "farcall/session.h"

#include "client/session/remote.h"

namespace farcall {

using client::Connection;
using client::Handle;

const std::shared_ptr<Connection>& client::ConnectionOf(const Session& session) {
  return session.connection();
}

Session::Session(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  if (this != &other) {
    Close();
    connection_ = std::move(other.connection_);
  }
  return *this;
}

Session::~Session() { Close(); }

const std::shared_ptr<Connection>& Session::connection() const {
  if (connection_ != nullptr) return connection_;
  throw Error(ErrorKind::kUnavailable, "the session has been moved from");
}

void Session::Close() {
  if (connection_ != nullptr) connection_->Close();
}

void Session::Sync() {
  v1::Operation nothing;
  const auto pending = std::make_shared<client::PendingReply>();
  ThrowIfError(connection()->Send(nothing, {}, pending, Connection::Pace::kWaiting));
  ThrowIfError(connection()->Wait(*pending, client::UnseenErrors::Scope::kAll));
}

void Session::Cancel() { connection()->Cancel(); }

ServerInfo Session::Info() {
  const v1::ServerInfo sent = ValueOrThrow(connection()->AwaitInfo());
  const v1::Target& target = sent.target();
  return {.version = sent.version(),
          .triple = target.triple(),
          .libc = target.libc(),
          .cpu_features = {target.cpu_features().begin(), target.cpu_features().end()},
          .emulated = target.emulated(),
          .modules = {sent.modules().begin(), sent.modules().end()},
          .sandbox = sent.sandbox(),
          .sandbox_detail = sent.sandbox_detail(),
          .cpu_architecture = sent.cpu().architecture()};
}

std::vector<DeviceInfo> Session::Devices() {
  v1::Operation operation;
  operation.mutable_list_devices();
  const v1::Reply reply = client::Perform(*connection(), operation);
  std::vector<DeviceInfo> devices;
  for (const v1::DeviceInfo& device : reply.devices().devices()) {
    devices.push_back({ValueOrThrow(wire::Decode(device.device())), device.name(),
                       device.memory_bytes(), static_cast<int>(device.cores()),
                       device.architecture()});
  }
  return devices;
}

Usage Session::GetUsage() {
  v1::Operation operation;
  operation.mutable_get_usage();
  const v1::Usage usage = client::Perform(*connection(), operation).usage();
  return {usage.handles(), usage.tensor_bytes(), usage.messages(), usage.releases(),
          usage.data_bytes()};
}

Module Session::Find(const std::string& name) {
  v1::Operation operation = client::Timed(*connection());
  operation.mutable_load()->set_registered(client::RequireAscii(name, "a module's name"));
  return client::AwaitLoad(client::ModuleOf(client::Make(connection(), operation)));
}

Module Session::LoadFromFolder(const std::string& name) {
  v1::Operation operation = client::Timed(*connection());
  operation.mutable_load()->set_file(name);
  return client::AwaitLoad(client::ModuleOf(client::Make(connection(), operation)));
}

std::vector<FunctionInfo> Session::Functions(const Module& module) {
  return client::ListFunctions(Handle::Of(*connection(), module));
}

PackedFunc Session::Function(const Module& module, const std::string& name,
                             const FunctionOptions& options) {
  return client::FindFunction(Handle::Of(*connection(), module), name, options);
}

std::string Session::SignatureOf(const PackedFunc& function) {
  const Handle& handle = Handle::Of(*connection(), function);
  if (handle.made == nullptr) return handle.signature;
  ThrowIfError(connection()->Wait(*handle.made, client::UnseenErrors::Scope::kNone));
  return handle.made->reply.value().object().signature();
}

Future Session::SubmitPacked(const PackedFunc& function, PackedArgs args) {
  return client::Submit(Handle::Of(*connection(), function), args);
}

}  // namespace farcall
