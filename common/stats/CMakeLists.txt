farcall_library(farcall_stats
  SOURCES match.cc
  DEPS farcall_value)
