farcall_library(farcall_linker
  SOURCES allocation_log.cc allocators.cc dependencies.cc elf_editor.cc elf_file.cc heap_watch.cc
          library_objects.cc shared_library.cc symbol_binding.cc symbol_overrides.cc
          thread_destructors.cc variable_watch.cc
  DEPS farcall_call farcall_posix absl::flat_hash_map absl::flat_hash_set absl::synchronization
       ${CMAKE_DL_LIBS})
