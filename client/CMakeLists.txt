# The layers of the library, from the bottom up. Each folder includes only from those before it, and
# from the public headers in include/.
foreach(layer IN ITEMS transport session launch compile prototypes pool results workload run
                      tune suite profile c)
  add_subdirectory(${layer})
endforeach()

# Debian's static protobuf and RE2 cannot go into a shared library.
if(NOT FARCALL_STATIC)
  include(Library.cmake)
endif()

add_subdirectory(cli)
if(FARCALL_PYTHON)
  add_subdirectory(python)
endif()
