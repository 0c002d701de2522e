# The top of the library. A program that links this has every layer.
farcall_library(farcall_client
  SOURCES c_api.cc convert.cc
  DEPS farcall_launch farcall_pool_client farcall_profile farcall_run farcall_suite farcall_tune
       farcall_workload)
