// How each function that takes part in a workload is looked up: with the workload's signature and
// set-up, or with its own. Failure is thrown as a farcall::Error. Any thread may call these.
#ifndef FARCALL_CLIENT_WORKLOAD_SIDES_H_
#define FARCALL_CLIENT_WORKLOAD_SIDES_H_

#include <string>
#include <vector>

#include "client/workload/option_names.h"

namespace farcall::workload {

// `options`, which are the workload's, with what `side` has of its own. `first` is the workload's
// function. It waits for that function's signature if `side` is to share its inputs by name.
FunctionOptions OptionsOfSide(Session& session, FunctionOptions options, const Implementation& side,
                              const PackedFunc& first, const OptionNames& names);

// `module`, to be built so that the function and its steps share variables even if some are static.
ModuleSpec WithSteps(ModuleSpec module, const std::string& function,
                     const FunctionOptions& options);

// Throws if a placeholder among the workload's arguments could have no value.
void CheckPlaceholders(const Workload& workload, const OptionNames& names);

// The set-up and the function's own arguments, as the command line's flags.
std::vector<std::string> PreparationFlags(const FunctionOptions& options);

// Reads ARGs that are separated as a shell would do it: "%x 3 'str:a b'".
std::vector<RetValue> ParseArguments(std::string_view text);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_SIDES_H_
