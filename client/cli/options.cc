#include "client/cli/options.h"

#include "client/cli/console.h"
#include "client/cli/pool.h"
#include "client/workload/refuse.h"
#include "common/posix/file.h"
#include "common/types/signature.h"

namespace farcall::cli {

std::string ReadSignatureFlag(const std::string& text) {
  if (text.empty()) return text;
  if (std::error_code unused; std::filesystem::is_regular_file(text, unused)) {
    Refuse("to read the file ", text, ", write @", text);
  }
  if (!text.starts_with('@')) return ValueOrThrow(types::Signature::Parse(text)).text();
  const std::string path = text.substr(1);
  const auto signature = types::Signature::Parse(ValueOrThrow(Mapping::OfFile(path)).view());
  ThrowIfError(WithContext(signature.status(), path));
  return signature->text();
}

Workload ReadWorkload(const CommonOptions& common, const WorkloadOptions& options) {
  Workload workload = options.workload;
  workload.options.signature = common.signature;
  workload.options.grid = common.grid;
  workload.options.block = common.block;
  workload.device = common.device;
  for (const std::string& text : options.arguments) {
    workload.inputs.arguments.push_back(Argument::Parse(text));
  }
  for (const std::string& text : options.expected) {
    workload.check.expect.push_back(Argument::Parse(text));
  }
  return workload;
}

Workload MakeWorkload(const CommonOptions& common, const WorkloadOptions& options) {
  Workload workload = ReadWorkload(common, options);
  Validate(workload, TerminalRun());
  return workload;
}

RunOptions TerminalRun() { return {.on_status = ShowStatus, .name_flags = true}; }

SessionOptions SessionOptionsOf(const CommonOptions& options) {
  return {.timeout = options.timeout,
          .on_stdout = PrintMessage,
          .on_stderr = PrintMessage,
          .on_progress = ShowTransfer,
          .interrupted = Interrupted,
          .credentials = options.credentials};
}

Session OpenSession(const CommonOptions& options) {
  if (options.server.empty() && options.pool.name.empty() && !options.credentials.empty()) {
    Refuse("--credentials needs --server, or $FARCALL_SERVER");
  }
  SessionOptions session_options = SessionOptionsOf(options);
  if (!options.pool.name.empty()) return AcquireSession(options.pool, session_options);
  if (options.server.empty()) return Session::Local(std::move(session_options));
  return Session::Connect(options.server, std::move(session_options));
}

}  // namespace farcall::cli
