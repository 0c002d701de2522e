farcall_library(farcall_transport
  SOURCES credentials.cc grpc_link.cc grpc_sockets.cc lane_link.cc lane_writer.cc
  DEPS farcall_credentials farcall_grpc farcall_posix absl::synchronization)
