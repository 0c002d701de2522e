// BenchProgram and ComparePrograms of farcall/program.h.
#include <deque>

#include "absl/strings/str_join.h"
#include "client/prototypes/elf_image.h"
#include "client/run/staged_program.h"
#include "client/workload/records.h"
#include "client/workload/refuse.h"

namespace farcall::run {
namespace {

// The thread count is the program's, and every run of it is a fresh process already.
void MoveControlsTo(std::vector<Program>& programs, BenchOptions& options) {
  if (!options.expect.empty() || options.reference.defined() || options.device) {
    Refuse(
        "a program is checked by its exit status, and takes no expected result, reference or "
        "device");
  }
  for (Program& program : programs) {
    if (!program.fetch.empty()) Refuse("no files are fetched from a program that is timed");
    for (const char* runtime : {"OMP", "OPENBLAS", "MKL"}) {
      if (options.threads == 0) break;
      program.environment.emplace(Cat(runtime, "_NUM_THREADS"), Cat(options.threads));
    }
  }
  options.threads = 0;
  options.fresh_worker = false;
}

// When the server stops a call, it names its own function, which means nothing to the user.
absl::Status Blaming(const Program& program, std::string_view function,
                     const absl::Status& status) {
  const std::string message(status.message());
  if (!message.starts_with(function)) return status;
  return Failure(KindOf(status), program.file.filename().string(), message.substr(function.size()));
}

RecordSide SideOf(const Program& program, const StagedProgram& staged,
                  const BenchOptions& options) {
  std::vector<std::string> controls = workload::ControlFlags(options);
  for (const auto& [name, value] : program.environment) controls.push_back(Cat("--env ", name));
  RecordSide side = {
      .module = program.file, .function = "main", .controls = absl::StrJoin(controls, " ")};
  if (const std::optional<compile::Library>& built = staged.built()) {
    side.cflags = compile::JoinWords(program.build.flags);
    side.commands = built->commands;
    side.compiler = built->compiler;
  } else if (const auto prebuilt = prototypes::ElfImage::OfFile(program.file)) {
    side.compiler = prebuilt->Compilers();
  }
  return side;
}

std::vector<Record> TimePrograms(Session& session, const std::vector<Program>& given,
                                 const BenchOptions& given_options) {
  std::vector<Program> programs = given;
  BenchOptions options = given_options;
  MoveControlsTo(programs, options);
  std::deque<StagedProgram> staged;
  std::vector<RecordSide> sides;
  std::vector<BenchSide> timed;
  std::vector<uint64_t> peaks;
  for (const Program& program : programs) {
    const StagedProgram& next = staged.emplace_back(session, program);
    const Map how = next.How(/*merges_streams=*/false, /*wants_backtrace=*/false);
    const auto find = [&](const char* name) {
      return session.Function(
          next.programs(), name,
          {.timeout =
               program.timeout.count() != 0 ? std::optional(program.timeout) : std::nullopt});
    };
    const absl::Status measured =
        Catch([&] { peaks.push_back(find("peak_memory")(next.run(), how)); });
    next.ThrowIfFailed(Blaming(program, "peak_memory", measured));
    timed.push_back({find("timer")(next.run(), how)});
    sides.push_back(SideOf(given[sides.size()], next, given_options));
  }
  std::vector<Record> records = workload::StartRecords(
      session, {.device = ToString(kCpu), .arguments = programs[0].arguments}, sides);
  workload::TimeInto(records, session, timed, options, PackedArgs(nullptr, 0));
  for (size_t i = 0; i < records.size(); ++i) {
    for (RecordSide& side : records[i].sides) {
      side.result.peak_memory_bytes = peaks[&side == records[i].sides.data() ? 0 : i + 1];
      side.result.conditions.counters.clear();  // They are the worker's, which only waited.
    }
  }
  return records;
}

}  // namespace
}  // namespace farcall::run

namespace farcall {

Record BenchProgram(Session& session, const Program& program, const BenchOptions& options) {
  return run::TimePrograms(session, {program}, options).front();
}

std::vector<Record> ComparePrograms(Session& session, const std::vector<Program>& programs,
                                    const BenchOptions& options) {
  if (programs.size() < 2) Refuse("a comparison needs two sides or more");
  return run::TimePrograms(session, programs, options);
}

}  // namespace farcall
