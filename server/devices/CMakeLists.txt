farcall_library(farcall_devices SOURCES cpu.cc cpu_name.cc registry.cc
  DEPS farcall_plugin_support absl::synchronization)

# A plug-in needs its driver's headers and none of its libraries, so this machine's headers serve a
# cross build too.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(OPENCL_INCLUDE_DIR)
  farcall_plugin(opencl SOURCES opencl/api.cc opencl/plugin.cc opencl/program.cc opencl/queue.cc)
  target_include_directories(farcall_opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
else()
  message(STATUS "Leaving out OpenCL, which needs OPENCL_INCLUDE_DIR")
endif()

# Those of CUDA 12.4 on PyPI, whose names are all in drivers from CUDA 11.0 on.
find_path(CUDA_INCLUDE_DIR cuda.h PATHS ${site_packages}
  PATH_SUFFIXES nvidia/cuda_runtime/include NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH
  NO_CMAKE_FIND_ROOT_PATH)
find_path(NVML_INCLUDE_DIR nvml.h PATHS ${site_packages}
  PATH_SUFFIXES nvidia/nvml_dev/include NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH
  NO_CMAKE_FIND_ROOT_PATH)
if(CUDA_INCLUDE_DIR AND NVML_INCLUDE_DIR)
  farcall_plugin(cuda SOURCES cuda/api.cc cuda/entries.cc cuda/launch.cc cuda/module.cc
    cuda/nvml.cc cuda/plugin.cc)
  target_include_directories(farcall_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${NVML_INCLUDE_DIR})
else()
  message(STATUS "Leaving out CUDA, which needs CUDA_INCLUDE_DIR and NVML_INCLUDE_DIR")
endif()
