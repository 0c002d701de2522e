pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)

farcall_library(farcall_callable
  SOURCES callable.cc frame.cc plain_callable.cc
  DEPS farcall_types PkgConfig::ffi)

farcall_library(farcall_elf SOURCES elf.cc DEPS farcall_value)

farcall_library(farcall_runtime_library SOURCES runtime_library.cc DEPS farcall_posix)

farcall_library(farcall_loaders
  SOURCES kernels.cc loader.cc native.cc unique_symbols.cc
  DEPS farcall_callable farcall_devices farcall_elf farcall_model farcall_posix)

add_subdirectory(litert)
add_subdirectory(model)
add_subdirectory(tvm)
