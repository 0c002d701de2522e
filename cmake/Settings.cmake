# Compiler settings, and a build folder that is laid out as an installation is.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Line tables are enough for backtraces, and cost little time to build.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

# Most of a compiler's time goes on headers, so each target is compiled as one file. That halves a
# cold build. Turn it off for quicker rebuilds.
option(CMAKE_UNITY_BUILD "Compile the sources of a target together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(FARCALL_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these wrongly inside std::string and std::optional (GCC bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
else()
  add_compile_options(-Wthread-safety)
endif()
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
  # GCC notes each argument that a version before 7.1 passed differently.
  add_compile_options(-Wno-psabi)
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
  link_libraries(-l:libatomic.a) # Before GCC 13, for atomics that are narrower than a word.
endif()
if(is_linux)
  add_link_options(LINKER:--as-needed)
endif()
if(FARCALL_SANITIZE)
  add_compile_options(-O1 -fsanitize=${FARCALL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FARCALL_SANITIZE})
endif()
if(FARCALL_SANITIZE STREQUAL "thread")
  # With this macro, protobuf's headers lay out maps differently from the installed library.
  # libstdc++ derives its own macro from it, and still needs that.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()
