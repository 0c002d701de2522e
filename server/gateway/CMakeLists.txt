find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto
  PATHS /usr/share/grpc-proto NO_CMAKE_FIND_ROOT_PATH REQUIRED)
farcall_proto_library(farcall_health GRPC ROOT ${GRPC_PROTO_DIR} PROTOS grpc/health/v1/health.proto)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(event REQUIRED IMPORTED_TARGET GLOBAL libevent)

farcall_library(farcall_gateway
  SOURCES
    arena.cc content_cache.cc executor.cc gateway.cc handle_table.cc peer.cc residents.cc
    module_tracker.cc session.cc session_files.cc worker_process.cc
    device_inventory.cc authenticator.cc journal.cc lifetime.cc listener.cc local_user.cc log.cc
    session_registry.cc server_folder.cc spare_executor.cc
    grants.cc limits/affinity_supervisor.cc limits/capacity.cc
    limits/cgroup.cc limits/resource_usage.cc limits/worker_limits.cc limits/worker_monitor.cc
    bench/benchmark.cc bench/checker.cc bench/conditions.cc bench/bound_function.cc
    bench/device_queue.cc bench/made_up_inputs.cc bench/result_content.cc
    bench/sampler.cc bench/sample_stats.cc bench/device_lease.cc
  DEPS farcall_ipc farcall_sha256 farcall_stats farcall_types absl::str_format absl::flat_hash_map absl::time Threads::Threads
       absl::synchronization farcall_credentials nlohmann_json::nlohmann_json)
set_source_files_properties(flags.cc gateway.cc PROPERTIES
  COMPILE_DEFINITIONS FARCALL_VERSION="${PROJECT_VERSION}")

add_executable(farcall-server metrics_exporter.cc grpc_authenticator.cc flags.cc grpc_probe.cc grpc_server.cc
  grpc_stream.cc main.cc pool_membership.cc)
target_link_libraries(farcall-server PRIVATE
  farcall_gateway farcall_grpc farcall_health farcall_pool ${GRPC_REFLECTION} PkgConfig::event
  CLI11::CLI11)
if(grpc_VERSION VERSION_GREATER_EQUAL 1.65)
  target_compile_definitions(farcall-server PRIVATE FARCALL_GRPC_LOGS_TO_ABSEIL)
  target_link_libraries(farcall-server PRIVATE absl::log_initialize absl::log_sink_registry)
endif()
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS farcall-server)
