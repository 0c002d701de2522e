// A worker that answers anything, to a client that loads, calls, reads and times.
#include "absl/strings/str_replace.h"
#include "server/gateway/state/arena.h"
#include "server/ipc/sparse_digest.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

const std::vector<std::string>& HonestRequests() {
  const std::string texts[] = {R"(
      hello { min_version: 1 max_version: 1 }
      operations { id: 1 load { registered: "builtin" } }
      operations { id: 2 list_functions { module { handle: 1 } } }
      operations { id: 3 find_function { module { handle: 1 } name: "f" } }
      operations { id: 4 new_tensor { layout { dtype { code: 2 bits: 32 } shape: 4 } element: "abcd" } }
      operations { id: 5 call { function { handle: 3 } arguments { ref { handle: 4 } } } }
      operations { id: 6 call { function { handle: 3 } } }
      operations { id: 7 read_tensor { tensor { handle: 5 } } }
      operations { id: 8 call { function { handle: 6 part: 1 }
                                arguments { ref { handle: 5 move: true } } } }
      operations { id: 9 bench { function { handle: 3 } controls { number: 1 repeat: 2 } } })"};
  static const Frames frames = Frames::OfText(v1::Request(), texts);
  return frames.whole;
}

// As ipc::Channel frames them. Each answer has the same data, and `rest` comes with no header.
std::string ScriptOf(const Frames& answers) {
  static constexpr std::string_view kData = "some data";
  struct {
    uint64_t number = 1;
    uint32_t message_size = 0;
    uint32_t data_size = kData.size();
  } header;
  std::string script;
  for (const std::string& answer : answers.whole) {
    ++header.number;
    header.message_size = answer.size();
    script.append(reinterpret_cast<const char*>(&header), sizeof(header));
    script.append(answer).append(kData);
  }
  return script + answers.rest;
}

bool RunWorker(std::string_view input) {
  static const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path script = folder.path() / "script";
  static Rig rig({.worker_command = {FARCALL_FUZZ_PROGRAMS "/tests/scripted_worker", script}});
  ThrowIfError(WriteFile(script, ScriptOf(Frames::Split(input))));
  return rig.Serve(HonestRequests());
}

std::vector<std::string> WorkerSeeds() {
  // An arena gives the same offsets to the same requests.
  server::MemoryBudget budget = {1 << 20};
  const auto arena = ValueOrThrow(server::Arena::Create(budget));
  const auto argument = ValueOrThrow(arena->Allocate(16));
  const auto result = ValueOrThrow(arena->Allocate(16));
  const auto tensor = [](uint64_t offset) {
    return Cat("object { kind: TENSOR ref { handle: ", offset,
               " } tensor { dtype { code: 2 bits: 32 } shape: 4 } }");
  };
  std::vector<std::string> answers = {
      "value { object { kind: MODULE ref { handle: 1 } } }",
      R"seed(functions { functions { name: "f" signature: "(x: f32[n])" } })seed",
      R"seed(value { object { kind: FUNCTION ref { handle: 3 } signature: "(x: f32[n])" } })seed",
      "need { bytes: 16 }",
      Cat("value { ", tensor(result->offset), " }"),
      R"(need { module: "builtin" })",
      R"(value { tuple { items { object { kind: FUNCTION ref { handle: 5 } } }
                         items { long_string { size: 9 } }
                         items { map { entries { key: "k" value { int_value: 1 } } } } } })",
      Cat("dropped: ", result->offset, " value { ", tensor(argument->offset), " }"),
      Cat(R"(value { list { items { object { kind: OPAQUE ref { handle: 7 } } }
                 items { list { items { list { items { string_value: "x" } items { int_value: 1 }
                                               items { )",
          tensor(argument->offset), R"( } } } } }
                 items { map { entries { key: "n" value { int_value: 4 } } } }
                 items { string_value: "" } items { int_value: 0 } items { bool_value: false } } })")};
  Shape shape = {4};
  char elements[] = "abcdabcdabcdabcd";
  const Tensor operand = Tensor::Wrap({elements, kCpu, 1, DataTypeOf<float>(), shape.data()});
  const uint64_t digest = ipc::SparseDigestOfResult(RetValue(1.0), ipc::SparseDigest(operand, 0));
  // More than the benchmark takes.
  answers.insert(answers.end(), 12,
                 Cat("value { float_value: 1 } lap { timed_ns: 900 cpu_ns: 900 digest: ", digest,
                     R"( counters { key: "cycles" value: 9 } })"));

  // The same session, with the results and the benchmark's operand on an accelerator.
  const auto placed = [](int id) {
    return Cat("object { kind: TENSOR ref { handle: ", id,
               " } tensor { dtype { code: 2 bits: 32 } shape: 4 device { type: 2 } } }");
  };
  std::vector<std::string> on_gpu(answers.begin(), answers.begin() + 3);
  on_gpu.insert(
      on_gpu.end(),
      {Cat("value { ", placed(9), " }"), answers[6], "", Cat("value { ", placed(11), " }"),
       absl::StrReplaceAll(answers[8], {{tensor(argument->offset), placed(11)}})});
  on_gpu.insert(on_gpu.end(), 16, R"(lap { timed_ns: 900 stray_ns: 9 conditions {
                                       accelerator: "a" accelerator_throttling: "heat" } })");
  return {Frames::OfText(ipc::Answer(), answers).Join(),
          Frames::OfText(ipc::Answer(), on_gpu).Join()};
}

}  // namespace

Target WorkerTarget() {
  return {"worker", RunWorker, WorkerSeeds, &ipc::Answer::default_instance()};
}

}  // namespace farcall::fuzz
