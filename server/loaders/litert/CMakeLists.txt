# Reads .tflite and .circle files. Of FlatBuffers, it needs only the headers.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
farcall_loader(litert
  SOURCES callable.cc loader.cc profile.cc program.cc reader.cc rewrite.cc schema.cc writer.cc
  DEPS farcall_plugin_support)
target_include_directories(farcall_litert_loader SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})

# Runs them on LiteRT. It needs nothing of LiteRT's to be built.
farcall_plugin(litert SOURCES plugin/api.cc plugin/own_operators.cc plugin/plugin.cc)

# So that the programs in the build folder run models with no flag. It is not installed.
file(GLOB library ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/ai_edge_litert/libLiteRt.so)
if(library AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${library} ${PROJECT_BINARY_DIR}/lib/farcall/libLiteRt.so COPYONLY)
endif()
