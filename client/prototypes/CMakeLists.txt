find_package(ZLIB REQUIRED)

farcall_library(farcall_prototypes
  SOURCES debug_info.cc dwarf_types.cc elf_image.cc fit.cc headers.cc
          hidden_functions.cc library_file.cc module_declarations.cc source_frames.cc
  DEPS farcall_compile farcall_types_wire PkgConfig::dw ZLIB::ZLIB)
