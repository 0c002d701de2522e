farcall_library(farcall_grammar
  SOURCES administration.cc flag_groups.cc flags.cc parse.cc running.cc timing.cc
  DEPS farcall_commands farcall_deploy CLI11::CLI11 absl::time)
target_compile_definitions(farcall_grammar PRIVATE FARCALL_VERSION="${PROJECT_VERSION}")
# CLI11 takes long to optimise, and runs once.
target_compile_options(farcall_grammar PRIVATE -O0)
