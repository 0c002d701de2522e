// `farcall bench`, `compare` and `report`. They behave as those of commands.h do.
#ifndef FARCALL_CLIENT_CLI_BENCH_H_
#define FARCALL_CLIENT_CLI_BENCH_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "farcall/program.h"

namespace farcall::cli {

struct TimingOptions {
  WorkloadOptions job;  // In a comparison, its function may be NAME_A:NAME_B:...
  std::optional<std::string> module_b;
  std::vector<std::string> further_modules;
  std::vector<DLDevice> side_devices;  // From side A on.
  std::vector<std::string> flags_a;    // These follow the module's own.
  std::vector<std::string> flags_b;
  SideOptions side_a;
  SideOptions side_b;
  SideOptions reference_side;
  BenchOptions bench;
  std::string reference;
  std::string reference_function;
  std::optional<ResultFormat> format;
  std::string output;
  bool all = false;  // On each device of the pool.
  // For whole programs: what --send and --env say, and whether "--" came in place of FUNCTION.
  Program program;
  bool names_programs = false;
};

struct ReportOptions {
  std::vector<std::string> files;
  std::optional<ResultFormat> format;
  std::string output;
};

// What --reference and its flags say.
std::optional<Implementation> ReferenceOf(const TimingOptions& options, const Workload& job);

ExitStatus RunTiming(const CommonOptions& common, const TimingOptions& options);
ExitStatus RunReport(const ReportOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_BENCH_H_
