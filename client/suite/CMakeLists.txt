# toml++ is used as headers alone, so nothing more is needed where Farcall runs.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

farcall_library(farcall_suite
  SOURCES baseline.cc flag_paths.cc git.cc json.cc report.cc revision.cc suite.cc suite_file.cc
  DEPS farcall_workload nlohmann_json::nlohmann_json)
target_include_directories(farcall_suite SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
