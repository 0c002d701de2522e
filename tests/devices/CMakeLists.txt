set(modules ${PROJECT_BINARY_DIR}/tests/modules)
set(cpu_kernels kernels.c ${PROJECT_SOURCE_DIR}/examples/matmul.c)
farcall_test_module(device_kernels ${cpu_kernels})
file(READ ${PROJECT_SOURCE_DIR}/examples/kernels.cl example)
file(READ more.cl more)
file(GENERATE OUTPUT ${modules}/device_kernels.cl CONTENT "${example}${more}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  more.cl ${PROJECT_SOURCE_DIR}/examples/kernels.cl)

add_library(driver_headers INTERFACE)
target_include_directories(driver_headers SYSTEM INTERFACE
  ${CUDA_INCLUDE_DIR} ${NVML_INCLUDE_DIR} ${OPENCL_INCLUDE_DIR})
target_include_directories(driver_headers INTERFACE ${PROJECT_SOURCE_DIR})
farcall_test_module(streams streams.cc)
target_link_libraries(test_module_streams PRIVATE driver_headers)

set(folder ${PROJECT_BINARY_DIR}/tests/fake_driver)
add_library(fake_driver SHARED fake_driver.cc ${cpu_kernels})
target_link_libraries(fake_driver PRIVATE driver_headers)
set_target_properties(fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET default)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libcuda.so.1 ${folder}/libnvidia-ml.so.1 SYMBOLIC)

# In a folder of its own, so that a test can do without it.
add_library(fake_runtime SHARED fake_runtime.c)
target_link_options(fake_runtime PRIVATE LINKER:--default-symver)
set_target_properties(fake_runtime PROPERTIES
  OUTPUT_NAME cudart SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${folder}/runtime C_VISIBILITY_PRESET default)
add_dependencies(fake_driver fake_runtime)

farcall_test(device_test SOURCES conformance_test.cc cuda_test.cc kernel_test.cc
  DEPS farcall_client driver_headers)
add_dependencies(device_test farcall-server farcall-worker farcall_plugins fake_driver
  test_module_device_kernels test_module_streams)

# The nvcc on PATH may be a script outside the toolkit, so the tests find that through this link.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  file(CREATE_LINK ${CUDAToolkit_BIN_DIR}/.. ${PROJECT_BINARY_DIR}/tests/cuda_toolkit SYMBOLIC)
  add_custom_command(OUTPUT ${modules}/device_kernels.ptx
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx ${CMAKE_CURRENT_SOURCE_DIR}/more.cu
      -o ${modules}/device_kernels.ptx
    DEPENDS more.cu ${PROJECT_SOURCE_DIR}/examples/kernels.cu VERBATIM)
  add_custom_target(device_kernels_ptx DEPENDS ${modules}/device_kernels.ptx)
  add_dependencies(device_test device_kernels_ptx)
endif()
