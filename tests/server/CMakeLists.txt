farcall_test(arena_test SOURCES arena_test.cc DEPS farcall_gateway)
farcall_test(bench_test SOURCES bench_test.cc DEPS farcall_gateway)
farcall_test(callable_test SOURCES callable_test.cc DEPS farcall_call)
farcall_test(meters_test
  SOURCES meters_test.cc ${PROJECT_SOURCE_DIR}/server/worker/meters.cc DEPS farcall_ipc)
farcall_test(client_stream_test SOURCES client_stream_test.cc DEPS farcall_gateway)

farcall_test(executor_model_test SOURCES executor_model_test.cc DEPS farcall_gateway)
target_compile_definitions(executor_model_test PRIVATE FARCALL_BUILD="${PROJECT_BINARY_DIR}")
add_dependencies(executor_model_test farcall-worker test_module_counted)
