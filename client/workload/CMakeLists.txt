find_package(ZLIB REQUIRED)

farcall_library(farcall_workload
  SOURCES argument.cc built_module.cc call.cc container_argument.cc device_name.cc expected.cc
          fingerprint.cc format.cc inputs.cc load.cc model.cc npy.cc python_reference.cc records.cc
          sides.cc specs.cc sweep.cc timing.cc
  DEPS farcall_prototypes farcall_python_bridge farcall_results farcall_session farcall_stats
       farcall_tensor_spec
       nlohmann_json::nlohmann_json)
target_sources(farcall_workload PRIVATE
  archive.cc named_arrays.cc npy_strings.cc safetensors.cc zip.cc)
target_link_libraries(farcall_workload PUBLIC farcall_onnx_file ZLIB::ZLIB)
