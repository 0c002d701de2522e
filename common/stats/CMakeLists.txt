farcall_library(farcall_stats
  SOURCES match.cc policy.cc summary.cc
  DEPS farcall_value)
