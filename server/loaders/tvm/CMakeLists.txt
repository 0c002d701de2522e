# The TVM-FFI loader. It needs TVM-FFI's headers and none of its libraries, so the headers of this
# machine's apache-tvm-ffi package serve a cross build too.
option(FARCALL_TVM "Build the TVM loader if TVM-FFI's headers are found" ON)
if(FARCALL_TVM)
  file(GLOB site_packages ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages)
  find_path(TVM_FFI_INCLUDE_DIR tvm/ffi/c_api.h
    PATHS ${site_packages} PATH_SUFFIXES tvm_ffi/include NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT FARCALL_TVM OR NOT TVM_FFI_INCLUDE_DIR)
  message(STATUS "Leaving out the TVM loader, which needs FARCALL_TVM and TVM_FFI_INCLUDE_DIR")
  return()
endif()

add_library(farcall_tvm MODULE plugin.cc runtime.cc tensors.cc values.cc)
# First, because TVM-FFI needs its own dlpack.h, which is newer than the system's. DLTensor is the
# same in both.
target_include_directories(farcall_tvm SYSTEM BEFORE PRIVATE ${TVM_FFI_INCLUDE_DIR})
target_link_libraries(farcall_tvm PRIVATE
  farcall_elf farcall_runtime_library absl::cleanup absl::fixed_array)
set_target_properties(farcall_tvm PROPERTIES
  PREFIX "" OUTPUT_NAME tvm LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/farcall)
install(TARGETS farcall_tvm DESTINATION lib/farcall)
