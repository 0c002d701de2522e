find_package(ZLIB REQUIRED) # gRPC needs it too.

farcall_library(farcall_compile
  SOURCES cache_keys.cc compile.cc cuda.cc includes.cc object_cache.cc opencl.cc own_allocator.cc
          tar.cc toolchain.cc words.cc zig.cc
  DEPS farcall_session farcall_posix farcall_sha256 ZLIB::ZLIB)
target_include_directories(farcall_compile PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
