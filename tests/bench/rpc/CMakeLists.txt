farcall_test_module(rpc_kernels kernels.c)

add_executable(rpc_native native.cc)
target_link_libraries(rpc_native PRIVATE farcall_client)
