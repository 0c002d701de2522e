// Matches the arrays of an Argument::Named to a function's parameters, or to its results.
// docs/cli.md gives the rules. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_WORKLOAD_NAMED_ARRAYS_H_
#define FARCALL_CLIENT_WORKLOAD_NAMED_ARRAYS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "farcall/argument.h"

namespace farcall::workload {

// For messages: "'x'", and "'x', 'y' and 3 more".
std::string QuoteName(std::string_view name);
std::string ListNames(const NamedArrays& arrays);

// What NumPy calls an array that is saved with no name.
std::string NameOfUnnamed(size_t index);

bool HasNamedArrays(const std::vector<Argument>& arguments);

struct MatchedArguments {
  std::map<size_t, Argument> placed;  // By their places among the signature's arguments.
  std::vector<Argument> rest;         // For the other places, in order.
};

MatchedArguments MatchArguments(const std::vector<Argument>& given,
                                const std::optional<types::Signature>& signature);

// One for each result. `names` has the results' names, or is empty if those are not known.
std::vector<Argument> MatchExpected(const std::vector<Argument>& given,
                                    const std::vector<std::string>& names);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_NAMED_ARRAYS_H_
