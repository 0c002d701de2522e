// farcall-server: reads the flags, and runs the gateway until it is told to stop.
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "server/gateway/gateway.h"
#include "server/gateway/grpc_server.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

constexpr int kBadUsage = 2;

struct Flags {
  Config config;
  std::string listen = Cat("127.0.0.1:", wire::kDefaultPort);
  bool insecure = false;
  bool is_private = false;
  std::string launcher;
  std::vector<std::string> modules;
  std::vector<std::string> runtime_folders;
};

void AddDuration(CLI::App& app, const char* name, Duration& target, Duration least, Duration most,
                 const char* help) {
  const auto format = [](Duration time) { return absl::FormatDuration(absl::FromChrono(time)); };
  const auto parse = [=, &target](const std::string& text) {
    absl::Duration time;
    if (!absl::ParseDuration(text, &time) || time < absl::FromChrono(least) ||
        time > absl::FromChrono(most)) {
      throw CLI::ValidationError(name,
                                 Cat("give a time from ", format(least), " to ", format(most)));
    }
    target = absl::ToChronoNanoseconds(time);
  };
  app.add_option_function<std::string>(name, parse, help)
      ->option_text(Cat("TIME [", format(target), "]"));
}

void AddSize(CLI::App& app, const char* name, uint64_t& target, const char* help) {
  constexpr uint64_t kLargest = uint64_t{1} << 44;
  app.add_option(name, target, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::Range(uint64_t{1}, kLargest))
      ->option_text(Cat("SIZE [", target >> 20, "MiB]"));
}

void DefineFlags(CLI::App& app, Flags& flags) {
  using namespace std::chrono_literals;
  Config& config = flags.config;
  config.cache_folder = UserCacheFolder() / "server";
  config.max_memory = sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE);

  app.set_version_flag("--version", "farcall-server " FARCALL_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT or unix:PATH. Port 0 picks a free one")
      ->option_text(Cat("ADDRESS [", flags.listen, "]"));
  app.add_flag("--insecure", flags.insecure,
               "Listen beyond loopback. Whoever can connect can run code as this user");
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
  app.add_option("--worker-launcher", flags.launcher, "Run each worker under this command")
      ->option_text("'CMD ...'");
  AddSize(app, "--max-memory", config.max_memory, "For the tensors of all sessions together");
  AddSize(app, "--max-cache", config.max_cache, "For the cache of modules and files");
  AddSize(app, "--max-disk", config.max_disk, "For the uploads of one session");
  app.add_option("--max-handles", config.max_handles, "Values that one session may hold")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text(Cat("N [", config.max_handles, "]"));
  app.add_option("--max-sessions", config.max_sessions, "Sessions at once")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text(Cat("N [", config.max_sessions, "]"));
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

// Workers run in folders of their own, so every path becomes absolute.
absl::Status CompleteConfig(Flags& flags) {
  Config& config = flags.config;
  config.cache_folder = fs::absolute(config.cache_folder);
  config.worker_command = CLI::detail::split_up(flags.launcher);
  config.worker_command.push_back(OwnFolder() / "farcall-worker");
  for (fs::path& allowed : config.allowed_libraries) allowed = fs::canonical(allowed);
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
  if (!flags.runtime_folders.empty()) {
    for (std::string& folder : flags.runtime_folders) folder = fs::absolute(folder);
    setenv("FARCALL_RUNTIME_PATH", absl::StrJoin(flags.runtime_folders, ":").c_str(), 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<wire::Address> ChooseAddress(const Flags& flags) {
  FARCALL_ASSIGN_OR_RETURN(wire::Address address, wire::Address::Parse(flags.listen));
  FARCALL_ASSIGN_OR_RETURN(const bool is_local, address.IsLocal());
  if (is_local || flags.insecure) return address;
  return BadArgument("refusing to listen on ", address.ToString(),
                     ": whoever can reach it could run code as this user. Pass --insecure if the ",
                     "network is trusted, or keep to loopback and tunnel with ssh -L");
}

// Call it before any thread starts. The descriptor becomes readable on SIGINT or SIGTERM.
Fd PrepareProcess() {
  umask(0077);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);  // If it were ignored, how a worker ended could not be learnt.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  return Fd(signalfd(-1, &stops, SFD_CLOEXEC));
}

absl::Status Run(Flags flags) {
  FARCALL_RETURN_IF_ERROR(CompleteConfig(flags));
  FARCALL_ASSIGN_OR_RETURN(const wire::Address address, ChooseAddress(flags));
  const Fd stop = PrepareProcess();
  FARCALL_ASSIGN_OR_RETURN(const auto gateway, Gateway::Create(std::move(flags.config)));
  FARCALL_ASSIGN_OR_RETURN(auto server, GrpcServer::Start(*gateway, address));
  std::cout << "listening on " << server->address().ToString() << std::endl;

  pollfd reasons[] = {{stop.get(), POLLIN}, {flags.is_private ? STDIN_FILENO : -1, POLLIN}};
  while (poll(reasons, std::size(reasons), -1) < 0) {
  }
  server.reset();
  if (flags.is_private) rmdir(fs::path(address.socket).parent_path().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace farcall::server

int main(int argc, char** argv) try {
  CLI::App app("Runs compiled code for Farcall's clients.", "farcall-server");
  farcall::server::Flags flags;
  farcall::server::DefineFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : farcall::server::kBadUsage;
  }
  farcall::ThrowIfError(farcall::server::Run(std::move(flags)));
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "farcall-server: " << error.what() << "\n";
  const auto* ours = dynamic_cast<const farcall::Error*>(&error);
  const bool is_usage = ours != nullptr && ours->kind() == farcall::ErrorKind::kBadArgument;
  return is_usage ? farcall::server::kBadUsage : EXIT_FAILURE;
}
