farcall_loader(tvm SOURCES loader.cc nvrtc.cc DEPS farcall_plugin_support)

# Its plug-in needs TVM-FFI's headers and none of its libraries, so the headers of this
# machine's apache-tvm-ffi package serve a cross build too.
option(FARCALL_TVM "Build the TVM loader if TVM-FFI's headers are found" ON)
if(FARCALL_TVM)
  find_path(TVM_FFI_INCLUDE_DIR tvm/ffi/c_api.h
    PATHS ${site_packages} PATH_SUFFIXES tvm_ffi/include NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT FARCALL_TVM OR NOT TVM_FFI_INCLUDE_DIR)
  message(STATUS "Leaving out the TVM loader, which needs FARCALL_TVM and TVM_FFI_INCLUDE_DIR")
  return()
endif()

farcall_plugin(tvm SOURCES plugin/plugin.cc plugin/runtime.cc plugin/tensors.cc plugin/values.cc
  DEPS absl::cleanup absl::fixed_array)
# First, because TVM-FFI needs its own dlpack.h, which is newer than the system's. DLTensor is the
# same in both.
target_include_directories(farcall_tvm SYSTEM BEFORE PRIVATE ${TVM_FFI_INCLUDE_DIR})
