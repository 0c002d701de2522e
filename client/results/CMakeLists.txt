farcall_library(farcall_results
  SOURCES csv.cc html.cc json.cc text.cc
  DEPS farcall_stats absl::str_format nlohmann_json::nlohmann_json)
target_include_directories(farcall_results PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
