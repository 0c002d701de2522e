// From the Dims of a workload to the points at which it runs. Failure is thrown as a
// farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_SWEEP_H_
#define FARCALL_CLIENT_WORKLOAD_SWEEP_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/workload/option_names.h"
#include "common/types/substitute.h"

namespace farcall::workload {

// One value for every Dim.
struct Point {
  types::Bindings dims;
  std::map<std::string, int64_t> swept;  // Those that have other values at other points.
};

// Every combination of the values, with the last Dim changing fastest. There is at least one.
std::vector<Point> Sweep(const std::vector<Dim>& dims, const OptionNames& names);
// The same for Dims that must not make a sweep.
types::Bindings OnlyPoint(const std::vector<Dim>& dims, const OptionNames& names);

// Splits at the commas that are outside parentheses: "n,min(2,3)" has two parts.
std::vector<std::string> SplitExpressions(std::string_view text);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_SWEEP_H_
