pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)

farcall_library(farcall_call
  SOURCES c_interface.cc c_memory.cc c_numbers.cc callable.cc frame.cc module_context.cc
          named_inputs.cc overloads.cc plain_callable.cc
          prepared_callable.cc process_settings.cc
  DEPS farcall_devices farcall_types_wire absl::inlined_vector PkgConfig::ffi ${CMAKE_DL_LIBS})
