#include "server/gateway/session.h"

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "common/types/range.h"
#include "common/value/elements.h"
#include "common/wire/filler.h"
#include "common/wire/scratch.h"
#include "server/gateway/bench/benchmark.h"

namespace farcall::server {
namespace {

// Bounds the memory of a batch, and lets the client go on while the worker has the next.
constexpr size_t kMostCallsQueued = 512;

absl::Status CheckHello(const v1::Request& request) {
  if (!request.has_hello()) return BadArgument("a session's first message must have `hello`");
  const v1::Hello& hello = request.hello();
  if (hello.min_version() <= wire::kProtocolVersion &&
      wire::kProtocolVersion <= hello.max_version()) {
    return absl::OkStatus();
  }
  return Failure(ErrorKind::kUnsupported, "the client speaks protocol versions ",
                 hello.min_version(), " to ", hello.max_version(), ", but the server speaks ",
                 wire::kProtocolVersion, "; upgrade the older one");
}

bool LeavesHandle(const v1::Operation& operation) {
  return operation.has_call() || operation.has_load() || operation.has_find_function() ||
         operation.has_new_tensor();
}

// With a signature of its choosing, a client could call any C function with any argument.
absl::Status CheckPreloadedOnly(const v1::Operation& operation, const Caller& caller) {
  const char* act = nullptr;
  if (operation.has_load() && !operation.load().has_registered()) act = "load any other";
  if (operation.has_put_file()) act = "send files";
  if (!operation.find_function().signature().empty()) act = "supply a signature";
  if (act == nullptr) return absl::OkStatus();
  return Failure(ErrorKind::kRefused, "the token '", caller.name,
                 "' is limited to preloaded modules, so it cannot ", act);
}

// Protobuf has bounded the depth.
void ForEachMoved(const v1::Value& value, absl::FunctionRef<void(const v1::Ref&)> use) {
  if (value.ref().move()) use(value.ref());
  for (const v1::Value& item : (value.has_tuple() ? value.tuple() : value.list()).items()) {
    ForEachMoved(item, use);
  }
  for (const v1::Value::Map::Entry& entry : value.map().entries()) ForEachMoved(entry.value(), use);
}

}  // namespace

absl::Status Session::Serve(Gateway& gateway, Transport& transport, const Caller& caller) {
  Journal journal(caller, gateway.metrics());
  Peer peer(transport, gateway.queue(), journal);
  absl::Status stopped;
  const auto stop = [&](const absl::Status& why) {
    stopped.Update(why);
    transport.Stop(why);
  };
  // Before the first message, so that a silent stream counts, and can be stopped.
  const absl::StatusOr<std::string> entered =
      gateway.sessions().Enter({caller, [&](uint64_t id) { peer.Cancel(id); }, stop});
  if (!entered.ok()) {
    journal.OnTurnedAway(entered.status());
    return entered.status();
  }
  const std::string& secret = *entered;
  absl::Status logged = Failure(ErrorKind::kInternal, "the gateway threw an exception");
  const absl::Cleanup leave = [&] {
    gateway.sessions().Leave(secret);
    journal.OnEnd(stopped.ok() ? logged : stopped);
  };
  journal.OnBegin();
  absl::Status ending = Converse(gateway, peer, secret);
  logged = ending;
  return ending;
}

absl::Status Session::Converse(Gateway& gateway, Peer& peer, const std::string& secret) {
  wire::Scratch<v1::Request> request;
  if (!peer.Read(*request)) return peer.fault();
  FARCALL_RETURN_IF_ERROR(CheckHello(*request));
  if (request->hello().receipts()) peer.GiveReceipts();
  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, gateway.TakeExecutor());
  Session session(gateway, peer, std::move(executor));

  v1::Welcome welcome;
  welcome.set_version(wire::kProtocolVersion);
  welcome.set_secret(secret);
  *welcome.mutable_info() = gateway.info();
  peer.Send(welcome);
  do {
    session.Handle(*request);
  } while (peer.Read(request.Renew()));
  return peer.fault();
}

Session::Session(Gateway& gateway, Peer& peer, std::unique_ptr<Executor> executor)
    : gateway_(gateway),
      peer_(peer),
      executor_(std::move(executor)),
      files_(gateway, *executor_, peer),
      handles_(gateway.config()) {
  executor_->Attach(peer, [this](const std::string& name) { return files_.FindModule(name); });
}

Activity Session::ActivityOf(const v1::Operation& operation) const {
  const Duration most = executor_->config().max_call_time;
  if (operation.timeout_ns() != 0 && std::cmp_less(operation.timeout_ns(), most.count())) {
    return {.operation = operation.id(), .timeout = Duration(operation.timeout_ns())};
  }
  return {.operation = operation.id(), .timeout = most, .limit = " (--max-call-time)"};
}

void Session::Handle(const v1::Request& request) {
  for (const v1::Operation& operation : request.operations()) {
    if (operation.more_data() > 0 && &operation != &*request.operations().rbegin()) {
      peer_.Reject("an operation with more_data must be the last of its message");
    }
    if (handles_.overrun()) peer_.Reject("the session has far more handles than its limit");
    if (peer_.ended()) break;
    peer_.BeginData(operation);
    Handle(operation);
    peer_.SkipData();
  }
  RunCalls();
}

void Session::Handle(const v1::Operation& operation) {
  const uint64_t id = operation.id();
  if (id <= last_id_) {
    RunCalls();
    return Fail(id, BadArgument("the id ", id, " is not above the last one, ", last_id_));
  }
  last_id_ = id;
  absl::Status status = Admit(operation);

  if (operation.has_call()) {
    if (status.ok()) status = QueueCall(operation);
    ReleaseMoved(operation.call().arguments());
    if (status.ok() && calls_.size() < kMostCallsQueued) return;
  }
  RunCalls();
  if (operation.has_call()) {
    if (!status.ok()) Fulfil(id, status, operation.call().objects_only());
  } else if (LeavesHandle(operation)) {
    Fulfil(id, status.ok() ? Make(operation) : status, /*objects_only=*/false);
  } else {
    if (status.ok()) status = Perform(operation);
    if (!status.ok()) Fail(id, status);
  }
  ReleaseMoved(operation.bench().arguments());
  ReleaseMoved(operation.bench().expect());
}

// Does what comes before any action, and says whether the action may run.
absl::Status Session::Admit(const v1::Operation& operation) {
  absl::Status status;
  for (const v1::Ref& ref : operation.release()) {
    // A destructor must run after the calls before it, and before those that follow.
    if (handles_.HoldsObjects(ref)) RunCalls();
    status.Update(handles_.Release(ref));
    ++releases_;
  }
  if (LeavesHandle(operation)) {
    handles_.Reserve(operation.id());
    status.Update(handles_.CheckRoom());
  }
  if (peer_.caller().preloaded_only) status.Update(CheckPreloadedOnly(operation, peer_.caller()));
  // `farcall info` must answer during another session's benchmark.
  if (!operation.has_list_devices()) status.Update(peer_.Interruption(operation.id()));
  return status;
}

absl::StatusOr<RetValue> Session::Resolve(const v1::Ref& ref) {
  // Only the first call of a batch can be given a unique reference.
  if (ref.move() || handles_.IsReserved(ref)) RunCalls();
  return handles_.Get(ref);
}

absl::StatusOr<std::vector<RetValue>> Session::ResolveArguments(const wire::Values& values) {
  if (peer_.data_size() > wire::kMaxStringData) {
    return Failure(ErrorKind::kOverQuota, "a call's strings may take ", wire::kMaxStringData >> 30,
                   " GiB; put bulk data in a tensor or a file");
  }
  // The gateway holds several copies of them, which a small container has no room for.
  if (const uint64_t most = executor_->config().max_total_in_flight; peer_.data_size() > most) {
    return Failure(ErrorKind::kOverQuota, "a call's strings may take ", most, " bytes on this ",
                   "server (--max-total-in-flight); put bulk data in a tensor or a file");
  }
  std::string data;
  if (peer_.data_size() > 0) {
    RunCalls();
    FARCALL_RETURN_IF_ERROR(peer_.ReadData([&](std::string_view piece) { data.append(piece); }));
  }
  const auto resolve = [this](const v1::Value& value) -> absl::StatusOr<RetValue> {
    if (!value.has_ref()) return BadArgument("an argument is an `object`; send its `ref`");
    return Resolve(value.ref());
  };
  return wire::ValueDecoder(data, resolve, executor_->config().max_nesting).Decode(values);
}

absl::Status Session::QueueCall(const v1::Operation& operation) {
  FARCALL_ASSIGN_OR_RETURN(RetValue function, Resolve(operation.call().function()));
  const Resident* resident = Resident::Of(function);
  if (resident == nullptr || resident->kind != v1::Object::FUNCTION) {
    return BadArgument(Resident::NameOf(function), " cannot be called");
  }
  FARCALL_ASSIGN_OR_RETURN(std::vector<RetValue> arguments,
                           ResolveArguments(operation.call().arguments()));
  Job& job = calls_.emplace_back();
  job.task.set_call(true);
  job.activity = ActivityOf(operation);
  job.activity.name = resident->name.empty() ? std::string_view("closure") : resident->name;
  job.subject = std::move(function);
  job.arguments = std::move(arguments);
  objects_only_.push_back(operation.call().objects_only());
  return absl::OkStatus();
}

void Session::ReleaseMoved(const wire::Values& values) {
  for (const v1::Value& value : values) {
    // If the handle is unknown, the call has already failed for that.
    ForEachMoved(value, [this](const v1::Ref& ref) { handles_.Release(ref).IgnoreError(); });
  }
}

void Session::RunCalls() {
  if (calls_.empty()) return;
  peer_.journal().BeforeCalls();
  executor_->Run(calls_, [this](Job& job, absl::StatusOr<RetValue> outcome, const ipc::Answer&) {
    peer_.journal().OnCall(outcome.status());
    Fulfil(job.activity.operation, std::move(outcome), objects_only_[&job - calls_.data()]);
  });
  calls_.clear();
  objects_only_.clear();
}

void Session::Fulfil(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only) {
  reply_.set_id(id);
  reply_.mutable_value()->Clear();
  std::string data;
  handles_.Fulfil(id, std::move(outcome), objects_only, reply_, data);
  if (data.empty()) return peer_.Send(reply_);
  peer_.Send(reply_, data);
  reply_ = {};
}

void Session::Fail(uint64_t id, const absl::Status& failure) {
  v1::Reply reply;
  reply.set_id(id);
  wire::Encode(failure, reply.mutable_error());
  peer_.Send(reply);
}

absl::StatusOr<RetValue> Session::Make(const v1::Operation& operation) {
  if (operation.has_new_tensor()) return NewTensor(operation);
  if (operation.has_load()) {
    FARCALL_ASSIGN_OR_RETURN(ModuleSource source, files_.ResolveModule(operation.load()));
    peer_.journal().OnLoad(source);
    absl::StatusOr<RetValue> module = executor_->Load(source, ActivityOf(operation));
    if (module.ok()) {
      files_.Publish(source);
    } else {
      peer_.journal().OnLoadFailed(source, module.status());
    }
    return module;
  }
  const v1::FindFunction& find = operation.find_function();
  if (find.ByteSizeLong() > wire::kBatchSize) {
    return BadArgument("a function's name, signature and options may take ", wire::kBatchSize,
                       " bytes");
  }
  FARCALL_ASSIGN_OR_RETURN(RetValue module, Resolve(find.module()));
  return executor_->FindFunction({std::move(module), find}, ActivityOf(operation));
}

// Replies only if it succeeds.
absl::Status Session::Perform(const v1::Operation& operation) {
  executor_->Settle();
  v1::Reply reply;
  reply.set_id(operation.id());
  switch (operation.action_case()) {
    case v1::Operation::kWriteTensor:
      FARCALL_RETURN_IF_ERROR(WriteTensor(operation));
      break;
    case v1::Operation::kReadTensor: {
      FARCALL_ASSIGN_OR_RETURN(const Tensor tensor,
                               ResolveTensor(operation.read_tensor().tensor()));
      FARCALL_ASSIGN_OR_RETURN(const Tensor host, executor_->ToHost(tensor, ActivityOf(operation)));
      wire::Encode(tensor.dl(), reply.mutable_tensor());
      peer_.Send(reply, {static_cast<const char*>(host.data()), host.byte_size()});
      return absl::OkStatus();
    }
    case v1::Operation::kListFunctions: {
      FARCALL_ASSIGN_OR_RETURN(RetValue module, Resolve(operation.list_functions().module()));
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_functions(),
                               executor_->ListFunctions(std::move(module), ActivityOf(operation)));
      break;
    }
    case v1::Operation::kListDevices: {
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_devices(), gateway_.ListDevices());
      break;
    }
    case v1::Operation::kPutFile:
      FARCALL_RETURN_IF_ERROR(files_.Put(operation.put_file()));
      break;
    case v1::Operation::kGetFile: {
      FARCALL_ASSIGN_OR_RETURN(const InputFile file, files_.Open(operation.get_file().name()));
      peer_.Send(reply, file);
      return absl::OkStatus();
    }
    case v1::Operation::kListFiles: {
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_files(), files_.List());
      break;
    }
    case v1::Operation::kRemoveFile:
      FARCALL_RETURN_IF_ERROR(files_.Remove(operation.remove_file().name()));
      break;
    case v1::Operation::kBench: {
      absl::StatusOr<v1::BenchReport> report = Bench(operation);
      peer_.journal().OnBenchmark(report.status());
      FARCALL_ASSIGN_OR_RETURN(*reply.mutable_bench(), std::move(report));
      break;
    }
    case v1::Operation::kGetUsage:
      reply.mutable_usage()->set_handles(handles_.size());
      reply.mutable_usage()->set_tensor_bytes(executor_->tensor_bytes());
      reply.mutable_usage()->set_messages(peer_.messages_received());
      reply.mutable_usage()->set_releases(releases_);
      reply.mutable_usage()->set_data_bytes(peer_.data_received());
      break;
    default:
      if (!operation.GetReflection()->GetUnknownFields(operation).empty()) {
        return Failure(ErrorKind::kUnsupported,
                       "the server does not know this operation; upgrade it");
      }
  }
  peer_.Send(reply);
  return absl::OkStatus();
}

absl::StatusOr<v1::BenchReport> Session::Bench(const v1::Operation& operation) {
  const v1::Bench& bench = operation.bench();
  BenchValues values;
  FARCALL_ASSIGN_OR_RETURN(values.functions.emplace_back(), Resolve(bench.function()));
  if (bench.has_other()) {
    FARCALL_ASSIGN_OR_RETURN(values.functions.emplace_back(), Resolve(bench.other()));
  }
  if (bench.has_reference()) {
    FARCALL_ASSIGN_OR_RETURN(values.reference.emplace(), Resolve(bench.reference()));
  }
  wire::Values both = bench.arguments();
  both.MergeFrom(bench.expect());
  FARCALL_ASSIGN_OR_RETURN(values.arguments, ResolveArguments(both));
  values.expected.assign(values.arguments.begin() + bench.arguments_size(), values.arguments.end());
  values.arguments.resize(bench.arguments_size());
  for (RetValue& expected : values.expected) {
    FARCALL_ASSIGN_OR_RETURN(expected, executor_->ToHost(expected, ActivityOf(operation)));
  }
  ReleaseMoved(bench.expect());  // Now, so that they can be wiped.
  return RunBenchmark(bench, values, ActivityOf(operation), *executor_, peer_, gateway_.info());
}

absl::StatusOr<Tensor> Session::ResolveTensor(const v1::Ref& ref) {
  FARCALL_ASSIGN_OR_RETURN(const RetValue value, Resolve(ref));
  if (!value.IsObjectRef<Tensor>()) return BadArgument(Resident::NameOf(value), " is not a tensor");
  return value.As<Tensor>();
}

absl::Status Session::ReceiveInto(const Tensor& tensor) {
  if (peer_.data_size() != tensor.byte_size()) {
    return BadArgument(internal::DescribeTensor(tensor.dl()), " takes ", tensor.byte_size(),
                       " bytes, but ", peer_.data_size(), " were sent");
  }
  wire::Filler filler(BytesOf(tensor));
  return peer_.ReadData([&](std::string_view piece) { filler.Add(piece); });
}

absl::Status Session::Fill(const Tensor& tensor, const v1::Operation& operation) {
  if (!IsOnHost(tensor)) {
    FARCALL_ASSIGN_OR_RETURN(const Tensor host,
                             executor_->NewTensor(wire::Layout::Of(tensor).On(kCpu)));
    FARCALL_RETURN_IF_ERROR(Fill(host, operation));
    return executor_->Copy(host, tensor, ActivityOf(operation));
  }
  const v1::NewTensor& request = operation.new_tensor();
  if (request.has_element()) {
    if (request.element().size() != size_t{tensor.dtype().bits} / 8 * tensor.dtype().lanes) {
      return BadArgument(request.element().size(), " bytes are not one ", ToString(tensor.dtype()));
    }
    FillRepeated(tensor, request.element());
  } else if (request.has_random_seed()) {
    FillRandom(tensor, request.random_seed());
  } else if (request.has_uniform()) {
    const v1::NewTensor::Uniform& uniform = request.uniform();
    return types::FillUniform(tensor, {uniform.low(), uniform.high()}, uniform.seed());
  } else {
    return ReceiveInto(tensor);
  }
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Session::NewTensor(const v1::Operation& operation) {
  const v1::NewTensor& request = operation.new_tensor();
  FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(request.layout()));
  FARCALL_ASSIGN_OR_RETURN(Tensor tensor, executor_->NewTensor(layout, ActivityOf(operation)));
  if (!request.uninitialized()) {
    FARCALL_RETURN_IF_ERROR(Fill(tensor, operation));
  } else if (IsOnHost(tensor)) {  // The worker poisons the others.
    std::ranges::fill(BytesOf(tensor), ipc::kPoison);
  }
  return RetValue(std::move(tensor));
}

absl::Status Session::WriteTensor(const v1::Operation& operation) {
  const v1::WriteTensor& request = operation.write_tensor();
  FARCALL_ASSIGN_OR_RETURN(const Tensor tensor, ResolveTensor(request.tensor()));
  if (request.has_layout()) {
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(request.layout()));
    if (layout.shape != tensor.shape() || !internal::Same(layout.dtype, tensor.dtype())) {
      return BadArgument(internal::DescribeTensor(layout.View(nullptr)), " cannot be copied to ",
                         internal::DescribeTensor(tensor.dl()));
    }
  }
  return Fill(tensor, operation);
}

}  // namespace farcall::server
