farcall_test(compile_test SOURCES compile_test.cc DEPS farcall_compile)
