find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# farcall_test(NAME SOURCES file... DEPS target...)
function(farcall_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  # Optimising a test takes far longer than it saves.
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_DEPS} GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endfunction()

# farcall_test_module(NAME file...): build/tests/modules/NAME.so, for the tests to load.
function(farcall_test_module name)
  add_library(test_module_${name} MODULE ${ARGN})
  target_link_libraries(test_module_${name} PRIVATE farcall_module)
  set_target_properties(test_module_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/modules)
endfunction()

add_subdirectory(modules)
add_subdirectory(bench)
add_subdirectory(common)
if(FARCALL_CLIENT)
  add_subdirectory(client)
  add_subdirectory(bench/rpc)
  # The tests build the examples as users do. This gives clang-tidy their flags.
  file(GLOB_RECURSE examples ${PROJECT_SOURCE_DIR}/examples/*.c ${PROJECT_SOURCE_DIR}/examples/*.cc)
  add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
  target_link_libraries(examples PRIVATE farcall_shared)
  set_target_properties(examples PROPERTIES UNITY_BUILD OFF)
endif()
if(FARCALL_SERVER)
  add_subdirectory(server)
  add_subdirectory(e2e/sandbox)
  add_subdirectory(e2e/tvm)
endif()
if(FARCALL_SANITIZE STREQUAL "thread")
  target_sources(farcall_grpc PRIVATE threads/grpc_order.cc)
endif()
