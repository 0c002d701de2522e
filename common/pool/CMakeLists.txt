farcall_proto_library(farcall_etcd_proto ROOT ${PROJECT_SOURCE_DIR} PROTOS common/pool/etcd.proto)
farcall_library(farcall_pool
  SOURCES access.cc compactor.cc etcd.cc grpc_etcd.cc records.cc
  DEPS farcall_credentials farcall_etcd_proto farcall_grpc absl::synchronization
       nlohmann_json::nlohmann_json)
