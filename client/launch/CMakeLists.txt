farcall_library(farcall_launch
  SOURCES connect.cc local_server.cc ssh.cc ssh_server.cc
  DEPS farcall_session)
