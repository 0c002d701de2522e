pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)

farcall_library(farcall_call
  SOURCES callable.cc frame.cc module_context.cc plain_callable.cc process_settings.cc
  DEPS farcall_types PkgConfig::ffi ${CMAKE_DL_LIBS})
