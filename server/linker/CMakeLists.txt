farcall_library(farcall_linker
  SOURCES dependencies.cc elf_editor.cc elf_file.cc library_objects.cc shared_library.cc
          symbol_binding.cc variable_watch.cc
  DEPS farcall_call farcall_posix absl::flat_hash_map absl::synchronization ${CMAKE_DL_LIBS})
