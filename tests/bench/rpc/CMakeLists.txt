farcall_test_module(rpc_kernels kernels.c)

add_executable(rpc_native native.cc)
target_link_libraries(rpc_native PRIVATE farcall_client)

# The server without its canaries and guard pages, to show what they cost. The linker sends the calls
# of ipc::Guards::Set, ipc::Guards::Check and mprotect to no_guards.c.
add_library(no_guards OBJECT EXCLUDE_FROM_ALL no_guards.c)
add_custom_target(unguarded)
foreach(program IN ITEMS farcall-server farcall-worker)
  if(NOT TARGET ${program})
    continue()
  endif()
  add_executable(unguarded-${program} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(unguarded-${program} PRIVATE no_guards ${libraries})
  target_link_options(unguarded-${program} PRIVATE LINKER:--wrap=mprotect
    LINKER:--wrap=_ZNK7farcall3ipc6Guards3SetEv LINKER:--wrap=_ZNK7farcall3ipc6Guards5CheckEv)
  set_target_properties(unguarded-${program} PROPERTIES LINKER_LANGUAGE CXX
    OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/unguarded)
  add_dependencies(unguarded unguarded-${program})
endforeach()
