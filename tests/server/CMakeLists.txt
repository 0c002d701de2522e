farcall_test(arena_test SOURCES arena_test.cc DEPS farcall_gateway)
farcall_test(bench_test SOURCES bench_test.cc DEPS farcall_gateway)
farcall_test(callable_test SOURCES callable_test.cc DEPS farcall_callable)
