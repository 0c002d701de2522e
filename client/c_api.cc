#include "farcall/c_api.h"

#include "absl/cleanup/cleanup.h"
#include "farcall/session.h"

namespace farcall {
namespace {

using internal::Guard;

struct SessionObject {
  static constexpr const char* kTypeKey = "farcall.Session";
  explicit SessionObject(Session opened) : session(std::move(opened)) {}
  Session session;
};

// The caller's reference keeps it alive.
Session& SessionOf(FarcallValue value) { return ArgValue(value).As<Ref<SessionObject>>()->session; }

template <typename T>
T* Require(T* pointer) {
  if (pointer != nullptr) return pointer;
  throw Error(ErrorKind::kBadArgument, "a pointer that must be given is NULL");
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

}  // extern "C"

}  // namespace farcall
