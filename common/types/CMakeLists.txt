farcall_library(farcall_types
  SOURCES check.cc expr.cc generate.cc matcher.cc parser.cc precision.cc print.cc range.cc results.cc
          scanner.cc signature.cc structural.cc substitute.cc untyped_call.cc
  DEPS farcall_value absl::function_ref)

farcall_library(farcall_types_wire SOURCES c_type.cc cxx_name.cc wire.cc
  DEPS farcall_types farcall_proto)

farcall_library(farcall_tensor_spec
  SOURCES tensor_spec.cc
  DEPS farcall_value nlohmann_json::nlohmann_json)
