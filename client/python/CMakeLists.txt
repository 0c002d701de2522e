# The Python package. In the build folder it is python/farcall, made of links. In a wheel it is the
# installation's prefix, so that bin/, lib/ and share/ lie inside it.
if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(farcall_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN farcall
  ext/bench.cc ext/client.cc ext/convert.cc ext/module.cc ext/pool.cc ext/profile.cc ext/program.cc
  ext/reference.cc ext/results.cc ext/session.cc ext/steps.cc ext/tune.cc ext/workload.cc)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(farcall_python PRIVATE FARCALL_VERSION="${PROJECT_VERSION}")
target_link_libraries(farcall_python PRIVATE farcall_client farcall_python_bridge)

# Only the entry point is exported, so that nothing clashes with another package's copy of gRPC,
# protobuf or abseil.
if(APPLE)
  target_link_options(farcall_python PRIVATE LINKER:-exported_symbol,_PyInit__core)
else()
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit__core; local: *; };\n")
  target_link_options(farcall_python PRIVATE LINKER:--version-script=${exports})
endif()

set(package ${PROJECT_BINARY_DIR}/python/farcall)
set_target_properties(farcall_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS farcall/[a-z]* farcall/_*.py farcall/_*.pyi)
foreach(target IN LISTS sources ITEMS
    ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET target FILENAME name)
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_farcall_programs.py
  ${package}/../_farcall_programs.py SYMBOLIC)

# scikit-build-core adds the package's own files.
if(SKBUILD)
  install(TARGETS farcall_python DESTINATION .)
  install(FILES _farcall_programs.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
