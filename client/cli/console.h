// The CLI's side of its terminal: results, messages, a line of progress, and Ctrl-C.
// Every function is thread-safe.
#ifndef FARCALL_CLIENT_CLI_CONSOLE_H_
#define FARCALL_CLIENT_CLI_CONSOLE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace farcall::cli {

// Writes to stdout, which is for results alone. Throws if it cannot.
void PrintResult(std::string_view text);
// Writes to stderr.
void PrintMessage(std::string_view text);
// Writes "farcall: TEXT" to stderr, as a line of its own.
void PrintNote(std::string_view text);

// Shows one line, if stderr is a terminal, until anything else is printed. Empty text erases it.
void ShowStatus(std::string_view text);
// Shows a transfer as the status, once it has lasted long enough to be worth it.
void ShowTransfer(uint64_t done, uint64_t total);

// Makes the first SIGINT or SIGTERM only set Interrupted(), so that the program can stop its call
// and remove its temporary files. A second one ends it at once.
void CatchInterrupts();
bool Interrupted();
// Ends the program by the signal that it caught, if any, as a shell expects.
void RaiseInterrupt();

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_CONSOLE_H_
