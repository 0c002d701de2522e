farcall_proto_library(farcall_proto
  ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS
    farcall/v1/bench.proto
    farcall/v1/info.proto
    farcall/v1/profile.proto
    farcall/v1/prototype.proto
    farcall/v1/session.proto
    farcall/v1/type.proto
    farcall/v1/value.proto)

farcall_proto_library(farcall_service GRPC
  ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS farcall/v1/service.proto
  DEPS farcall_proto)

install(DIRECTORY farcall DESTINATION share/farcall/proto)
