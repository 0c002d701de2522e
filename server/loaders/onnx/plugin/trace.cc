// The file is a JSON array in Chrome's trace format, with one event on each line. An event is
// written when it ends.
#include "server/loaders/onnx/plugin/trace.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/value/status.h"

namespace farcall::server::onnx {
namespace {

using Json = nlohmann::json;

// From [{"float":[1,384]}].
std::vector<std::string> TensorTexts(const Json& tensors) {
  std::vector<std::string> texts;
  for (const Json& tensor : tensors) {
    for (const auto& [name, shape] : tensor.items()) {
      const auto dtype = ParseDataType(name == "float" ? "f32" : name == "double" ? "f64" : name);
      texts.push_back((dtype ? internal::ShortName(*dtype) : name) + shape.dump());
    }
  }
  return texts;
}

void AddEvent(const Json& event, std::vector<OperatorRun>& run) {
  const auto name = event.at("name").get<std::string>();
  absl::string_view own_name = name;
  if (event.at("cat") != "Node" || !absl::ConsumeSuffix(&own_name, "_kernel_time")) return;
  const Json& facts = event.at("args");
  OperatorRun op = {.name = name.substr(0, own_name.size()),
                    .type = facts.at("op_name"),
                    .inputs = TensorTexts(facts.value("input_type_shape", Json::array())),
                    .outputs = TensorTexts(facts.value("output_type_shape", Json::array())),
                    .begin_us = event.at("ts"),
                    .elapsed_us = event.at("dur")};
  // The operators of its body have come before it, and its own time includes theirs.
  const bool has_body = op.type == "If" || op.type == "Loop" || op.type == "Scan" ||
                        op.type.ends_with("Search") || op.type == "Sampling";
  while (has_body && !run.empty() && run.back().begin_us >= op.begin_us) run.pop_back();
  run.push_back(std::move(op));
}

}  // namespace

std::vector<std::vector<OperatorRun>> ReadTrace(std::string_view trace) {
  std::vector<std::vector<OperatorRun>> runs;
  std::vector<OperatorRun> run;
  for (absl::string_view line :
       absl::StrSplit(absl::string_view(trace.data(), trace.size()), '\n')) {
    if (line.size() < 2) continue;  // The array's brackets.
    absl::ConsumeSuffix(&line, ",");
    try {
      const Json event = Json::parse(line.begin(), line.end());
      if (event.at("cat") == "Session" && event.at("name") == "model_run")
        runs.push_back(std::exchange(run, {}));
      AddEvent(event, run);
    } catch (const Json::exception& error) {
      throw Error(ErrorKind::kUnsupported,
                  Cat("ONNX Runtime wrote a profile that cannot be read: ", error.what()));
    }
  }
  return runs;
}

}  // namespace farcall::server::onnx
