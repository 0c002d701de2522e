// A client that sends anything, to a real worker.
#include "tests/fuzz/rig.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

server::Config SessionConfig() {
  // No module here can touch a file or a process, whatever it is called with.
  return {.worker_command = {FARCALL_FUZZ_PROGRAMS "/bin/farcall-worker"},
          .modules = {{"c", FARCALL_FUZZ_PROGRAMS "/tests/modules/c_module.so"}}};
}

bool RunSession(std::string_view input) {
  static Rig rig(SessionConfig());
  return rig.Serve(Frames::Split(input).whole);
}

std::vector<std::string> SessionSeeds() {
  const std::string opening = R"(
      hello { min_version: 1 max_version: 1 }
      operations { id: 1 load { registered: "builtin" } }
      operations { id: 2 find_function { module { handle: 1 } name: "echo" } }
      operations { id: 3 load { registered: "c" } }
      operations { id: 4 find_function { module { handle: 3 } name: "ones" } }
      operations { id: 5 new_tensor { layout { dtype { code: 2 bits: 32 } shape: [2, 2] }
                                      random_seed: 1 } })";
  const std::vector<std::string> sessions[] = {
      {opening,
       R"(operations { id: 6 call { function { handle: 2 } arguments { list {
            items { ref { handle: 5 move: true } } items { float_value: 1.5 }
            items { dtype { code: 0 bits: 8 lanes: 4 } } items { device { type: 1 } }
            items { map { entries { key: "k" value { ref { handle: 4 } } } } } } } } }
          operations { id: 7 read_tensor { tensor { handle: 6 part: 1 } } })",
       R"(operations { id: 8 timeout_ns: 9000000000 call { function { handle: 6 part: 2 }
                       arguments { int_value: 30000 } objects_only: true } }
          operations { id: 9 release { handle: 6 } read_tensor { tensor { handle: 8 } } }
          operations { id: 10 list_functions { module { handle: 3 } } }
          operations { id: 11 get_usage {} })"},
      {opening, R"(operations { id: 6 data: "12345678" more_data: 8 write_tensor {
                     tensor { handle: 5 } layout { dtype { code: 2 bits: 32 } shape: [2, 2] } } })",
       R"(chunk: "1234")", R"(chunk: "5678")",
       R"(operations { id: 7 new_tensor { layout { dtype { bits: 16 } shape: 9 } element: "ab" } }
          operations { id: 8 data: "text" call { function { handle: 2 }
                       arguments { long_string { size: 4 } } } })"},
      {opening, R"(operations { id: 6 data: "abc" put_file { name: "f" content {} } }
          operations { id: 7 put_file { name: "g" content { cached: true sha256:
            "\xba\x78\x16\xbf\x8f\x01\xcf\xea\x41\x41\x40\xde\x5d\xae\x22\x23"
            "\xb0\x03\x61\xa3\x96\x17\x7a\x9c\xb4\x10\xff\x61\xf2\x00\x15\xad" } } }
          operations { id: 8 get_file { name: "g" } } operations { id: 9 list_files {} }
          operations { id: 10 remove_file { name: "f" } })"},
      {opening, R"seed(operations { id: 6 find_function { module { handle: 1 } name: "echo"
                         signature: "<T>(x: T[m,n], out y: T[m*n], n: i64) -> T[m,n]" } }
          operations { id: 7 call { function { handle: 6 } arguments { ref { handle: 5 } } } })seed"},
      {opening, R"(operations { id: 6 bench { function { handle: 2 } arguments { ref { handle: 5 } }
                     controls { number: 1 repeat: 2 in_place: true } progress: true } })"},
      {opening, R"(operations { id: 6 bench { function { handle: 4 } other { handle: 4 }
                     reference { handle: 4 } arguments { int_value: 3 }
                     controls { number: 1 repeat: 8 } } })"},
  };
  std::vector<std::string> seeds;
  for (const std::vector<std::string>& texts : sessions) {
    seeds.push_back(Frames::OfText(v1::Request(), texts).Join());
  }
  return seeds;
}

}  // namespace

Target SessionTarget() {
  return {"session", RunSession, SessionSeeds, &v1::Request::default_instance()};
}

}  // namespace farcall::fuzz
