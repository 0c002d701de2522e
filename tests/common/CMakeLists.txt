farcall_test(elements_test SOURCES elements_test.cc lane_test.cc polling_test.cc DEPS farcall_wire)
farcall_test(stats_test SOURCES match_test.cc stats_test.cc DEPS farcall_stats)
farcall_test(types_test SOURCES types_test.cc DEPS farcall_tensor_spec farcall_types_wire)
farcall_test(range_test SOURCES range_test.cc DEPS farcall_types_wire)
