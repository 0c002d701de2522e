# The plug-in that runs models on LiteRT. It needs nothing of LiteRT's to be built.
farcall_plugin(litert SOURCES api.cc plugin.cc)

# So that the programs in the build folder run models with no flag. It is not installed.
file(GLOB library ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/ai_edge_litert/libLiteRt.so)
if(library AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${library} ${PROJECT_BINARY_DIR}/lib/farcall/libLiteRt.so COPYONLY)
endif()
