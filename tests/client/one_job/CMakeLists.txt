# The same job as a user's C and C++ programs would run it: through the installed library alone.
add_executable(one_job_c job.c)
add_executable(one_job_cpp job.cc)
target_compile_options(one_job_cpp PRIVATE -O0)
foreach(program IN ITEMS one_job_c one_job_cpp)
  target_link_libraries(${program} PRIVATE farcall_shared)
endforeach()
