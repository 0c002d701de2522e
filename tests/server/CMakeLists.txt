farcall_test(callable_test SOURCES callable_test.cc DEPS farcall_callable)
