// Linked into builds with ThreadSanitizer. Debian's gRPC is not instrumented, so the sanitizer does
// not see that an operation starts before it completes. These stand in front of gRPC's functions
// and tell it. A suppression would also hide every real race that a completion takes part in.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#define FARCALL_REAL(name) \
  static const auto real = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

[[gnu::visibility("default")]] grpc_call_error grpc_call_start_batch(grpc_call* call,
                                                                     const grpc_op* ops,
                                                                     size_t nops, void* tag,
                                                                     void* reserved) {
  FARCALL_REAL(grpc_call_start_batch);
  __tsan_release(tag);
  return real(call, ops, nops, tag, reserved);
}

[[gnu::visibility("default")]] grpc_call_error grpc_server_request_registered_call(
    grpc_server* server, void* registered_method, grpc_call** call, gpr_timespec* deadline,
    grpc_metadata_array* request_metadata, grpc_byte_buffer** optional_payload,
    grpc_completion_queue* cq_bound_to_call, grpc_completion_queue* cq_for_notification,
    void* tag_new) {
  FARCALL_REAL(grpc_server_request_registered_call);
  __tsan_release(tag_new);
  return real(server, registered_method, call, deadline, request_metadata, optional_payload,
              cq_bound_to_call, cq_for_notification, tag_new);
}

// The hook that this installs is called on gRPC's own threads, which may be older than the hook.
[[gnu::visibility("default")]] void grpc_server_credentials_set_auth_metadata_processor(
    grpc_server_credentials* creds, grpc_auth_metadata_processor processor) {
  FARCALL_REAL(grpc_server_credentials_set_auth_metadata_processor);
  static const auto process = processor.process;  // It is always the C++ library's one function.
  processor.process = [](void* state, auto... rest) {
    __tsan_acquire(state);
    process(state, rest...);
  };
  __tsan_release(processor.state);
  real(creds, processor);
}

[[gnu::visibility("default")]] grpc_event grpc_completion_queue_next(grpc_completion_queue* cq,
                                                                     gpr_timespec deadline,
                                                                     void* reserved) {
  FARCALL_REAL(grpc_completion_queue_next);
  const grpc_event event = real(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
