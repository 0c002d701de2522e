farcall_test_module(suspects suspects.c)
target_link_libraries(test_module_suspects PRIVATE Threads::Threads m)
farcall_test_module(bench_kernels kernels.c)
target_link_libraries(test_module_bench_kernels PRIVATE m)
farcall_test_module(litert_loop litert_loop.c)

find_package(benchmark REQUIRED)
add_executable(yardstick yardstick.cc)
target_link_libraries(yardstick PRIVATE benchmark::benchmark ${CMAKE_DL_LIBS})
