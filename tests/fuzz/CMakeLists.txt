farcall_library(fuzz_targets
  SOURCES archive.cc argument.cc lane.cc npy.cc onnx.cc rig.cc session.cc signature.cc target.cc
          worker.cc
  DEPS farcall_workload farcall_gateway farcall_types_wire)
# The programs that the targets start are not fuzzed, so they may come from another build.
set(FARCALL_FUZZ_PROGRAMS ${PROJECT_BINARY_DIR} CACHE PATH "The build that has the workers")
target_compile_definitions(fuzz_targets PRIVATE FARCALL_FUZZ_PROGRAMS="${FARCALL_FUZZ_PROGRAMS}")

add_executable(scripted_worker scripted_worker.cc)
target_link_libraries(scripted_worker PRIVATE farcall_ipc)

farcall_library(fuzz_entry SOURCES libfuzzer.cc DEPS fuzz_targets)
if(FARCALL_SANITIZE MATCHES fuzzer)
  target_compile_definitions(fuzz_targets PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_entry>)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_compile_options(fuzz_entry PRIVATE -O0)
  farcall_test(replay_test SOURCES replay_test.cc DEPS fuzz_targets)
  target_compile_definitions(replay_test PRIVATE FARCALL_FOUND="${CMAKE_CURRENT_SOURCE_DIR}/found")
  add_dependencies(replay_test farcall-worker scripted_worker test_module_c_module)
endif()
