farcall_library(farcall_plugin_support SOURCES plugin.cc runtime_library.cc
  DEPS farcall_posix ${CMAKE_DL_LIBS})
