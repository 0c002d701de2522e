// A suite's result as JSON, which is also the format of a baseline. docs/suites.md lists its keys.
// Failure is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_SUITE_JSON_H_
#define FARCALL_CLIENT_SUITE_JSON_H_

#include <string>

#include "farcall/suite.h"

namespace farcall::suite {

std::string ToJson(const SuiteResult& result);
// Of each row that has a record, it reads that, the name and the device.
std::vector<SuiteRow> ReadRows(const std::filesystem::path& file);

// `text`, with U+FFFD for each byte that is not UTF-8.
std::string AsUtf8(const std::string& text);

}  // namespace farcall::suite

#endif  // FARCALL_CLIENT_SUITE_JSON_H_
