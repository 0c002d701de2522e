// Says more of why a program has failed than its exit status does.
#ifndef FARCALL_CLIENT_RUN_FAILURES_H_
#define FARCALL_CLIENT_RUN_FAILURES_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace farcall::run {

// Gives a line like "  at walk (tests+0x1139) tree.c:12" for each of the frames that the device has
// written. `code` has this machine's file for each name that went there.
std::string DescribeFrames(std::string_view frames,
                           const std::map<std::string, std::filesystem::path>& code);

// If the program's last output has an error that the sandbox can cause, says what the sandbox
// denies and how to allow it. `no_namespaces` is why the program had none, if it had none.
std::vector<std::string> ExplainDenials(std::string_view output, std::string_view no_namespaces);

}  // namespace farcall::run

#endif  // FARCALL_CLIENT_RUN_FAILURES_H_
