if(TARGET farcall_tvm)
  find_library(TVM_FFI_LIBRARY tvm_ffi HINTS ${TVM_FFI_INCLUDE_DIR}/../lib)
endif()
if(TARGET farcall_tvm AND TVM_FFI_LIBRARY)
  farcall_test_module(tvm_ffi_only ffi_module.cc)
  # TVM-FFI's export macro has a parameter that it does not use.
  target_compile_options(test_module_tvm_ffi_only PRIVATE -O0 -Wno-unused-parameter)
  if(FARCALL_SANITIZE STREQUAL "thread") # Its headers use fences, which that cannot follow.
    target_compile_options(test_module_tvm_ffi_only PRIVATE -Wno-tsan)
  endif()
  target_include_directories(test_module_tvm_ffi_only SYSTEM BEFORE PRIVATE ${TVM_FFI_INCLUDE_DIR})
  target_link_libraries(test_module_tvm_ffi_only PRIVATE ${TVM_FFI_LIBRARY})
  # As on a device, where only the server knows where the library is.
  set_target_properties(test_module_tvm_ffi_only PROPERTIES SKIP_BUILD_RPATH ON)
endif()
