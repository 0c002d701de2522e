find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto
  PATHS /usr/share/grpc-proto NO_CMAKE_FIND_ROOT_PATH REQUIRED)
farcall_proto_library(farcall_health GRPC ROOT ${GRPC_PROTO_DIR} PROTOS grpc/health/v1/health.proto)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(event REQUIRED IMPORTED_TARGET GLOBAL libevent)

# Everything below the network, which the tests link without gRPC.
farcall_library(farcall_gateway
  SOURCES
    auth/authenticator.cc auth/local_user.cc
    session/arguments.cc session/call_batch.cc session/client_stream.cc session/content_cache.cc
    session/lane_transport.cc
    session/gateway.cc session/operation_runner.cc session/server_folder.cc session/session.cc
    session/session_control.cc session/session_files.cc session/session_log.cc
    session/session_registry.cc session/tensor_operations.cc
    bench/bench_report.cc bench/bench_request.cc bench/benchmark.cc bench/bound_function.cc
    bench/checker.cc bench/client_reference.cc bench/conditions.cc bench/device_lease.cc bench/lineup.cc
    bench/made_up_inputs.cc bench/probes.cc bench/result_content.cc bench/rounding.cc
    bench/profiling.cc bench/sample_stats.cc bench/sampler.cc
    executor/device_inventory.cc executor/device_scheduler.cc executor/executor.cc
    executor/grants.cc executor/machine_lock.cc executor/session_hooks.cc
    executor/spare_executor.cc executor/worker_process.cc
    state/arena.cc state/handle_table.cc state/module_restarts.cc state/module_tracker.cc
    state/worker_object_table.cc
    limits/affinity_supervisor.cc limits/capacity.cc limits/cgroup.cc limits/memory_budget.cc
    limits/resource_usage.cc
    limits/worker_limits.cc limits/worker_monitor.cc
    base/log.cc
  DEPS farcall_ipc farcall_sha256 farcall_stats farcall_types absl::str_format absl::flat_hash_map absl::time Threads::Threads
       absl::synchronization farcall_credentials nlohmann_json::nlohmann_json)
set_source_files_properties(main/flags.cc session/gateway.cc PROPERTIES
  COMPILE_DEFINITIONS FARCALL_VERSION="${PROJECT_VERSION}")

add_executable(farcall-server
  main/flags.cc main/grpc_probe.cc main/lifetime.cc main/main.cc main/metrics_exporter.cc
  main/pool_membership.cc main/python_grants.cc
  transport/grpc_authenticator.cc transport/grpc_reactor.cc
  transport/grpc_server.cc transport/grpc_stream.cc
  transport/listener.cc)
target_link_libraries(farcall-server PRIVATE
  farcall_gateway farcall_grpc farcall_health farcall_pool ${GRPC_REFLECTION} PkgConfig::event
  CLI11::CLI11)
if(grpc_VERSION VERSION_GREATER_EQUAL 1.65)
  target_compile_definitions(farcall-server PRIVATE FARCALL_GRPC_LOGS_TO_ABSEIL)
  target_link_libraries(farcall-server PRIVATE absl::log_initialize absl::log_sink_registry)
endif()
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(main/flags.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS farcall-server)
