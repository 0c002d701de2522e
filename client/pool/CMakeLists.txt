farcall_library(farcall_pool_client
  SOURCES job_dispatcher.cc pool.cc pool_client.cc view.cc waiter.cc
  DEPS farcall_launch farcall_pool)
