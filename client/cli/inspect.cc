// `farcall info` and `farcall functions`: what a server and a module have.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/graph_text.h"
#include "client/cli/json.h"
#include "client/compile/compile.h"
#include "client/results/text.h"

namespace farcall::cli {
namespace {

std::string Row(const std::string& label, const std::string& text) {
  return absl::StrFormat("%-15s %s\n", label, text);
}

std::string InfoText(const ServerInfo& server, const std::vector<DeviceInfo>& known) {
  std::string text = Row("version", server.version);
  text += Row("target", server.triple + (server.emulated ? " (emulated: times mean nothing)" : ""));
  text += Row("libc", server.libc);
  text += Row("cpu features", absl::StrJoin(server.cpu_features, " "));
  for (const DeviceInfo& device : known) {
    text += Row("device " + ToString(device.device),
                Cat(device.name, device.architecture.empty() ? "" : " ", device.architecture, ", ",
                    device.cores, device.cores == 1 ? " core, " : " cores, ",
                    results::BytesText(device.memory_bytes), " of memory"));
  }
  text += Row("sandbox", Cat(server.sandbox, " (", server.sandbox_detail, ")"));
  return text + Row("modules", absl::StrJoin(server.modules, " "));
}

JsonFields InfoFields(const ServerInfo& server, const std::vector<DeviceInfo>& known) {
  std::vector<Map> devices;
  devices.reserve(known.size());
  for (const DeviceInfo& device : known) {
    devices.push_back(Map::Of({{"device", device.device},
                               {"name", device.name},
                               {"architecture", device.architecture},
                               {"cores", device.cores},
                               {"memory_bytes", device.memory_bytes}}));
  }
  return {{"version", server.version},
          {"triple", server.triple},
          {"libc", server.libc},
          {"cpu_features", server.cpu_features},
          {"emulated", server.emulated},
          {"devices", std::move(devices)},
          {"modules", server.modules},
          {"sandbox", server.sandbox},
          {"sandbox_detail", server.sandbox_detail}};
}

std::string FunctionText(const FunctionDescription& function) {
  if (!function.prototype.empty() && function.signature.empty()) return function.prototype + "\n";
  return Cat(function.name, function.signature.starts_with("enum") ? " " : "", function.signature,
             "\n", function.graph ? GraphText(*function.graph) : "");
}

Map FunctionFields(const FunctionDescription& function) {
  JsonFields fields = {{"name", function.name}, {"signature", RetValue()}};
  if (!function.signature.empty()) fields["signature"] = function.signature;
  if (!function.prototype.empty()) fields["prototype"] = function.prototype;
  if (!function.input_specs.empty()) fields["input_specs"] = function.input_specs;
  if (!function.output_specs.empty()) fields["output_specs"] = function.output_specs;
  if (function.graph) fields["graph"] = *function.graph;
  return Map::Of(std::move(fields));
}

}  // namespace

ExitStatus RunInfo(const CommonOptions& common) {
  Session session = OpenSession(common);
  if (common.device) ThrowIfError(compile::RequireDevice(session, *common.device));
  const std::vector<DeviceInfo> devices = session.Devices();
  const ServerInfo server = session.Info();
  if (common.json) {
    PrintJson(InfoFields(server, devices));
  } else {
    PrintResult(InfoText(server, devices));
  }
  return kExitDone;
}

ExitStatus RunFunctions(const CommonOptions& common, const FunctionsOptions& options) {
  DescribeOptions describe = options.describe;
  describe.signature = common.signature;
  describe.device = common.device;
  Session session = OpenSession(common);
  const ModuleDescription module = Describe(session, options.module, describe, TerminalRun());
  if (module.functions.empty()) {
    PrintNote(Cat(options.module.name, " has no functions"));
  } else if (describe.nodes && !module.functions[0].graph) {
    PrintNote("only a model has nodes to list");
  }
  std::string text;
  std::vector<Map> functions;
  for (const FunctionDescription& function : module.functions) {
    text += FunctionText(function);
    functions.push_back(FunctionFields(function));
  }
  if (common.json) {
    PrintJson({{"functions", std::move(functions)}, {"build", BuildFields(module.build)}});
  } else {
    PrintResult(text);
  }
  return kExitDone;
}

}  // namespace farcall::cli
