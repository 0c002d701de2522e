# Reads .tflite and .circle files. A plug-in runs them. Of FlatBuffers, it needs only the headers.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

farcall_library(farcall_model
  SOURCES callable.cc describe.cc graph.cc model.cc reader.cc schema.cc writer.cc
  DEPS farcall_callable farcall_posix)
target_include_directories(farcall_model SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
