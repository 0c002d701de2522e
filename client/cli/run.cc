#include "client/cli/run.h"

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "client/cli/console.h"
#include "client/workload/refuse.h"

namespace farcall::cli {
namespace {

std::atomic<int> signal_for_program = 0;

// From now on these are the program's to deal with.
void PassSignalsOn() {
  ShowStatus("");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int caught) { signal_for_program = caught; };
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

// A shell or a test runner then sees what it would have of the program itself.
void DieOf(int signal) {
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void AddVariable(const std::string& setting, Program& program) {
  if (const size_t equals = setting.find('='); equals != std::string::npos) {
    program.environment[setting.substr(0, equals)] = setting.substr(equals + 1);
  } else if (const char* value = std::getenv(setting.c_str())) {
    program.environment[setting] = value;
  }
}

ExitStatus RunWholeProgram(CommonOptions common, Program program) {
  if (common.json || !common.signature.empty() || common.device) {
    Refuse("run takes no --json, --signature or --device; a program's own flags follow its name");
  }
  program.timeout = std::exchange(common.timeout, {});
  ProgramResult result;
  {
    Session session = OpenSession(common);
    result = RunProgram(session, program, {.on_start = PassSignalsOn, .take_signal = [] {
                                             return signal_for_program.exchange(0);
                                           }});
  }
  if (result.signal == 0) return static_cast<ExitStatus>(result.exit_status);
  if (result.signal != SIGINT && result.signal != SIGPIPE) {
    PrintNote(Cat(program.file.filename().string(), " was killed by signal ", result.signal, " (",
                  strsignal(result.signal), ")"));
    PrintMessage(result.backtrace);
  }
  DieOf(result.signal);
  return kExitFunctionFailed;
}

}  // namespace farcall::cli
