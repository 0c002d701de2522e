farcall_test_module(c_module c_module.c)
farcall_test_module(counted counted.cc)
farcall_test_module(faults faults.cc)
farcall_test_module(fixtures fixtures.cc)
