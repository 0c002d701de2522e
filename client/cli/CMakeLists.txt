farcall_library(farcall_commands
  SOURCES bench.cc call.cc console.cc graph_text.cc inspect.cc json.cc keygen.cc options.cc
          own_calls.cc pool.cc profile.cc run.cc suite.cc tune.cc
  DEPS farcall_client)

add_subdirectory(deploy)
add_subdirectory(grammar)

add_executable(farcall-cli main.cc)
set_target_properties(farcall-cli PROPERTIES OUTPUT_NAME farcall)
target_link_libraries(farcall-cli PRIVATE farcall_grammar)
install(TARGETS farcall-cli)
