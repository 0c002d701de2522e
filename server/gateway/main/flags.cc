#include "server/gateway/main/flags.h"

#include <algorithm>
#include <iostream>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/posix/file.h"
#include "common/wire/address.h"
#include "server/gateway/limits/capacity.h"
#include "server/gateway/main/python_grants.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// A worker maps more than twice --max-memory in one piece. A 32-bit one has 2 or 3 GiB of
// addresses.
constexpr bool kIs32Bit = sizeof(void*) == 4;
constexpr uint64_t kLargestSize = uint64_t{1} << 44;
constexpr uint64_t kMostTensorMemory = kIs32Bit ? 1 << 30 : kLargestSize;

void AddDuration(CLI::App& app, const char* name, Duration& target, Duration least, Duration most,
                 const char* help) {
  const auto format = [](Duration time) { return absl::FormatDuration(absl::FromChrono(time)); };
  const auto parse = [=, &target](const std::string& text) {
    absl::Duration time;
    if (!absl::ParseDuration(text, &time) || time < absl::FromChrono(least) ||
        time > absl::FromChrono(most)) {
      throw CLI::ValidationError(name, Cat("give a time from ", format(least), " to ", format(most),
                                           ", with a unit: us, ms, s, m or h"));
    }
    target = absl::ToChronoNanoseconds(time);
  };
  app.add_option_function<std::string>(name, parse, help)
      ->option_text(Cat("TIME [", format(target), "]"));
}

// "2KiB" gives "2048". Empty if it is no size.
std::string InBytes(std::string text) {
  try {
    return CLI::AsSizeValue(/*kb_is_1000=*/true)(text).empty() ? text : "";
  } catch (const CLI::ValidationError&) {
    return "";
  }
}

CLI::Option* AddSize(CLI::App& app, const char* name, uint64_t& target, const char* help,
                     uint64_t least = 1 << 10, uint64_t most = kLargestSize) {
  const auto parse = [=, &target](const std::string& text) {
    if (!absl::SimpleAtoi(InBytes(text), &target) || target < least || target > most) {
      throw CLI::ValidationError(name, Cat("give a size from ", least >> 10, "KiB to ", most >> 20,
                                           "MiB, as a whole number with a unit"));
    }
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->option_text(Cat("SIZE [", target >> 20, "MiB]"));
}

template <typename Number>
void AddCount(CLI::App& app, const char* name, Number& target, const char* help,
              int most = INT32_MAX) {
  app.add_option(name, target, help)
      ->check(CLI::Range(1, most))
      ->option_text(Cat("N [", target, "]"));
}

const std::map<std::string, ipc::SandboxMode> kSandboxModes = {
    {"required", ipc::SandboxMode::kRequired},
    {"seccomp", ipc::SandboxMode::kSeccomp},
    {"auto", ipc::SandboxMode::kAuto},
    {"off", ipc::SandboxMode::kOff}};

void DefineSandboxFlags(CLI::App& app, Flags& flags) {
  Config& config = flags.config;
  app.add_option("--sandbox", flags.sandbox,
                 "required, seccomp (weaker, for kernels without Landlock), auto or off")
      ->check(CLI::IsMember(kSandboxModes))
      ->option_text("MODE [auto on loopback outside a pool, else required]");
  app.add_option("--allow-read", config.readable, "Let code read and run this file or folder")
      ->check(CLI::ExistingPath)
      ->option_text("PATH ...");
  app.add_option("--allow-write", config.writable, "Let code change this file, folder or device")
      ->check(CLI::ExistingPath)
      ->option_text("PATH ...");
  app.add_flag("--no-accelerators", config.no_accelerators,
               "Keep code away from GPUs and their drivers");
  app.add_option("--worker-env", config.worker_variables, "Give code this variable")
      ->option_text("NAME[=VALUE] ...");
}

// Going past a container's limit can get all of its processes killed, so there the two limits on
// memory leave room for the gateway, and for a worker that grows between two measurements.
void SetDefaultLimits(Config& config) {
  constexpr uint64_t kLeastInFlight = 64 << 20;  // Two of gRPC's widest windows.
  const Capacity capacity = Capacity::OfThisProcess();
  const uint64_t eighth = capacity.memory / 8;
  config.max_memory = (capacity.memory_is_limited ? 4 : 6) * eighth;
  if (kIs32Bit) config.max_memory = std::min(config.max_memory, kMostTensorMemory / 2);
  config.max_worker_memory = (capacity.memory_is_limited ? 2 : 6) * eighth;
  config.max_total_memory = 7 * eighth;
  config.max_total_in_flight = std::max(eighth, kLeastInFlight);
  config.max_processes = std::clamp<uint64_t>(capacity.processes / 2, 1, config.max_processes);
}

void DefineLimitFlags(CLI::App& app, Config& config) {
  using namespace std::chrono_literals;
  constexpr int kMostPids = 1 << 22;  // Of Linux.
  SetDefaultLimits(config);
  AddCount(app, "--max-sessions", config.max_sessions, "Sessions at once");
  AddSize(app, "--max-memory", config.max_memory, "For the tensors of all sessions together",
          1 << 10, kMostTensorMemory);
  AddSize(app, "--max-worker-memory", config.max_worker_memory,
          "For all else that one worker and its children hold");
  AddSize(app, "--max-total-memory", config.max_total_memory,
          "For all tensors and all workers together");
  AddSize(app, "--max-device-memory", config.max_device_memory,
          "For the tensors of all sessions on each accelerator")
      ->option_text("SIZE [all that it has]");
  AddCount(app, "--max-processes", config.max_processes, "Processes and threads of one worker",
           kMostPids);
  AddSize(app, "--max-disk", config.max_disk, "For the files of one session");
  AddSize(app, "--max-cache", config.max_cache, "For the cache of modules and files");
  AddCount(app, "--max-handles", config.max_handles, "Values that one session may hold");
  AddSize(app, "--max-output", config.max_output, "What one call may print");
  AddCount(app, "--max-nesting", config.max_nesting, "Depth of lists and maps",
           wire::kMaxValueDepth);
  AddSize(app, "--max-in-flight", config.max_in_flight,
          "What a client may send ahead of what its session has read", 64 << 10,
          wire::kDefaultWindow)
      ->option_text("SIZE [fitted to the link]");
  AddSize(app, "--max-total-in-flight", config.max_total_in_flight,
          "The same for all clients together", 4 * wire::kMaxMessageSize);
  AddDuration(app, "--max-call-time", config.max_call_time, 1ms, 24h * 365,
              "For one call, load or benchmark");
  AddDuration(app, "--max-idle-time", config.max_idle_time, 1ms, 24h * 365,
              "End a session whose client neither sends nor reads for this long");
}

void DefinePoolFlags(CLI::App& app, PoolFlags& pool) {
  using namespace std::chrono_literals;
  CLI::Option* name =
      app.add_option("--pool", pool.name, "Join this pool, and serve one client at a time")
          ->option_text("NAME");
  CLI::Option* etcd =
      app.add_option("--etcd", pool.etcd, "The pool's etcd")->option_text("HOST:PORT,...");
  name->needs(etcd);
  AddDuration(app, "--max-hold-time", pool.max_hold_time, 1ms, 24h * 365,
              "In a pool, end a session after this long");
  for (CLI::Option* flag : {
           etcd,
           app.get_option("--max-hold-time"),
           app.add_option("--etcd-credentials", pool.etcd_credentials,
                          "For etcd: ca.crt, tls.crt and tls.key, username and password")
               ->option_text("DIR"),
           app.add_option("--label", pool.labels, "What the pool's clients may ask for")
               ->option_text("KEY=VALUE ..."),
           app.add_option("--advertise", pool.advertise, "Where the pool's clients connect")
               ->option_text("HOST:PORT [as --listen]"),
       }) {
    flag->needs(name);
  }
}

void DefineFlags(CLI::App& app, Flags& flags) {
  using namespace std::chrono_literals;
  Config& config = flags.config;
  config.cache_folder = UserCacheFolder() / "server";

  app.set_version_flag("--version", "farcall-server " FARCALL_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT or unix:PATH. Port 0 picks a free one")
      ->option_text(Cat("ADDRESS [", flags.listen, "]"));
  app.add_option("--credentials", flags.credentials,
                 "The server's certificate and list of tokens, as farcall keygen makes them")
      ->check(CLI::ExistingDirectory)
      ->option_text("DIR");
  CLI::Option* users =
      app.add_option("--allow-user", flags.allowed_users,
                     "With no credentials, admit this local user as well as the server's own")
          ->option_text("USER ...");
  app.add_flag("--insecure", flags.insecure,
               "Admit anyone with no credentials, even beyond loopback, or join a pool with none "
               "or with no sandbox. Whoever can connect can run code")
      ->excludes(users);
  app.add_option("--metrics", flags.metrics, "Serve Prometheus metrics here, over plain HTTP")
      ->option_text("HOST:PORT");
  AddDuration(app, "--drain", flags.drain, 0s, 24h,
              "After SIGTERM, wait this long for open sessions to end");
  app.add_flag("--probe", flags.probe,
               "Start nothing: exit 0 if the server with this --listen and --credentials is well");
  app.add_option("--cache-dir", config.cache_folder, "For the cache and the sessions' folders")
      ->option_text("DIR [~/.cache/farcall/server]");
  app.add_option("--module", flags.modules, "Register a module for all sessions")
      ->option_text("NAME=PATH ...");
  app.add_option("--allow-library", config.allowed_libraries,
                 "Let clients load this library, or those in this folder, from the device's disk")
      ->check(CLI::ExistingPath)
      ->option_text("PATH ...");
  app.add_option("--runtime-dir", flags.runtime_folders,
                 "A folder with the libraries of a runtime, such as TVM's")
      ->check(CLI::ExistingDirectory)
      ->option_text("DIR ...");
  app.add_option("--python", flags.python,
                 "The Python for .py modules, whose libraries workers may then read. By default, "
                 "$FARCALL_PYTHON or the system's")
      ->option_text("PATH");
  app.add_option("--worker-launcher", flags.launcher, "Run each worker under this command")
      ->option_text("'CMD ...'");
  DefineSandboxFlags(app, flags);
  DefineLimitFlags(app, config);
  DefinePoolFlags(app, flags.pool);
  AddDuration(app, "--poll", config.poll, 0s, 10ms,
              "Poll this long for the next message before sleeping. 0 turns it off");
  AddDuration(app, "--keepalive", config.keepalive, 1s, 1h,
              "Ping a silent client after this, and drop it after twice as long again");
  // For Session::Local: stop when stdin closes, and remove the socket's folder.
  app.add_flag("--private", flags.is_private)->group("");
  app.footer(
      "Example:\n"
      "  farcall-server --listen 127.0.0.1:9470 --module blas=./blas.so\n"
      "  farcall info --server 127.0.0.1:9470");
}

}  // namespace

std::optional<int> ParseFlags(int argc, char** argv, Flags& flags) {
  CLI::App app("Runs compiled code for Farcall's clients.", "farcall-server");
  DefineFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << "farcall-server: " << error.what() << "; see --help\n";
    return kBadUsage;
  }
  // An owner who sets one of the parts must be able to use all of it.
  if (Config& config = flags.config;
      app.count("--max-total-memory") == 0 &&
      app.count("--max-memory") + app.count("--max-worker-memory") > 0) {
    config.max_total_memory =
        std::max(config.max_total_memory, config.max_memory + config.max_worker_memory);
  }
  return std::nullopt;
}

// Workers run in folders of their own, so every path becomes absolute.
absl::Status CompleteConfig(Flags& flags) {
  Config& config = flags.config;
  config.cache_folder = fs::absolute(config.cache_folder);
  config.worker_command = CLI::detail::split_up(flags.launcher);
  config.worker_command.push_back(OwnFolder() / "farcall-worker");
  for (fs::path& allowed : config.allowed_libraries) allowed = fs::canonical(allowed);
  for (fs::path& granted : config.readable) granted = fs::absolute(granted);
  for (fs::path& granted : config.writable) granted = fs::absolute(granted);
  if (flags.pool && !flags.insecure) {
    if (flags.sandbox.empty()) flags.sandbox = "required";
    if (flags.sandbox == "auto" || flags.sandbox == "off") {
      return BadArgument("a server in a pool needs --sandbox required or seccomp, or --insecure");
    }
  }
  if (flags.sandbox.empty()) {
    FARCALL_ASSIGN_OR_RETURN(const wire::Address address, wire::Address::Parse(flags.listen));
    FARCALL_ASSIGN_OR_RETURN(const bool is_local, address.IsLocal());
    flags.sandbox = is_local ? "auto" : "required";
  }
  config.sandbox = kSandboxModes.at(flags.sandbox);
  for (const std::string& module : flags.modules) {
    const size_t equals = module.find('=');
    const std::string name = module.substr(0, equals);
    const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
    if (equals == std::string::npos || name.empty() || equals + 1 == module.size() ||
        !std::all_of(name.begin(), name.end(), is_plain)) {
      return BadArgument("--module ", module, ": write NAME=PATH, with only letters, digits, ",
                         "'_' and '-' in NAME");
    }
    if (!config.modules.emplace(name, fs::absolute(module.substr(equals + 1))).second) {
      return BadArgument("--module: the name '", name, "' is given twice");
    }
  }
  GrantPython(flags.python, flags.is_private, config);
  if (!flags.runtime_folders.empty()) {
    for (std::string& folder : flags.runtime_folders) folder = fs::absolute(folder);
    setenv("FARCALL_RUNTIME_PATH", absl::StrJoin(flags.runtime_folders, ":").c_str(), 1);
  }
  return absl::OkStatus();
}

}  // namespace farcall::server
