farcall_library(farcall_tune
  SOURCES builds.cc condition.cc devices.cc final.cc identity.cc plots.cc reference.cc report.cc
          search.cc space.cc standings.cc store.cc tester.cc tune.cc
  DEPS farcall_pool_client farcall_workload nlohmann_json::nlohmann_json)
