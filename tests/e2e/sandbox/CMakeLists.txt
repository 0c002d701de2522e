farcall_test_module(trespass trespass.cc)
farcall_test_module(greed greed.cc)
target_link_libraries(test_module_greed PRIVATE Threads::Threads)
