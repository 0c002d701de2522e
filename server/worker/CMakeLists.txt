pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)

add_executable(farcall-worker
  address_layout.cc device_guards.cc
  gateway_link.cc guard_pages.cc crash_report.cc machine.cc main.cc meters.cc object_table.cc
  overrun_detector.cc partial_restorer.cc preparation.cc restorer.cc shared_tensors.cc shuffler.cc
  stopwatch.cc worker.cc sandbox/drivers.cc sandbox/landlock.cc sandbox/namespaces.cc
  sandbox/open_mp.cc sandbox/paths.cc sandbox/sandbox.cc sandbox/syscalls.cc profile/code_map.cc
  profile/perf_events.cc profile/profile_writer.cc profile/profiler.cc profile/stack_sampler.cc
  profile/unwind_table.cc profile/unwinder.cc)
target_link_libraries(farcall-worker PRIVATE
  farcall_ipc farcall_loaders farcall_types_wire absl::flat_hash_map absl::symbolize
  absl::debugging_internal absl::demangle_internal PkgConfig::seccomp)
target_link_options(farcall-worker PRIVATE LINKER:--export-dynamic-symbol=shm_open)
install(TARGETS farcall-worker)
