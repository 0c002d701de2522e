farcall_library(farcall_launch
  SOURCES archives.cc connect.cc local_server.cc server_delivery.cc ssh.cc ssh_server.cc
  DEPS farcall_session farcall_sha256)
target_compile_definitions(farcall_launch PRIVATE FARCALL_VERSION="${PROJECT_VERSION}")
