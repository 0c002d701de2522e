# Reads .onnx files.
farcall_loader(onnx SOURCES callable.cc loader.cc profile.cc reader.cc writer.cc
  DEPS farcall_onnx_file farcall_plugin_support)

# Runs them on ONNX Runtime. It needs nothing of ONNX Runtime's to be built.
farcall_plugin(onnx SOURCES plugin/api.cc plugin/plugin.cc plugin/trace.cc plugin/values.cc
  DEPS farcall_onnx_file nlohmann_json::nlohmann_json)

# So that the programs in the build folder run models with no flag. It is not installed.
file(GLOB library
  ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/onnxruntime/capi/libonnxruntime.so.*)
if(library AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${library} ${PROJECT_BINARY_DIR}/lib/farcall/libonnxruntime.so COPYONLY)
endif()
