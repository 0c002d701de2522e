// The groups of flags that several commands have. Each stores into its last argument, which must
// outlive the parsing.
#ifndef FARCALL_CLIENT_CLI_GRAMMAR_FLAG_GROUPS_H_
#define FARCALL_CLIENT_CLI_GRAMMAR_FLAG_GROUPS_H_

#include <string>
#include <vector>

#include "client/cli/bench.h"
#include "client/cli/grammar/flags.h"
#include "client/cli/pool.h"
#include "farcall/program.h"

namespace farcall::cli {

inline constexpr char kArgumentHelp[] = R"(An ARG is one of:
  3  -2.5  1+2j  true  null  str:text
  {x: 1, y: [2, 3]}    a struct, and a list
  @x.npy               a tensor from a NumPy file
  2x3xf32=1,2,3,4,5,6  a tensor, in row-major order
  2x3xf32=0            one value, repeated on the device
  2x3xf32=random       made on the device from --seed
  2x3xf32=@x.bin       raw little-endian bytes
  %1  %x               the first --setup's result; the tensor or size x

)";

// Gives --pool, and then the flags that need it.
std::vector<CLI::Option*> AddPoolOptions(CLI::App& app, PoolChoice& choice);
void AddCommonOptions(CLI::App& app, CommonOptions& options);
void AddBuildOptions(CLI::App& app, BuildOptions& options);
void AddModuleName(CLI::App& app, const std::string& title, std::string& name);
void AddModule(CLI::App& app, ModuleSpec& options);
void AddDims(CLI::App& app, const std::string& help, std::vector<Dim>& dims);
// Each flag is named PREFIX NAME SUFFIX, as in --setup-b and --reference-setup.
std::vector<CLI::Option*> AddSideOptions(CLI::App& app, const std::string& prefix,
                                         const std::string& suffix, const std::string& whose,
                                         SideOptions& side);
void AddWorkload(CLI::App& app, WorkloadOptions& options);
std::vector<CLI::Option*> AddProgramOptions(CLI::App& app, Program& program);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_GRAMMAR_FLAG_GROUPS_H_
