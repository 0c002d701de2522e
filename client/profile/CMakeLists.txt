find_package(ZLIB REQUIRED)

farcall_library(farcall_profile
  SOURCES disassembly.cc flame_graph.cc glue.cc hot_code.cc html.cc json.cc pprof.cc profile.cc
          remarks.cc roofline.cc shares.cc side_profile.cc symbolizer.cc tables.cc text.cc
  DEPS farcall_workload nlohmann_json::nlohmann_json ZLIB::ZLIB)
