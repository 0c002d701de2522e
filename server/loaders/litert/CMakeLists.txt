# The plug-in that runs models on LiteRT. It needs nothing of LiteRT's to be built.
add_library(farcall_litert MODULE api.cc plugin.cc)
target_link_libraries(farcall_litert PRIVATE farcall_runtime_library)
set_target_properties(farcall_litert PROPERTIES
  PREFIX "" OUTPUT_NAME litert LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/farcall)
install(TARGETS farcall_litert DESTINATION lib/farcall)

# So that the programs in the build folder run models with no flag. It is not installed.
file(GLOB library ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/ai_edge_litert/libLiteRt.so)
if(library AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${library} ${PROJECT_BINARY_DIR}/lib/farcall/libLiteRt.so COPYONLY)
endif()
