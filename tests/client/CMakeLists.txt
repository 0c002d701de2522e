add_subdirectory(compile)
add_subdirectory(python)
if(TARGET farcall_shared)
  add_subdirectory(one_job)
endif()

farcall_test(connection_test SOURCES connection_test.cc fetch_test.cc DEPS farcall_run)

if(FARCALL_SERVER)
  farcall_test(client_test
    SOURCES c_client.c faults_test.cc ownership_test.cc session_test.cc stopped_server_test.cc
            values_test.cc workload_test.cc
    DEPS farcall_client)
  add_dependencies(client_test
    farcall-server farcall-worker test_module_c_module test_module_faults test_module_fixtures)
endif()
