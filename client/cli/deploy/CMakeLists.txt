# The runtimes that `farcall deploy` brings are those that the server is built and tested with.
file(READ ${PROJECT_SOURCE_DIR}/pyproject.toml pyproject)
foreach(package IN ITEMS ai-edge-litert apache-tvm apache-tvm-ffi onnxruntime)
  if(NOT pyproject MATCHES "\"${package}(\\[[a-z-]+\\])?==([^\"]+)\"")
    message(FATAL_ERROR "pyproject.toml does not pin ${package}")
  endif()
  set(version_of_${package} ${CMAKE_MATCH_2})
endforeach()
file(READ install.sh install_script)
file(READ service.sh service_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  install.sh service.sh ${PROJECT_SOURCE_DIR}/pyproject.toml)
configure_file(built_in.h.in include/deploy_built_in.h @ONLY)

farcall_library(farcall_deploy SOURCES deploy.cc bundle.cc DEPS farcall_commands)
target_include_directories(farcall_deploy SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
