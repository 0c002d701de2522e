# The installed library. Its headers need nothing of gRPC, protobuf or abseil, so neither do its users.
set(objects transport session launch compile prototypes pool_client results workload run tune
            suite profile client)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:farcall_\\0>")
add_library(farcall_shared SHARED ${objects})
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
