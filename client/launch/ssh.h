// Scripts on a device, run through the user's own `ssh` and its configuration.
#ifndef FARCALL_CLIENT_LAUNCH_SSH_H_
#define FARCALL_CLIENT_LAUNCH_SSH_H_

#include <poll.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/posix/file.h"
#include "common/posix/process.h"

namespace farcall::client {

inline constexpr std::string_view kSshScheme = "ssh://";

struct SshDestination {
  // Takes [ssh://][USER@]HOST[:PORT]. It refuses what ssh could read as an option, and what could
  // mean something to the shell that runs a ProxyCommand.
  static absl::StatusOr<SshDestination> Parse(std::string_view text);

  // Without the scheme.
  std::string ToString() const;
  // The words that name it on ssh's command line.
  std::vector<std::string> Words() const;

  std::string user;  // If this is empty, or the port is 0, ssh's configuration decides.
  std::string host;
  int port = 0;
};

// One login, which runs one script, for one thread at a time. Destroying it ends the connection,
// and so the script's stdin. Ctrl-C does not, though ssh can ask for a password at the terminal.
class SshScript {
 public:
  struct Options {
    SshDestination destination;
    // For sh. The login shell, which may be csh or fish, sees it first, in single quotes. So it is
    // one line with no ', ! or backslash, and holds nothing that a user typed.
    std::string script;
    std::vector<std::string> flags;  // For ssh.
    std::filesystem::path log;       // A new file, for ssh's stderr and the script's.
    std::string first_input;         // No more than a pipe holds.
    std::function<bool()> interrupted;
    // The longest that the script may be silent, once the login has succeeded. Zero is no limit.
    std::chrono::seconds patience{0};
  };

  static absl::StatusOr<SshScript> Start(Options options);

  SshScript(SshScript&&) = default;
  ~SshScript();

  // Writes to the script's stdin. It fails as AwaitLine does, also if the script stops reading.
  absl::Status Send(std::string_view bytes) const;
  // The script's stdin, to write to and close.
  Fd TakeInput() { return std::exchange(input_, {}).write_end; }

  // The rest of the next line that begins with `prefix`. Others are skipped, because a shell's
  // start-up files may print. If the script ends first, the error has what is in the log.
  absl::StatusOr<std::string> AwaitLine(std::string_view prefix) const;
  // Fails if it is interrupted or, once `logged_in`, if its patience runs out.
  absl::Status AwaitReadable(const Fd& fd, bool logged_in = true) const;
  // An error that names the destination, and has the end of the log.
  absl::Status Explain(std::string_view what) const;

 private:
  SshScript(Options options, Process ssh, Pipe input, Fd output)
      : options_(std::move(options)),
        ssh_(std::move(ssh)),
        input_(std::move(input)),
        output_(std::move(output)) {}

  absl::Status Await(std::span<pollfd> wanted, bool logged_in) const;
  absl::Status CheckInterruption() const;
  absl::Status ExplainEnd() const;

  Options options_;
  Process ssh_;
  Pipe input_;  // With its read end open here too, Send can raise no SIGPIPE.
  Fd output_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LAUNCH_SSH_H_
