#include "server/gateway/session/session.h"

#include "absl/cleanup/cleanup.h"
#include "common/value/elements.h"
#include "common/wire/limits.h"
#include "common/wire/scratch.h"
#include "server/gateway/session/arguments.h"

namespace farcall::server {
namespace {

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

absl::Status CheckPermission(const v1::Operation& operation, const Caller& caller) {
  if (!caller.preloaded_only) return absl::OkStatus();
  const char* act = nullptr;
  if (operation.has_load() && !operation.load().has_registered()) act = "load any other";
  if (operation.has_put_file()) act = "send files";
  if (operation.has_hold_device()) act = "hold the device";
  // With a signature of its choosing, a client could call any C function with any argument.
  if (!operation.find_function().signature().empty()) act = "supply a signature";
  if (act == nullptr) return absl::OkStatus();
  return Failure(ErrorKind::kRefused, "the token '", caller.name,
                 "' is limited to preloaded modules, so it cannot ", act);
}

}  // namespace

absl::Status Session::Serve(Gateway& gateway, Transport& transport, const Caller& caller) {
  SessionLog log(caller, gateway.metrics());
  ClientStream stream(transport);
  SessionControl control(gateway.scheduler(), transport, stream, log);
  absl::Status stopped;
  const auto stop = [&](const absl::Status& why) {
    stopped.Update(why);
    transport.Stop(why);
  };
  // Before the first message, so that a silent stream counts, and can be stopped.
  const absl::StatusOr<std::string> entered =
      gateway.sessions().Enter({caller, [&](uint64_t id) { control.Cancel(id); }, stop});
  if (!entered.ok()) {
    log.OnTurnedAway(entered.status());
    return entered.status();
  }
  const std::string& secret = *entered;
  absl::Status logged = Failure(ErrorKind::kInternal, "the gateway threw an exception");
  const absl::Cleanup leave = [&] {
    gateway.sessions().Leave(secret);
    log.OnEnd(stopped.ok() ? logged : stopped);
  };
  log.OnBegin();
  absl::Status ending = Converse(gateway, {stream, control, log}, secret);
  logged = ending;
  return ending;
}

absl::Status Session::Converse(Gateway& gateway, StreamParts parts, const std::string& secret) {
  ClientStream& stream = parts.stream;
  wire::Scratch<v1::Request> request;
  const auto read_next = [&] {
    DeviceScheduler::Participant& participant = parts.control.participant();
    participant.set_busy(false);
    const bool more = stream.Read(request.Renew());
    participant.set_busy(more);
    return more;
  };
  if (!read_next()) return stream.fault();
  FARCALL_RETURN_IF_ERROR(CheckHello(*request));
  if (request->hello().receipts()) stream.GiveReceipts();

  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, gateway.TakeExecutor());
  Session session(gateway, parts, std::move(executor));
  v1::Welcome welcome;
  welcome.set_version(wire::kProtocolVersion);
  welcome.set_secret(secret);
  *welcome.mutable_info() = gateway.info();
  stream.Send(welcome);
  do {
    session.Handle(*request);
  } while (read_next());
  return stream.fault();
}

Session::Session(Gateway& gateway, StreamParts parts, std::unique_ptr<Executor> executor)
    : stream_(parts.stream),
      control_(parts.control),
      log_(parts.log),
      executors_(std::move(executor)),
      files_(gateway, executors_.main(), log_.caller()),
      handles_(gateway.config()),
      calls_(executors_, handles_),
      runner_(gateway, executors_, files_, handles_, control_, log_) {
  executors_.main().Attach(control_,
                           [this](const std::string& name) { return files_.FindModule(name); });
}

void Session::Handle(const v1::Request& request) {
  for (const v1::Operation& operation : request.operations()) {
    if (operation.more_data() > 0 && &operation != &*request.operations().rbegin()) {
      stream_.Reject("an operation with more_data must be the last of its message");
    }
    if (handles_.far_over_limit())
      stream_.Reject("the session has far more handles than its limit");
    if (stream_.ended()) break;
    stream_.BeginData(operation);
    // Such an answer is to a question of a benchmark that has been cancelled.
    if (!operation.has_answer()) Handle(operation);
    stream_.SkipData();
  }
  RunCalls();
}

void Session::Handle(const v1::Operation& operation) {
  // Decode.
  const uint64_t id = operation.id();
  const OperationContext context = ContextOf(operation);
  const auto read = [&](wire::DataSink sink) {
    return stream_.ReadData(sink, control_.MayContinue(id));
  };
  const OperationData data = {stream_.data_size(), read};

  // Check. Any other failure still releases the handles that the operation gives up.
  if (id <= last_id_) {
    RunCalls();
    return Reply(id, BadArgument("the id ", id, " is not above the last one, ", last_id_));
  }
  last_id_ = id;
  absl::Status status = CheckPermission(operation, log_.caller());

  // Schedule.
  status.Update(Schedule(operation));

  // Run, and reply. A queued call gets its reply in RunCalls.
  status.Update(UpdateHandles(operation));
  if (operation.has_call()) {
    if (status.ok()) status = calls_.Add(operation.call(), data, context);
    ReleaseMoved(operation.call().arguments(), handles_);
    if (status.ok()) return;
    RunCalls();
    ReplyWithHandle(id, status, operation.call().objects_only());
  } else if (LeavesHandle(operation)) {
    ReplyWithHandle(id, status.ok() ? runner_.Make(operation, data, context) : status);
  } else {
    Reply(id, status.ok() ? runner_.Perform(operation, data, context) : status);
    ReleaseMoved(operation.bench().arguments(), handles_);
    ReleaseMoved(operation.bench().expect(), handles_);
  }
}

OperationContext Session::ContextOf(const v1::Operation& operation) const {
  const Duration most = executors_.main().config().max_call_time;
  if (operation.timeout_ns() != 0 && std::cmp_less(operation.timeout_ns(), most.count())) {
    return {.operation = operation.id(), .timeout = Duration(operation.timeout_ns())};
  }
  return {.operation = operation.id(), .timeout = most, .limit = " (--max-call-time)"};
}

// Returns when it is the operation's turn, and fails if it has been cancelled.
absl::Status Session::Schedule(const v1::Operation& operation) {
  if (!calls_.empty() && !calls_.CanJoin(operation)) RunCalls();
  // `farcall info` must answer during another session's benchmark.
  return operation.has_list_devices() ? absl::OkStatus() : control_.Interruption(operation.id());
}

// Releases the handles that the operation gives up, and reserves the one that it will leave.
absl::Status Session::UpdateHandles(const v1::Operation& operation) {
  absl::Status status;
  for (const v1::Ref& ref : operation.release()) status.Update(handles_.Release(ref));
  releases_ += operation.release_size();
  if (LeavesHandle(operation)) {
    handles_.Reserve(operation.id());
    status.Update(handles_.CheckRoom());
  }
  return status;
}

void Session::RunCalls() {
  if (calls_.empty()) return;
  log_.BeforeCalls();
  calls_.Run([this](uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only) {
    log_.OnCall(outcome.status());
    ReplyWithHandle(id, std::move(outcome), objects_only);
  });
}

void Session::ReplyWithHandle(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only) {
  reply_.set_id(id);
  reply_.mutable_value()->Clear();
  std::string data;
  handles_.Fulfil(id, std::move(outcome), objects_only, reply_, data);
  if (data.empty()) return stream_.Send(reply_);
  stream_.Send(reply_, data, control_.MayContinue(id));
  reply_ = {};
}

void Session::Reply(uint64_t id, absl::StatusOr<OperationResult> outcome) {
  OperationResult result;
  v1::Reply& reply = result.reply;
  if (outcome.ok()) {
    result = *std::move(outcome);
  } else {
    wire::Encode(outcome.status(), reply.mutable_error());
  }
  reply.set_id(id);
  if (reply.has_usage()) {
    reply.mutable_usage()->set_messages(stream_.messages_received());
    reply.mutable_usage()->set_releases(releases_);
    reply.mutable_usage()->set_data_bytes(stream_.data_received());
  }
  if (const auto* tensor = std::get_if<Tensor>(&result.data)) {
    const std::span<char> bytes = BytesOf(*tensor);
    stream_.Send(reply, std::string_view(bytes.data(), bytes.size()), control_.MayContinue(id));
  } else if (const auto* file = std::get_if<InputFile>(&result.data)) {
    stream_.Send(reply, *file, control_.MayContinue(id));
  } else {
    stream_.Send(reply);
  }
}

}  // namespace farcall::server
