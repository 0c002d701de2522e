// The commands that set devices up, and look after them.
#include <memory>

#include "client/cli/deploy/deploy.h"
#include "client/cli/grammar/definitions.h"
#include "client/cli/grammar/flag_groups.h"
#include "client/cli/keygen.h"
#include "client/cli/pool.h"

namespace farcall::cli {

Runner DefineKeygen(CLI::App& app, SharedOptions& /*shared*/) {
  const auto options = std::make_shared<KeygenOptions>();
  app.add_option("DIR", options->folder, "A new folder, or one to add to")
      ->type_name("")
      ->required();
  AddRepeated(app, "--host", "NAME",
              "What clients call the server (repeatable); by default, this machine's names",
              options->hosts);
  AddRepeated(app, "--client", "NAME", "Make a token with this name (repeatable)",
              options->clients);
  app.add_flag("--preloaded-only", options->preloaded_only,
               "These tokens can only use the modules that the server preloads");
  app.add_flag("--mutual", options->mutual, "Clients need a certificate as well as a token");
  app.footer("Example:\n  farcall keygen lab --host board --client alice --client ci");
  return [options] { return RunKeygen(*options); };
}

Runner DefineDeploy(CLI::App& app, SharedOptions& /*shared*/) {
  const auto options = std::make_shared<DeployOptions>();
  app.add_option("DEVICE", options->destination, "[USER@]HOST[:PORT], for ssh")
      ->type_name("")
      ->required();
  app.add_option("--from", options->from, "An archive of ./dev package, or a folder of them")
      ->type_name("PATH");
  AddRepeated(app, "--with", "tvm,litert,onnx", "Also bring these runtimes", options->runtimes)
      ->delimiter(',');
  app.add_option("--keys", options->keys,
                 "As farcall keygen's DIR; by default ~/.config/farcall/keys/DEVICE")
      ->type_name("DIR");
  app.add_option("--listen", options->listen, "By default 0.0.0.0:9470; none if only for ssh://")
      ->type_name("ADDRESS");
  app.add_option("--sandbox", options->sandbox, "As farcall-server's")
      ->check(CLI::IsMember({"required", "seccomp", "auto", "off"}))
      ->type_name("MODE");
  AddParsed(app, "--server-flags", "FLAGS", "Further flags for farcall-server",
            [options](const std::string& text) { options->server_flags = text; });
  app.add_flag_function(
      "--service,!--no-service", [options](int64_t count) { options->service = count > 0; },
      "Start the server again after a crash, and at boot");
  app.footer("Example:\n  farcall deploy pi@board --with tvm,litert");
  return [options] { return RunDeploy(*options); };
}

Runner DefinePool(CLI::App& app, SharedOptions& shared) {
  AddPoolOptions(app, shared.common.pool)[0]->required();
  app.add_flag("--json", shared.common.json, "Print one JSON object");
  app.footer("Example:\n  farcall pool --etcd etcd1:2379 --pool boards");
  return [&shared] { return RunPool(shared.common.pool, shared.common.json); };
}

}  // namespace farcall::cli
