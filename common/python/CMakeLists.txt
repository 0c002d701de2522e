file(READ bridge.py bridge_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bridge.py)
file(CONFIGURE OUTPUT include/bridge_source.inc CONTENT "R\"python(@bridge_source@)python\"\n" @ONLY)

farcall_library(farcall_python_bridge SOURCES bridge.cc DEPS farcall_value)
target_include_directories(farcall_python_bridge PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
