farcall_library(farcall_client
  SOURCES
    c_api.cc connection.cc credentials.cc grpc_link.cc local_server.cc outbox.cc remote.cc session.cc
    session_bench.cc session_data.cc ssh.cc ssh_server.cc
  DEPS farcall_credentials farcall_grpc farcall_posix farcall_sha256 farcall_types absl::time Threads::Threads)
target_include_directories(farcall_client PUBLIC include)

# The installed library. Its headers need nothing of gRPC, protobuf or abseil, so neither do its users.
add_library(farcall_shared SHARED $<TARGET_OBJECTS:farcall_client>)
target_link_libraries(farcall_shared PUBLIC farcall_module PRIVATE farcall_client)
target_include_directories(farcall_shared INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# A later release takes the same source, but may add fields to the structs of the C++ headers.
set_target_properties(farcall_shared PROPERTIES OUTPUT_NAME farcall EXPORT_NAME client
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(is_linux)
  target_link_options(farcall_shared PRIVATE LINKER:--exclude-libs,ALL)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(FarcallConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS farcall_shared farcall_module EXPORT Farcall LIBRARY DESTINATION lib)
install(EXPORT Farcall NAMESPACE Farcall:: FILE FarcallConfig.cmake DESTINATION lib/cmake/Farcall)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/FarcallConfigVersion.cmake DESTINATION lib/cmake/Farcall)
install(DIRECTORY include/farcall DESTINATION include)

add_subdirectory(cli)
add_subdirectory(compile)
add_subdirectory(results)
if(FARCALL_PYTHON)
  add_subdirectory(python)
endif()
