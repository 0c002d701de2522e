// `farcall info` and `farcall functions`: what a server and a module have.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/format.h"
#include "client/cli/model.h"
#include "client/cli/signature_flags.h"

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
                    FormatBytes(device.memory_bytes), " of memory"));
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

}  // namespace

ExitStatus RunInfo(const CommonOptions& common) {
  Session session = OpenSession(common);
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
  const types::Bindings dims = ParseDims(options.dims);
  Session session = OpenSession(common);
  const LoadedModule loaded = LoadModule(session, options.module, common.device.value_or(kCpu));
  std::string text;
  std::vector<Map> functions;
  bool may_be_model = true;
  for (const auto& [name, own] : session.Functions(loaded.module)) {
    const std::string& signature = own.empty() ? common.signature : own;
    text += Cat(name, signature.starts_with("enum") ? " " : "", signature, "\n");
    JsonFields fields = {{"name", name},
                         {"signature", signature.empty() ? RetValue() : RetValue(signature)}};
    AddSpecs(signature, dims, fields);
    if (may_be_model) {
      const auto graph = FetchGraph(options.module.name, loaded.module, name, options.nodes);
      may_be_model = graph.has_value();
      if (graph) text += GraphText(*graph);
      if (graph) fields["graph"] = *graph;
    }
    functions.push_back(Map::Of(std::move(fields)));
  }
  if (functions.empty())
    PrintNote(Cat(options.module.name, " exports no functions; those in C++ need extern \"C\""));
  if (options.nodes && !may_be_model) PrintNote("only a model has nodes to list");
  if (common.json) {
    PrintJson({{"functions", std::move(functions)}, {"build", loaded.build}});
  } else {
    PrintResult(text);
  }
  return kExitDone;
}

}  // namespace farcall::cli
