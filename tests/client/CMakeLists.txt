add_subdirectory(compile)
