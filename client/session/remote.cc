#include "client/session/remote.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "client/session/kernel_device.h"
#include "client/session/preparation.h"
#include "common/types/signature.h"
#include "common/value/elements.h"

namespace farcall::client {
namespace {

using Pace = Connection::Pace;

template <AnyObjectRef T>
T MarkRemote(T object, Handle* handle) {
  object.get()->flags |= kFarcallRemote;
  object.get()->host = handle;
  return object;
}

RetValue Call(const Handle& function, PackedArgs args);

PackedFunc FunctionOf(const std::shared_ptr<Handle>& handle) {
  return MarkRemote(
      PackedFunc::FromPacked([handle](PackedArgs args) { return Call(*handle, args); }),
      handle.get());
}

ObjectRef OpaqueOf(const std::shared_ptr<Handle>& handle, const std::string& type_key) {
  using Box = internal::Box<internal::Opaque, std::pair<std::shared_ptr<Handle>, std::string>>;
  auto* box = new Box("", handle, type_key);
  // A module's own key must not pass for one of the client's.
  if (type_key == Future::kTypeKey) box->state.second += "(remote)";
  box->header.type_key = box->state.second.c_str();
  return MarkRemote(ObjectRef(internal::Adopt{}, {kFarcallObject, 0, {.v_object = &box->header}}),
                    handle.get());
}

absl::StatusOr<RetValue> StandInFor(const v1::Object& object,
                                    const std::shared_ptr<Handle>& handle) {
  switch (object.kind()) {
    case v1::Object::TENSOR: {
      FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(object.tensor()));
      return RetValue(TensorOf(handle, layout));
    }
    case v1::Object::FUNCTION:
      handle->signature = object.signature();
      return RetValue(FunctionOf(handle));
    case v1::Object::MODULE:
      return RetValue(ModuleOf(handle));
    default:
      return RetValue(OpaqueOf(handle, object.type_key()));
  }
}

// Decodes a call's result as it arrives, so that its parts are released even if nobody asks for it.
class CallReply final : public PendingReply {
 public:
  // `whole` is the handle of a Future. A waiting call has none until its result turns out to need
  // one.
  CallReply(const std::shared_ptr<Connection>& connection, const std::shared_ptr<Handle>& whole)
      : connection_(connection), whole_(whole), has_future_(whole != nullptr) {}

  RetValue Copy() {
    const PlainLock lock(&mutex_);
    return value_;
  }

  // Gives up the result, now or when it comes.
  RetValue Take() {
    const PlainLock lock(&mutex_);
    whole_.reset();
    return std::move(value_);
  }

 private:
  absl::Status OnData(const v1::Reply&, std::string_view piece) override {
    data_.append(piece);
    return absl::OkStatus();
  }

  absl::Status OnReply(v1::Reply& reply) override {
    const PlainLock lock(&mutex_);
    const std::shared_ptr<Handle> whole = whole_.lock();
    const auto stand_in = [&](const v1::Value& value) -> absl::StatusOr<RetValue> {
      const uint32_t part = value.object().ref().part();
      const std::shared_ptr<Handle> handle =
          part == 0 && has_future_ ? whole : std::make_shared<Handle>(connection_, id(), part);
      return handle == nullptr ? RetValue() : StandInFor(value.object(), handle);
    };
    FARCALL_ASSIGN_OR_RETURN(
        value_, wire::ValueDecoder(std::exchange(data_, {}), stand_in).Decode(reply.value()));
    return absl::OkStatus();
  }

  const std::shared_ptr<Connection> connection_;
  std::string data_;
  PlainMutex mutex_;
  std::weak_ptr<Handle> whole_ ABSL_GUARDED_BY(mutex_);
  const bool has_future_;
  RetValue value_ ABSL_GUARDED_BY(mutex_);
};

struct FutureState {
  static constexpr const char* kTypeKey = Future::kTypeKey;
  FutureState(std::shared_ptr<Handle> handle, std::shared_ptr<CallReply> pending)
      : handle(std::move(handle)), pending(std::move(pending)) {}

  std::shared_ptr<Handle> handle;
  std::shared_ptr<CallReply> pending;
};

FutureState& StateOf(ArgValue future) {
  return internal::Box<internal::Opaque, FutureState>::From(future.value().v_object)->state;
}

thread_local constinit std::optional<Duration> scoped_timeout;

uint64_t TimeoutNs(const Connection& connection, std::optional<Duration> timeout) {
  const Duration limit = timeout.value_or(scoped_timeout.value_or(connection.options().timeout));
  if (limit < Duration::zero()) throw Error(ErrorKind::kBadArgument, "a timeout is negative");
  return limit.count();
}

void SendCall(const Handle& function, PackedArgs args, std::shared_ptr<PendingReply> pending,
              Pace pace) {
  // A message that is used again allocates nothing. Sending may run a callback that makes a call.
  constexpr int kLargestKept = 4096;
  thread_local std::unique_ptr<v1::Operation> kept;
  std::unique_ptr<v1::Operation> owner = kept ? std::move(kept) : std::make_unique<v1::Operation>();
  v1::Operation& operation = *owner;
  operation.set_timeout_ns(TimeoutNs(*function.connection, function.timeout));
  operation.clear_release();
  v1::Call* call = operation.mutable_call();
  call->clear_arguments();
  function.Write(call->mutable_function());
  call->set_objects_only(pace == Pace::kWaiting);
  EncodedArguments arguments(function.connection, args, call->mutable_arguments(),
                             DeviceForCall(function.device, args), args.size());
  ThrowIfError(function.connection->Send(operation, arguments.data(), std::move(pending), pace));
  arguments.Commit();
  if (arguments.data().empty() && operation.GetCachedSize() <= kLargestKept)
    kept = std::move(owner);
}

RetValue Call(const Handle& function, PackedArgs args) {
  const auto pending = std::make_shared<CallReply>(function.connection, nullptr);
  SendCall(function, args, pending, Pace::kWaiting);
  ThrowIfError(function.connection->Wait(*pending));
  return pending->Take();
}

// Whether giving up this reference leaves the client with none to the handle. A Future and its
// result are two objects that share one.
bool IsLastReference(ArgValue value, const Handle& handle) {
  if (__atomic_load_n(&value.value().v_object->ref_count, __ATOMIC_ACQUIRE) != 1) return false;
  if (value.IsObjectRef<Future>()) StateOf(value).pending->Take();
  return handle.weak_from_this().use_count() == 1;
}

struct RemoteModule {
  PackedFunc Find(const std::string& name) const { return FindFunction(*handle, name, {}); }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (FunctionInfo& function : ListFunctions(*handle)) names.push_back(std::move(function.name));
    return names;
  }

  std::shared_ptr<Handle> handle;
};

}  // namespace

const std::string& RequireAscii(const std::string& text, const char* what) {
  if (std::all_of(text.begin(), text.end(), absl::ascii_isascii)) return text;
  throw Error(ErrorKind::kBadArgument, Cat(what, " must be ASCII: '", absl::CEscape(text), "'"));
}

absl::Status WholeReply::OnReply(v1::Reply& received) {
  reply = std::move(received);
  return absl::OkStatus();
}

Handle::~Handle() {
  if (id != 0) connection->Release(id, part);
}

Handle& Handle::Of(const Connection& connection, ArgValue value) {
  if (!value.IsObjectRef<ObjectRef>() || (value.value().v_object->flags & kFarcallRemote) == 0) {
    throw Error(ErrorKind::kBadArgument, Cat("a value of this process (", value.TypeName(),
                                             ") cannot be used on the device"));
  }
  auto& handle = *static_cast<Handle*>(value.value().v_object->host);
  if (handle.connection.get() == &connection) return handle;
  throw Error(ErrorKind::kBadArgument,
              Cat("a value (", value.TypeName(), ") belongs to another session"));
}

void Handle::Write(v1::Ref* ref) const {
  if (made != nullptr) made->MarkSeen();
  if (const std::shared_ptr<PendingReply> pending = call.lock()) pending->MarkSeen();
  ref->set_handle(id);
  ref->set_part(part);
}

std::shared_ptr<Handle> Make(const std::shared_ptr<Connection>& connection,
                             v1::Operation& operation, std::string_view data) {
  const auto pending = std::make_shared<WholeReply>();
  ThrowIfError(connection->Send(operation, data, pending, Pace::kPipelined));
  auto handle = std::make_shared<Handle>(connection, pending->id());
  handle->made = pending;
  return handle;
}

v1::Reply Perform(Connection& connection, v1::Operation& operation, std::string_view data) {
  const auto pending = std::make_shared<WholeReply>();
  ThrowIfError(connection.Send(operation, data, pending, Pace::kWaiting));
  ThrowIfError(connection.Wait(*pending));
  return std::move(pending->reply);
}

void Perform(Connection& connection, v1::Operation& operation,
             const std::shared_ptr<PendingReply>& pending) {
  ThrowIfError(connection.Send(operation, {}, pending, Pace::kWaiting));
  ThrowIfError(connection.Wait(*pending));
}

v1::Operation Timed(const Connection& connection, std::optional<Duration> timeout) {
  v1::Operation operation;
  operation.set_timeout_ns(TimeoutNs(connection, timeout));
  return operation;
}

TimeoutScope::TimeoutScope(Duration timeout) : outer_(std::exchange(scoped_timeout, timeout)) {}

TimeoutScope::~TimeoutScope() { scoped_timeout = outer_; }

Tensor TensorOf(const std::shared_ptr<Handle>& handle, const wire::Layout& layout) {
  return MarkRemote(Tensor::Wrap(layout.View(nullptr), handle), handle.get());
}

Module ModuleOf(const std::shared_ptr<Handle>& handle) {
  return MarkRemote(Module::From(RemoteModule{handle}), handle.get());
}

Module AwaitLoad(Module loading) {
  const auto& handle = *static_cast<const Handle*>(loading.get()->host);
  ThrowIfError(handle.connection->Wait(*handle.made));
  return loading;
}

PackedFunc FindFunction(const Handle& module, const std::string& name,
                        const FunctionOptions& options) {
  v1::Operation operation = Timed(*module.connection);
  v1::FindFunction* find = operation.mutable_find_function();
  find->set_name(RequireAscii(name, "a function's name"));
  if (!options.signature.empty()) {
    // Printed again, it is ASCII, whatever its comments were.
    const auto signature = types::Signature::Parse(options.signature);
    ThrowIfError(WithContext(signature.status(), name));
    find->set_signature(options.grid.empty() ? signature->TextWithoutLocals() : signature->text());
  }
  const auto& [outputs, quantize, dequantize, threads] = options.model;
  if (threads < 0) ThrowIfError(BadArgument("threads must not be negative"));
  if (!outputs.empty() || quantize || dequantize || threads != 0) {
    v1::ModelOptions* model = find->mutable_model();
    model->mutable_outputs()->Add(outputs.begin(), outputs.end());
    model->set_quantize(quantize);
    model->set_dequantize(dequantize);
    model->set_threads(threads);
  }
  for (const std::string& size : options.grid) {
    find->mutable_launch()->add_grid(RequireAscii(size, "the grid"));
  }
  for (const std::string& size : options.block) {
    find->mutable_launch()->add_block(RequireAscii(size, "the block"));
  }
  Declarations::Found found;
  if (module.declarations) found = module.declarations->Find(module, name, find->signature());
  find->mutable_declarations()->Add(found.overloads.begin(), found.overloads.end());
  EncodePreparation(module, found.module, options, *find);
  (found.module.defined() ? Handle::Of(*module.connection, found.module) : module)
      .Write(find->mutable_module());
  const std::shared_ptr<Handle> handle = Make(module.connection, operation);
  handle->lines = found.lines;
  handle->timeout = options.timeout;
  handle->device = module.device;
  return FunctionOf(handle);
}

std::vector<FunctionInfo> ListFunctions(const Handle& module) {
  v1::Operation operation = Timed(*module.connection);
  module.Write(operation.mutable_list_functions()->mutable_module());
  const v1::Reply reply = Perform(*module.connection, operation);
  std::vector<FunctionInfo> functions;
  for (const auto& function : reply.functions().functions()) {
    functions.push_back({function.name(), function.signature()});
  }
  if (module.declarations) module.declarations->Complete(functions);
  return functions;
}

Tensor NewTensor(const std::shared_ptr<Connection>& connection, const wire::Layout& layout,
                 v1::NewTensor fill, std::string_view data) {
  wire::Encode(layout.View(nullptr), fill.mutable_layout());
  v1::Operation operation;
  *operation.mutable_new_tensor() = std::move(fill);
  return TensorOf(Make(connection, operation, data), layout);
}

Tensor Upload(const std::shared_ptr<Connection>& connection, const Tensor& local, DLDevice device) {
  const Tensor compact = Contiguous(RequireLocal(local));
  return NewTensor(connection, wire::Layout::Of(compact).On(device), {},
                   {static_cast<const char*>(compact.data()), compact.byte_size()});
}

const Tensor& RequireLocal(const Tensor& tensor) {
  if (!tensor.is_remote() && tensor.device().device_type == kDLCPU) return tensor;
  throw Error(ErrorKind::kBadArgument,
              Cat(internal::DescribeTensor(tensor.dl()), " is not in this process's host memory"));
}

EncodedArguments::EncodedArguments(const std::shared_ptr<Connection>& connection, PackedArgs args,
                                   wire::Values* out, DLDevice device, size_t placed) {
  bool may_move = false;
  const auto write = [&](ArgValue value, v1::Value* encoded) {
    const bool upload = value.IsObjectRef<Tensor>() && !value.As<Tensor>().is_remote();
    if (upload) value = owned_.emplace_back(Upload(connection, value, device));
    Handle& handle = Handle::Of(*connection, value);
    handle.Write(encoded->mutable_ref());
    if (upload || (may_move && IsLastReference(value, handle))) {
      encoded->mutable_ref()->set_move(true);
      moved_.push_back(&handle);
    }
    return absl::OkStatus();
  };
  wire::ValueEncoder encoder(data_, write);
  for (size_t i = 0; i < args.size(); ++i) {
    if (i == placed) device = kCpu;
    may_move = (args.data()[i].flags & kFarcallMoved) != 0 && wire::IsHeldByHandle(args[i]);
    const ArgValue argument = may_move ? ArgValue(owned_.emplace_back(args.Take(i))) : args[i];
    const absl::Status encoded = Catch([&] { ThrowIfError(encoder.Encode(argument, out->Add())); });
    if (!encoded.ok()) ThrowIfError(WithContext(encoded, Cat("argument ", i)));
  }
}

void EncodedArguments::Commit() {
  for (Handle* handle : moved_) handle->id = 0;
}

Future Submit(const Handle& function, PackedArgs args) {
  auto handle = std::make_shared<Handle>(function.connection);
  auto pending = std::make_shared<CallReply>(function.connection, handle);
  SendCall(function, args, pending, Pace::kPipelined);
  handle->id = pending->id();
  handle->call = pending;
  Handle* borrowed = handle.get();
  return RetValue(
      MarkRemote(Ref<FutureState>::Make(std::move(handle), std::move(pending)), borrowed));
}

}  // namespace farcall::client

namespace farcall {

RetValue Future::Result() const {
  abi<internal::Opaque>();  // Throws if it is empty.
  const client::FutureState& state = client::StateOf(*this);
  ThrowIfError(state.handle->connection->Wait(*state.pending));
  return state.pending->Copy();
}

}  // namespace farcall
