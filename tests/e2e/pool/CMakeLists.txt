add_executable(pool_client pool_client.cc)
target_link_libraries(pool_client PRIVATE farcall_shared)
target_compile_options(pool_client PRIVATE -O0)
farcall_test(compactor_test SOURCES compactor_test.cc DEPS farcall_pool)
