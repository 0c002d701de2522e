farcall_library(farcall_client
  SOURCES
    c_api.cc connection.cc credentials.cc grpc_link.cc grpc_sockets.cc local_server.cc outbox.cc remote.cc session.cc
    session_bench.cc session_data.cc ssh.cc ssh_server.cc unseen_errors.cc
  DEPS farcall_credentials farcall_grpc farcall_posix farcall_sha256 farcall_types absl::synchronization absl::time Threads::Threads)
target_include_directories(farcall_client PUBLIC include)
target_sources(farcall_client PRIVATE
  pool/job_dispatcher.cc pool/pool.cc pool/pool_client.cc pool/view.cc pool/waiter.cc)
target_link_libraries(farcall_client PUBLIC farcall_pool)

# Debian's static protobuf and RE2 cannot go into a shared library.
if(NOT FARCALL_STATIC)
  include(Library.cmake)
endif()

add_subdirectory(cli)
add_subdirectory(compile)
add_subdirectory(results)
if(FARCALL_PYTHON)
  add_subdirectory(python)
endif()
