// For test code that calls a driver itself.
#ifndef FARCALL_TESTS_DEVICES_DRIVER_H_
#define FARCALL_TESTS_DEVICES_DRIVER_H_

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cuda.h>
#include <dlfcn.h>

// Each gives the function, or the later version of it that the header names.
#define FARCALL_DRIVER_SYMBOL(library, name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen(library, RTLD_NOW), #name))
#define CUDA(name) FARCALL_DRIVER_SYMBOL("libcuda.so.1", name)
#define OPENCL(name) FARCALL_DRIVER_SYMBOL("libOpenCL.so.1", name)

#endif  // FARCALL_TESTS_DEVICES_DRIVER_H_
