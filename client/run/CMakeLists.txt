farcall_library(farcall_run
  SOURCES failures.cc fetch.cc libraries.cc program.cc shipment.cc staged_program.cc timing.cc
  DEPS farcall_workload)
