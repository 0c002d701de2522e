// A command as a list of words, and as the line that a person would type.
#ifndef FARCALL_CLIENT_COMPILE_WORDS_H_
#define FARCALL_CLIENT_COMPILE_WORDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/value/status.h"

namespace farcall::compile {

using Command = std::vector<std::string>;

// Splits at white space, with a POSIX shell's quotes and backslashes. Nothing is expanded.
absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view text);
// The reverse: a line that a person can paste into a shell.
std::string JoinWords(const Command& words);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_WORDS_H_
