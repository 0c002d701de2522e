# What a loader implements and may use.
farcall_library(farcall_loader_interface
  SOURCES packed_module.cc models/describe.cc models/graph.cc models/input_ranges.cc
          models/model_module.cc models/signatures.cc models/start_costs.cc
  DEPS farcall_linker farcall_stats)

# What the worker uses. It links every loader.
farcall_library(farcall_loaders SOURCES module_table.cc session_module.cc unknown_file.cc
  DEPS farcall_loader_interface)

# farcall_loader(NAME SOURCES file... DEPS target...): the target farcall_NAME_loader.
function(farcall_loader name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  farcall_library(farcall_${name}_loader SOURCES ${arg_SOURCES}
    DEPS farcall_loader_interface ${arg_DEPS})
  target_link_libraries(farcall_loaders PRIVATE farcall_${name}_loader)
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS loaders.def)
file(STRINGS loaders.def loaders REGEX "^FARCALL_LOADER")
list(TRANSFORM loaders REPLACE "^FARCALL_LOADER\\(([a-z0-9_]+)\\).*" "\\1")
foreach(loader IN LISTS loaders)
  add_subdirectory(${loader})
endforeach()
