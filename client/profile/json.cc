// A profile as JSON. Its keys are the names of the fields in farcall/profile.h.
#include <nlohmann/json.hpp>

#include "client/profile/formats.h"

namespace farcall::profile {
namespace {

using Json = nlohmann::ordered_json;

// Adding a key does not change the version. Removing one, or changing its meaning, does.
constexpr int kJsonVersion = 1;

// What is absent is null.
template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <typename T>
Json ListOf(const std::vector<T>& items);

Json JsonOf(const FunctionShare& each) {
  return {{"name", each.name},
          {"library", each.library},
          {"share", each.share},
          {"total_share", each.total_share},
          {"inlined", each.inlined}};
}

Json JsonOf(const LineShare& each) {
  return {{"file", each.file},
          {"line", each.line},
          {"function", each.function},
          {"share", each.share},
          {"text", each.text}};
}

Json JsonOf(const InstructionShare& each) {
  return {{"address", each.address},
          {"text", each.text},
          {"share", each.share},
          {"file", each.file},
          {"line", each.line}};
}

Json JsonOf(const Remark& each) {
  return {{"file", each.file},
          {"line", each.line},
          {"vectorized", each.vectorized},
          {"text", each.text}};
}

Json JsonOf(const HotCode& hot) {
  return {{"function", hot.function},
          {"library", hot.library},
          {"is_loop", hot.is_loop},
          {"file", hot.file},
          {"line", hot.line},
          {"share", hot.share},
          {"remarks", ListOf(hot.remarks)},
          {"instructions", ListOf(hot.instructions)}};
}

Json JsonOf(const OperatorShare& each) {
  return {{"name", each.name},       {"type", each.type},       {"inputs", each.inputs},
          {"outputs", each.outputs}, {"index", each.index},     {"time_ns", each.time_ns},
          {"share", each.share},     {"backend", each.backend}, {"fell_back", each.fell_back}};
}

Json JsonOf(const MemoryLevel& level) {
  return {{"name", level.name}, {"bytes", level.bytes}, {"gbytes_per_s", level.gbytes_per_s}};
}

Json JsonOf(const Roofline& roofs) {
  constexpr const char* kBounds[] = {"unknown", "memory", "compute"};
  return {{"bound", kBounds[static_cast<int>(roofs.bound)]},
          {"share_of_roof", roofs.share_of_roof},
          {"gflops", OrNull(roofs.gflops)},
          {"gbytes_per_s", roofs.gbytes_per_s},
          {"threads", roofs.threads},
          {"dtype", roofs.dtype},
          {"peak_gflops", roofs.peak_gflops},
          {"levels", ListOf(roofs.levels)},
          {"level", roofs.level}};
}

Json JsonOf(const ModelCosts& model) {
  return {{"inference_ns", OrNull(model.inference_ns)},
          {"load_ns", OrNull(model.load_ns)},
          {"first_inference_ns", OrNull(model.first_inference_ns)},
          {"peak_memory_bytes", OrNull(model.peak_memory_bytes)}};
}

Json JsonOf(const KernelResources& kernel) {
  return {{"name", kernel.name},
          {"registers", OrNull(kernel.registers)},
          {"local_bytes", OrNull(kernel.local_bytes)},
          {"private_bytes", OrNull(kernel.private_bytes)},
          {"spill_bytes", OrNull(kernel.spill_bytes)},
          {"block_threads", OrNull(kernel.block_threads)},
          {"most_block_threads", OrNull(kernel.most_block_threads)},
          {"warp_threads", OrNull(kernel.warp_threads)},
          {"occupancy", OrNull(kernel.occupancy)},
          {"occupancy_limit", kernel.occupancy_limit},
          {"upload_ns", OrNull(kernel.upload_ns)},
          {"download_ns", OrNull(kernel.download_ns)},
          {"upload_bytes", kernel.upload_bytes},
          {"download_bytes", kernel.download_bytes}};
}

Json JsonOf(const ProfileChange& change) {
  return {{"name", change.name}, {"a_ns", change.a_ns}, {"b_ns", change.b_ns}};
}

template <typename T>
Json ListOf(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(JsonOf(item));
  return list;
}

Json JsonOf(const SideProfile& profile, const RecordSide& side) {
  const auto or_null = [](const auto& part) { return part ? JsonOf(*part) : Json(); };
  return {{"module", side.module},
          {"function", side.function},
          {"median_ns", side.result.median_ns},
          {"sampler", profile.sampler == ProfileSampler::kAny     ? Json()
                      : profile.sampler == ProfileSampler::kTimer ? Json("timer")
                                                                  : Json("perf")},
          {"samples", profile.samples},
          {"calls", profile.calls},
          {"call_ns", profile.call_ns},
          {"busy_threads", profile.busy_threads},
          {"system_share", profile.system_share},
          {"functions", ListOf(profile.functions)},
          {"lines", ListOf(profile.lines)},
          {"operators", ListOf(profile.operators)},
          {"hot_code", ListOf(profile.hot_code)},
          {"counters", profile.counters},
          {"why_no_counters", profile.why_no_counters},
          {"roofline", or_null(profile.roofline)},
          {"model", or_null(profile.model)},
          {"kernel", or_null(profile.kernel)},
          {"kept", profile.kept.empty() ? Json() : Json(profile.kept.string())},
          {"notes", profile.notes}};
}

Json JsonOf(const ProfileResult& result) {
  const Record& record = result.record;
  Json json = {{"point", record.point}};
  if (record.comparison) {
    json["changes"] = ListOf(result.changes);
    json["a"] = JsonOf(result.sides[0], record.sides[0]);
    json["b"] = JsonOf(result.sides[1], record.sides[1]);
  } else {
    json.update(JsonOf(result.sides[0], record.sides[0]));
  }
  json["bench"] = Json::parse(FormatResults({&record, 1}, ResultFormat::kJson));
  return json;
}

}  // namespace

std::string ToJson(std::span<const ProfileResult> results) {
  Json json = {{"format", "farcall.profile"}, {"format_version", kJsonVersion}};
  if (results.size() == 1 && results[0].record.point.empty()) {
    json.update(JsonOf(results[0]));
  } else {
    for (const ProfileResult& result : results) json["results"].push_back(JsonOf(result));
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace farcall::profile
