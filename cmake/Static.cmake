# FARCALL_STATIC: programs and plug-ins that need only an old glibc, and the libgcc_s that glibc itself
# needs. It changes no compiler flag, so ccache has the objects of an ordinary build. It is written
# for Debian's libraries.
set(oldest_glibc 2.28) # That of Debian 10, RHEL 8 and manylinux_2_28.

# Debian's CMake package of abseil names its shared libraries, and its static ones cannot go into a
# plug-in. So those targets link nothing, programs get the archives below, and plug-ins use the
# worker's copy.
set(nothing ${PROJECT_BINARY_DIR}/libnothing.a)
file(CONFIGURE OUTPUT ${nothing} CONTENT "!<arch>\n")
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(location ${target} IMPORTED_LOCATION_NONE)
  if(location MATCHES "/lib(absl_[a-z0-9_]+)\\.so")
    list(APPEND archives ${CMAKE_MATCH_1})
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_NONE ${nothing})
  endif()
endforeach()

list(APPEND archives ${grpc_STATIC_LIBRARIES} ${protobuf_STATIC_LIBRARIES} ${dw_STATIC_LIBRARIES})
list(REMOVE_DUPLICATES archives)
list(REMOVE_ITEM archives dl m pthread rt)
list(TRANSFORM archives REPLACE ".+" "-l:lib\\0.a")
list(JOIN archives " " archives)
string(APPEND CMAKE_CXX_LINK_EXECUTABLE " -Wl,--start-group ${archives} -Wl,--end-group")

function(farcall_lend_abseil program)
  set(lent status statusor str_format_internal strings throw_delegate)
  list(TRANSFORM lent REPLACE ".+" "-l:libabsl_\\0.a")
  list(JOIN lent "," lent)
  target_link_options(${program} PRIVATE "LINKER:--whole-archive,${lent},--no-whole-archive"
    LINKER:--export-dynamic-symbol=_ZN4absl* LINKER:--export-dynamic-symbol=_ZNK4absl*)
endfunction()
if(FARCALL_SERVER)
  cmake_language(DEFER CALL farcall_lend_abseil farcall-worker)
endif()

# No copy of libstdc++ is exported, so a user's module gets the device's own. The unwinder stays
# shared, because exceptions pass from plug-ins to the worker.
add_link_options(-static-libstdc++ LINKER:--exclude-libs,libstdc++.a LINKER:--gc-sections
  LINKER:-z,now)
set(exports ${PROJECT_BINARY_DIR}/plugin_exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: farcall_*; local: *; };\n")
string(APPEND CMAKE_MODULE_LINKER_FLAGS " '-Wl,--version-script=${exports}'")

# The linker is shown a glibc that has only the old versions of its symbols, and old_glibc.c has what
# is then missing. An old glibc has some symbols in three further libraries, which must come first.
find_program(PYTHON3 python3 REQUIRED)
set(glibc ${PROJECT_BINARY_DIR}/old-glibc)
execute_process(COMMAND ${PYTHON3} ${CMAKE_CURRENT_LIST_DIR}/old_glibc.py ${oldest_glibc}
  ${CMAKE_C_COMPILER} ${glibc} COMMAND_ERROR_IS_FATAL ANY)
add_link_options(-L${glibc} LINKER:--wrap=__libc_start_main
  LINKER:--push-state,--no-as-needed,-l:libpthread.so.0,-l:libdl.so.2,-l:librt.so.1,--pop-state)
link_libraries($<TARGET_OBJECTS:farcall_old_glibc>)
