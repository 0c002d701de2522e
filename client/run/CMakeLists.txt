farcall_library(farcall_run
  SOURCES failures.cc fetch.cc is_program.cc libraries.cc program.cc shipment.cc staged_program.cc
          timing.cc
  DEPS farcall_workload)
