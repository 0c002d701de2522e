farcall_test(stats_test SOURCES match_test.cc stats_test.cc DEPS farcall_stats)
