// The `farcall` program.
#include <algorithm>
#include <cstdlib>

#include "client/cli/console.h"
#include "client/cli/grammar/parse.h"
#include "client/cli/json.h"
#include "common/wire/process_settings.h"

namespace farcall::cli {
namespace {

// `words` are searched for --json because the error may be that they could not be parsed.
ExitStatus ReportError(const Error& error, const std::vector<std::string>& words) {
  PrintNote(Interrupted() ? "interrupted" : error.what());
  if (std::ranges::count(words, "--json") != 0) {
    Catch([&] { PrintJson({{"error", ErrorFields(error)}}); }).IgnoreError();
  }
  return ExitStatusOf(error.kind());
}

ExitStatus Main(std::vector<std::string> words) {
  try {
    return ParseAndRun(words);
  } catch (const Error& error) {
    return ReportError(error, words);
  } catch (const std::bad_alloc&) {
    return ReportError(
        Error(ErrorKind::kBadArgument, "the data does not fit in this machine's memory"), words);
  } catch (const std::exception& error) {
    return ReportError(Error(ErrorKind::kInternal, error.what()), words);
  }
}

}  // namespace
}  // namespace farcall::cli

int main(int argc, char** argv) {
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);  // Our own errors say what its lines would.
  farcall::wire::TuneProcess();
  farcall::cli::CatchInterrupts();
  const int status = farcall::cli::Main({argv + 1, argv + argc});
  farcall::cli::RaiseInterrupt();
  return status;
}
