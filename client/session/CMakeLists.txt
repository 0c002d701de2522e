farcall_library(farcall_session
  SOURCES backtraces.cc connection.cc outbox.cc preparation.cc remote.cc session.cc session_bench.cc session_data.cc
          local_reference.cc unseen_errors.cc
  DEPS farcall_transport farcall_sha256 farcall_types absl::time Threads::Threads)
target_include_directories(farcall_session PUBLIC ../include)
