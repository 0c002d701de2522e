# Where ./dev puts the packages that have other projects' headers.
file(GLOB site_packages ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages)

add_subdirectory(plugin)
add_subdirectory(devices)
add_subdirectory(call)
add_subdirectory(linker)
add_subdirectory(loaders)

farcall_proto_library(farcall_ipc_proto
  ROOT ${PROJECT_SOURCE_DIR}
  PROTOS server/ipc/worker.proto
  DEPS farcall_proto)
farcall_library(farcall_ipc SOURCES ipc/channel.cc ipc/guards.cc ipc/launch.cc
  DEPS farcall_ipc_proto farcall_posix farcall_wire)

add_subdirectory(gateway)
add_subdirectory(worker)
