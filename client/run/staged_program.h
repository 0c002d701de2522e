// A program that has been built and sent to the device, where it can now be started.
#ifndef FARCALL_CLIENT_RUN_STAGED_PROGRAM_H_
#define FARCALL_CLIENT_RUN_STAGED_PROGRAM_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "client/compile/compile.h"
#include "client/run/shipment.h"
#include "farcall/program.h"

namespace farcall::run {

// One run or benchmark makes it on its stack, and no other thread may use it. Its arguments must
// outlive it. Failure is thrown.
class StagedProgram {
 public:
  // It does not wait for the uploads, so that they share a round trip with the program's start.
  StagedProgram(Session& session, const Program& program);

  // The server's module, and the run that its functions take.
  const Module& programs() const { return programs_; }
  const Future& run() const { return run_.value(); }
  // What its functions `start`, `timer` and `peak_memory` take beside the run.
  Map How(bool merges_streams, bool wants_backtrace) const;

  // Throws `failure`, which is that of a step of the run, or else the upload's error behind it.
  void ThrowIfFailed(const absl::Status& failure) const;

  const std::filesystem::path& place() const { return place_; }
  const std::optional<compile::Library>& built() const { return built_; }
  // The executable and the libraries that went with it, by their names on the device.
  const std::map<std::string, std::filesystem::path>& code() const { return code_; }
  bool uses_google_benchmark() const { return uses_google_benchmark_; }

 private:
  Session& session_;
  const Program& program_;
  std::optional<compile::Library> built_;
  std::filesystem::path place_;
  std::map<std::string, std::filesystem::path> code_;
  bool is_script_ = false;
  bool uses_google_benchmark_ = false;
  bool takes_crash_handler_ = false;
  Shipment shipment_;
  Module programs_;
  std::optional<Future> run_;
};

}  // namespace farcall::run

#endif  // FARCALL_CLIENT_RUN_STAGED_PROGRAM_H_
