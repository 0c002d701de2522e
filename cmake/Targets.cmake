# farcall_library(NAME SOURCES file... DEPS target...): a part of Farcall that is not installed.
function(farcall_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_DEPS})
endfunction()

# farcall_plugin(NAME SOURCES file... DEPS target...): lib/farcall/NAME.so, which a worker opens.
function(farcall_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_library(farcall_${name} MODULE ${arg_SOURCES})
  target_link_libraries(farcall_${name} PRIVATE farcall_plugin_support ${arg_DEPS})
  set_target_properties(farcall_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/farcall)
  add_dependencies(farcall_plugins farcall_${name})
  install(TARGETS farcall_${name} DESTINATION lib/farcall)
endfunction()
add_custom_target(farcall_plugins)

# Every generated source, which is all that clang-tidy needs built.
add_custom_target(farcall_generated)

# farcall_proto_library(NAME [GRPC] ROOT folder PROTOS file... DEPS target...): the C++ for .proto
# files, each named from ROOT. With GRPC, their services too.
function(farcall_proto_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "ROOT" "PROTOS;DEPS")
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  file(GLOB imports ${PROJECT_SOURCE_DIR}/proto/farcall/v1/*.proto)
  foreach(proto IN LISTS arg_PROTOS)
    string(REGEX REPLACE "\\.proto$" "" stem ${out}/${proto})
    set(files ${stem}.pb.cc ${stem}.pb.h)
    set(flags --cpp_out=${out})
    if(arg_GRPC)
      list(APPEND files ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      list(APPEND flags --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    endif()
    add_custom_command(
      OUTPUT ${files}
      COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/proto -I${arg_ROOT} ${flags} ${proto}
      DEPENDS ${arg_ROOT}/${proto} ${imports}
      VERBATIM)
    list(APPEND sources ${files})
  endforeach()
  add_custom_target(${name}_sources DEPENDS ${sources})
  add_dependencies(farcall_generated ${name}_sources)
  add_library(${name} STATIC ${sources})
  add_dependencies(${name} ${name}_sources)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF) # protoc reuses its static names.
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC PkgConfig::protobuf ${arg_DEPS})
  if(arg_GRPC)
    target_link_libraries(${name} PUBLIC PkgConfig::grpc)
  endif()
endfunction()
