// NumPy's arrays of strings: each element has the same number of characters, and ends in as many
// zeros as it needs. Failure is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_NPY_STRINGS_H_
#define FARCALL_CLIENT_WORKLOAD_NPY_STRINGS_H_

#include <string>
#include <string_view>

#include "common/value/strings.h"

namespace farcall::workload {

// `descr` is like "<U5", for UTF-32, or "|S5", for bytes.
bool IsStringDescr(std::string_view descr);

Strings ReadNpyStrings(std::string_view descr, Shape shape, bool fortran_order,
                       std::string_view data);

struct NpyStrings {
  std::string descr;
  std::string data;
};

// As UTF-32 if all of them are UTF-8, and else as bytes.
NpyStrings FormatNpyStrings(const Strings& strings);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_NPY_STRINGS_H_
