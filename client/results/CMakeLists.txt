farcall_library(farcall_results
  SOURCES csv.cc html.cc json.cc page.cc results.cc text.cc
  DEPS farcall_compile farcall_stats absl::str_format nlohmann_json::nlohmann_json)
