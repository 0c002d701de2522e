farcall_library(farcall_compile
  SOURCES compile.cc object_cache.cc toolchain.cc
  DEPS farcall_posix farcall_sha256)
target_include_directories(farcall_compile PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
