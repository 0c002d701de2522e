farcall_library(farcall_sha256 SOURCES sha256.cc DEPS OpenSSL::Crypto)
farcall_library(farcall_wire SOURCES address.cc codec.cc filler.cc inline_values.cc lane.cc
  DEPS farcall_posix farcall_proto farcall_value)
farcall_library(farcall_grpc SOURCES grpc_message.cc DEPS farcall_service farcall_wire absl::synchronization)
