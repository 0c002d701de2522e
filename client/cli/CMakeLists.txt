farcall_library(farcall_commands
  SOURCES argument.cc bench.cc call.cc console.cc format.cc inspect.cc keygen.cc model.cc npy.cc
          pool.cc remote.cc signature_flags.cc
  DEPS farcall_client farcall_compile farcall_stats farcall_tensor_spec farcall_types
       farcall_results nlohmann_json::nlohmann_json)

add_subdirectory(deploy)

add_executable(farcall-cli main.cc)
set_target_properties(farcall-cli PROPERTIES OUTPUT_NAME farcall)
target_compile_definitions(farcall-cli PRIVATE FARCALL_VERSION="${PROJECT_VERSION}")
target_link_libraries(farcall-cli PRIVATE farcall_commands farcall_deploy CLI11::CLI11 absl::time)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS farcall-cli)
