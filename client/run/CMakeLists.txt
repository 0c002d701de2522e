farcall_library(farcall_run
  SOURCES fetch.cc libraries.cc program.cc shipment.cc
  DEPS farcall_prototypes)
