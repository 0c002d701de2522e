farcall_loader(programs SOURCES child.cc command.cc loader.cc timing.cc tree.cc)

add_library(farcall_crash_handler SHARED crash_handler.c)
target_link_libraries(farcall_crash_handler PRIVATE ${CMAKE_DL_LIBS})
# It goes into users' programs, which have no sanitizer's runtime, and may have no libgcc_s.
target_compile_options(farcall_crash_handler PRIVATE -fno-sanitize=all -funwind-tables)
target_link_options(farcall_crash_handler PRIVATE -fno-sanitize=all -static-libgcc)
set_target_properties(farcall_crash_handler PROPERTIES
  PREFIX "" OUTPUT_NAME crash_handler LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/farcall)
add_dependencies(farcall_programs_loader farcall_crash_handler)
install(TARGETS farcall_crash_handler DESTINATION lib/farcall)
