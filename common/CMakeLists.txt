# What a module is compiled against.
add_library(farcall_module INTERFACE)
target_compile_features(farcall_module INTERFACE cxx_std_20)
target_include_directories(farcall_module INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>
  $<INSTALL_INTERFACE:share/farcall/include>)
set_target_properties(farcall_module PROPERTIES EXPORT_NAME module)

# The CLI gives this one folder to any compiler, a cross compiler too, so it has DLPack's header
# and nothing of the host's.
file(GLOB headers CONFIGURE_DEPENDS include/farcall/*.h)
foreach(header IN LISTS headers ITEMS ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h)
  string(REGEX MATCH "[^/]+/[^/]+$" name ${header})
  configure_file(${header} ${PROJECT_BINARY_DIR}/share/farcall/include/${name} COPYONLY)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/farcall/include DESTINATION share/farcall)

farcall_library(farcall_value
  SOURCES value/elements.cc value/small_float.cc value/status.cc
  DEPS farcall_module absl::status absl::statusor absl::strings)

farcall_library(farcall_posix
  SOURCES posix/file.cc posix/process.cc
  DEPS farcall_value ${CMAKE_DL_LIBS})

farcall_library(farcall_onnx_file
  SOURCES onnx/external_weights.cc onnx/fields.cc
  DEPS farcall_value)

add_subdirectory(types)
add_subdirectory(python)
add_subdirectory(wire)
add_subdirectory(stats)
add_subdirectory(credentials)
add_subdirectory(pool)
