farcall_library(farcall_workload
  SOURCES argument.cc built_module.cc call.cc container_argument.cc device_name.cc expected.cc
          format.cc inputs.cc load.cc model.cc npy.cc records.cc sides.cc specs.cc sweep.cc timing.cc
  DEPS farcall_prototypes farcall_results farcall_session farcall_stats farcall_tensor_spec
       nlohmann_json::nlohmann_json)
