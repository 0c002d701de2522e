farcall_library(farcall_commands
  SOURCES bench.cc call.cc console.cc graph_text.cc inspect.cc json.cc keygen.cc options.cc
          own_calls.cc pool.cc profile.cc run.cc suite.cc tune.cc
  DEPS farcall_client)

add_subdirectory(deploy)

add_executable(farcall-cli main.cc)
set_target_properties(farcall-cli PROPERTIES OUTPUT_NAME farcall)
target_compile_definitions(farcall-cli PRIVATE FARCALL_VERSION="${PROJECT_VERSION}")
target_link_libraries(farcall-cli PRIVATE farcall_commands farcall_deploy CLI11::CLI11 absl::time)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS farcall-cli)
