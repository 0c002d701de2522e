// Session: opening and closing, modules and functions. Its transfers are in session_data.cc.
#include "farcall/session.h"

#include "client/local_server.h"
#include "client/remote.h"
#include "client/ssh_server.h"

namespace farcall {

using client::Connection;
using client::Handle;

namespace {

Module Await(Module loading) {
  const auto& handle = *static_cast<const Handle*>(loading.get()->host);
  ThrowIfError(handle.connection->Wait(*handle.made));
  return loading;
}

std::shared_ptr<Connection> ConnectTo(const wire::Address& address,
                                      const client::Credentials& credentials,
                                      SessionOptions options, std::shared_ptr<void> server = {}) {
  const auto open = [&](wire::Loans& loans) {
    return client::Link::Open(address, credentials, loans);
  };
  return ValueOrThrow(Connection::Open(open, std::move(options), std::move(server)));
}

}  // namespace

Session Session::Connect(const std::string& address, SessionOptions options) {
  if (address.starts_with(client::kSshScheme)) {
    const auto started = ValueOrThrow(client::SshServer::Start(address, options.interrupted));
    return Session(ConnectTo(started->address(), {}, std::move(options), started));
  }
  const wire::Address server = ValueOrThrow(wire::Address::Parse(address));
  const auto credentials = ValueOrThrow(client::Credentials::Read(options.credentials, server));
  return Session(ConnectTo(server, credentials, std::move(options)));
}

Session Session::Local(SessionOptions options, const std::filesystem::path& server) {
  const auto started = ValueOrThrow(client::LocalServer::Start(server, options.interrupted));
  return Session(ConnectTo(started->address(), {}, std::move(options), started));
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
  const auto outcome = std::make_shared<client::Outcome>();
  ThrowIfError(connection()->Send(nothing, {}, outcome, Connection::Pace::kWaiting));
  ThrowIfError(connection()->Wait(*outcome, client::UnseenErrors::Scope::kAll));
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

Module Session::Load(const std::filesystem::path& file) { return Await(SubmitLoad(file)); }

Module Session::Find(const std::string& name) {
  v1::Operation operation = client::Timed(*connection());
  operation.mutable_load()->set_registered(client::RequireAscii(name, "a module's name"));
  return Await(client::ModuleOf(client::Make(connection(), operation)));
}

Module Session::LoadFromFolder(const std::string& name) {
  v1::Operation operation = client::Timed(*connection());
  operation.mutable_load()->set_file(name);
  return Await(client::ModuleOf(client::Make(connection(), operation)));
}

Module Session::LoadFromDevice(const std::string& path) {
  v1::Operation operation = client::Timed(*connection());
  operation.mutable_load()->set_device_path(path);
  return Await(client::ModuleOf(client::Make(connection(), operation)));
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
