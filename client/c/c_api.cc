#include "farcall/c_api.h"

#include "absl/cleanup/cleanup.h"
#include "client/c/convert.h"
#include "client/results/record.h"

namespace farcall {
namespace {

using c::Require;
using internal::Guard;

struct SessionObject {
  static constexpr const char* kTypeKey = "farcall.Session";
  explicit SessionObject(Session opened) : session(std::move(opened)) {}
  Session session;
};

// The caller's reference keeps it alive.
Session& SessionOf(FarcallValue value) { return ArgValue(value).As<Ref<SessionObject>>()->session; }

struct RecordObject {
  static constexpr const char* kTypeKey = "farcall.Record";
  explicit RecordObject(Record made) : record(std::move(made)) {}
  Record record;
};

List ListOfRecords(std::vector<Record> records) {
  std::vector<RetValue> items;
  items.reserve(records.size());
  for (Record& record : records) items.emplace_back(Ref<RecordObject>::Make(std::move(record)));
  return List::Of(std::move(items));
}

std::vector<Record> RecordsOf(FarcallValue results) {
  std::vector<Record> records;
  const auto list = ArgValue(results).As<List>();
  for (const RetValue& item : list) records.push_back(item.As<Ref<RecordObject>>()->record);
  return records;
}

auto ReleaseMovedAtExit(FarcallValue* args, size_t count) {
  return absl::MakeCleanup([args, count] {
    for (FarcallValue& argument : std::span(args, count)) {
      if ((argument.flags & kFarcallMoved) != 0) FarcallRelease(&argument);
    }
  });
}

}  // namespace

// Inside a namespace, these do not take their visibility from the header.
extern "C" {

FARCALL_API int FarcallConnect(const char* address, const char* credentials, int64_t timeout_ns,
                               FarcallValue* result) {
  return Guard(result, [&] {
    const SessionOptions options = {.timeout = std::chrono::nanoseconds(timeout_ns),
                                    .credentials = credentials == nullptr ? "" : credentials};
    return Ref<SessionObject>::Make(address == nullptr ? Session::Local(options)
                                                       : Session::Connect(address, options));
  });
}

FARCALL_API int FarcallLoad(FarcallValue session, const char* path, FarcallValue* result) {
  return Guard(result, [&] { return SessionOf(session).Load(Require(path)); });
}

FARCALL_API int FarcallFind(FarcallValue session, const char* name, FarcallValue* result) {
  return Guard(result, [&] { return SessionOf(session).Find(Require(name)); });
}

FARCALL_API int FarcallBuild(FarcallValue session, const char* path, const char* const* sources,
                             const char* flags, FarcallValue* result) {
  return Guard(result, [&] {
    return SessionOf(session).Load(Require(path), c::ToBuildOptions(sources, flags));
  });
}

FARCALL_API int FarcallGetFunction(FarcallValue session, FarcallValue module, const char* name,
                                   const char* signature, FarcallValue* result) {
  return Guard(result, [&] {
    return SessionOf(session).Function(ArgValue(module), Require(name),
                                       {.signature = signature == nullptr ? "" : signature});
  });
}

FARCALL_API int FarcallInvoke(FarcallValue function, FarcallValue* args, size_t count,
                              FarcallValue* result) {
  const auto release = ReleaseMovedAtExit(args, count);
  return Guard(result, [&] {
    return ArgValue(function).As<PackedFunc>().CallPacked({args, count});
  });
}

FARCALL_API int FarcallSubmit(FarcallValue session, FarcallValue function, FarcallValue* args,
                              size_t count, FarcallValue* result) {
  const auto release = ReleaseMovedAtExit(args, count);
  return Guard(result, [&] {
    return SessionOf(session).SubmitPacked(ArgValue(function), {args, count});
  });
}

FARCALL_API int FarcallWait(FarcallValue future, FarcallValue* result) {
  return Guard(result, [&] { return ArgValue(future).As<Future>().Result(); });
}

FARCALL_API int FarcallSync(FarcallValue session, FarcallValue* result) {
  return Guard(result, [&] {
    SessionOf(session).Sync();
    return RetValue();
  });
}

FARCALL_API int FarcallUpload(FarcallValue session, const DLTensor* local, DLDevice device,
                              FarcallValue* result) {
  return Guard(result,
               [&] { return SessionOf(session).Upload(Tensor::Wrap(*Require(local)), device); });
}

FARCALL_API int FarcallDownload(FarcallValue session, FarcallValue remote, FarcallValue* result) {
  return Guard(result, [&] { return SessionOf(session).Download(ArgValue(remote)); });
}

FARCALL_API int FarcallCallWorkload(FarcallValue session, const FarcallWorkload* workload,
                                    FarcallValue* result) {
  return Guard(result, [&] { return Call(SessionOf(session), c::ToWorkload(workload)).value; });
}

FARCALL_API int FarcallBench(FarcallValue session, const FarcallWorkload* workload,
                             const FarcallBenchOptions* options, FarcallValue* result) {
  return Guard(result, [&] {
    return ListOfRecords(
        Bench(SessionOf(session), c::ToWorkload(workload), c::ToBenchOptions(options)));
  });
}

FARCALL_API int FarcallCompare(FarcallValue session, const FarcallWorkload* workload,
                               const char* module_b, const char* function_b,
                               const FarcallBenchOptions* options, FarcallValue* result) {
  return Guard(result, [&] {
    const Workload a = c::ToWorkload(workload);
    const Implementation b = {{c::TextOf(module_b), a.module.build}, c::TextOf(function_b)};
    return ListOfRecords(Compare(SessionOf(session), a, b, c::ToBenchOptions(options)));
  });
}

FARCALL_API int FarcallReadResults(const char* path, FarcallValue* result) {
  return Guard(result, [&] { return ListOfRecords(ReadResults(Require(path))); });
}

FARCALL_API int FarcallGetField(FarcallValue results, size_t index, const char* key,
                                FarcallValue* result) {
  return Guard(result, [&] {
    const auto list = ArgValue(results).As<List>();
    if (index >= list.size()) {
      ThrowIfError(BadArgument("there is no record ", index, "; the results have ", list.size()));
    }
    return ValueOrThrow(
        results::FieldOf(list[index].As<Ref<RecordObject>>()->record, Require(key)));
  });
}

FARCALL_API int FarcallFormatResults(FarcallValue results, const char* format,
                                     FarcallValue* result) {
  return Guard(result, [&] {
    return FormatResults(RecordsOf(results), ParseResultFormat(Require(format)));
  });
}

FARCALL_API int FarcallGate(FarcallValue results, double fraction, FarcallValue* result) {
  static_assert(static_cast<int>(GateResult::Status::kSlower) == kFarcallGateSlower &&
                static_cast<int>(GateResult::Status::kCannotTell) == kFarcallGateCannotTell);
  return Guard(result,
               [&] { return static_cast<int64_t>(Gate(RecordsOf(results), fraction).status); });
}

}  // extern "C"

}  // namespace farcall
