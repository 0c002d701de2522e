// Session::Bench and Session::Compare. The server does the work; this only translates.
#include "client/session/session_bench.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/session/kernel_device.h"
#include "client/session/local_reference.h"
#include "client/session/remote.h"
#include "common/types/generate.h"
#include "common/types/parser.h"

namespace farcall {
namespace {

using client::Connection;
using client::Handle;

class BenchReply final : public client::WholeReply {
 public:
  explicit BenchReply(std::function<void(const BenchProgress&)> on_progress)
      : on_progress_(std::move(on_progress)) {}

  // The data of the last question, which is then in `reply`.
  std::string question_data;

 private:
  absl::Status OnData(const v1::Reply& /*reply*/, std::string_view piece) override {
    question_data.append(piece);
    return absl::OkStatus();
  }

  void OnProgress(const v1::BenchProgress& sent) override {
    if (!on_progress_ || !v1::BenchProgress::Phase_IsValid(sent.phase())) return;
    on_progress_({static_cast<BenchProgress::Phase>(sent.phase()), sent.samples(), sent.fraction(),
                  sent.median_ns()});
  }

  const std::function<void(const BenchProgress&)> on_progress_;
};

// BenchOptions::flops or BenchOptions::bytes.
class Work {
 public:
  // It finds what is wrong with `text` before any time is spent.
  Work(const char* name, const std::string& text, Session& session, const PackedFunc& function)
      : name_(name) {
    if (text.empty()) return;
    const absl::StatusOr<types::Expr> parsed = types::ParseExpr(text);
    ThrowIfError(WithContext(parsed.status(), name));
    expr_ = *parsed;
    if (types::Unknowns(expr_).empty()) return;
    const auto signature = types::Signature::Parse(session.SignatureOf(function));
    std::vector<std::string> known;
    if (signature.ok()) known = types::DimensionNames(*signature);
    for (const types::ExprNode* unknown : types::Unknowns(expr_)) {
      if (std::ranges::count(known, unknown->name) != 0) continue;
      ThrowIfError(BadArgument(name, ": the function has no dimension ", unknown->name, "; it has ",
                               known.empty() ? "none" : absl::StrJoin(known, ", ")));
    }
  }

  // In billions a second. The times are good without it, so a failure is only a warning.
  std::optional<double> Rate(BenchResult& result) const {
    if (expr_ == nullptr || result.median_ns <= 0) return std::nullopt;
    const absl::StatusOr<int64_t> amount = types::Evaluate(expr_, result.dimensions);
    if (amount.ok() && *amount >= 0) return static_cast<double>(*amount) / result.median_ns;
    result.warnings.push_back(
        Cat(name_, " gives no rate: ", amount.ok() ? "it is negative" : amount.status().message()));
    return std::nullopt;
  }

 private:
  const char* name_;
  types::Expr expr_;
};

uint64_t NotNegative(int64_t number, const char* name) {
  if (number < 0) ThrowIfError(BadArgument(name, " must not be negative"));
  return number;
}

void Encode(const BenchOptions& options, v1::BenchControls& out) {
  // On the wire, zero would ask for the default.
  const std::pair<const char*, bool> zeros[] = {
      {"budget", options.budget && options.budget->count() <= 0},
      {"precision", options.precision == 0},
      {"margin", options.margin == 0},
      {"confidence", options.confidence == 0}};
  for (const auto& [name, is_zero] : zeros) {
    if (is_zero) ThrowIfError(BadArgument("the ", name, " must be above zero"));
  }
  out.set_precision(options.precision);
  if (options.budget) out.set_budget_ns(options.budget->count());
  if (options.warmup) out.set_warmup_ns(NotNegative(options.warmup->count(), "the warm-up"));
  out.set_margin(options.margin);
  out.set_confidence(options.confidence);
  if (options.gate) out.set_gate(*options.gate);
  out.set_number(options.number);
  out.set_repeat(options.repeat);
  out.set_min_repeat_ns(NotNegative(options.min_repeat.count(), "min_repeat"));
  out.set_cooldown_ns(NotNegative(options.cooldown.count(), "the cool-down"));
  out.set_repeats_to_cooldown(options.repeats_to_cooldown);
  out.set_cold_cache(options.cold_cache);
  if (options.restore) out.set_restore(*options.restore);
  if (options.vary_inputs) out.set_vary_inputs(*options.vary_inputs);
  for (const int cpu : options.cpus) out.add_cpus(NotNegative(cpu, "a CPU's number"));
  out.set_threads(NotNegative(options.threads, "threads"));
  out.set_fresh_worker(options.fresh_worker);
  out.set_in_place(options.in_place);
}

Conditions Decode(const v1::Conditions& sent) {
  Conditions made = {.cpu = sent.cpu(), .emulated = sent.emulated()};
  if (sent.has_governor()) made.governor = sent.governor();
  if (sent.has_frequency_hz()) made.frequency_hz = sent.frequency_hz();
  if (sent.has_temperature_c()) made.temperature_c = sent.temperature_c();
  if (sent.has_steal_fraction()) made.steal_fraction = sent.steal_fraction();
  if (sent.has_wait_fraction()) made.wait_fraction = sent.wait_fraction();
  if (sent.has_context_switches()) made.context_switches = sent.context_switches();
  if (sent.has_runtime()) made.runtime = sent.runtime();
  if (sent.has_threads()) made.threads = static_cast<int>(sent.threads());
  if (sent.has_accelerator()) made.accelerator = sent.accelerator();
  if (sent.has_accelerator_frequency_hz())
    made.accelerator_frequency_hz = sent.accelerator_frequency_hz();
  if (sent.has_accelerator_memory_frequency_hz())
    made.accelerator_memory_frequency_hz = sent.accelerator_memory_frequency_hz();
  if (sent.has_accelerator_temperature_c())
    made.accelerator_temperature_c = sent.accelerator_temperature_c();
  if (sent.has_accelerator_throttling())
    made.accelerator_throttling = sent.accelerator_throttling();
  made.counters.insert(sent.counters().begin(), sent.counters().end());
  return made;
}

BenchResult Decode(const v1::BenchReport& report, int index) {
  if (index >= report.timings_size() || report.timings(index).samples_ns().empty()) {
    throw Error(ErrorKind::kInternal, "the server's report has no samples");
  }
  const v1::Timing& sent = report.timings(index);
  BenchResult result = {
      .median_ns = sent.median_ns(),
      .ci_ns = {sent.median_low_ns(), sent.median_high_ns()},
      .mean_ns = sent.mean_ns(),
      .min_ns = std::ranges::min(sent.samples_ns()),
      .max_ns = std::ranges::max(sent.samples_ns()),
      .iqr_ns = sent.iqr_ns(),
      .outliers = sent.outliers(),
      .samples_ns = {sent.samples_ns().begin(), sent.samples_ns().end()},
      .number = sent.number(),
      .warmup_calls = sent.warmup_calls(),
      .checks = sent.checks(),
      .stop_reason = v1::Timing::StopReason_IsValid(sent.stop_reason())
                         ? static_cast<StopReason>(sent.stop_reason())
                         : StopReason::kBudget,
      .restored = {sent.restored().begin(), sent.restored().end()},
      .dimensions = {sent.dimensions().begin(), sent.dimensions().end()},
      .conditions = Decode(sent.conditions()),
      .warnings = {sent.warnings().begin(), sent.warnings().end()},
      .shuffled = {sent.shuffled().begin(), sent.shuffled().end()},
      .rounds = std::max<uint64_t>(sent.rounds(), 1),
      .workers = std::max<uint64_t>(sent.workers(), 1),
  };
  if (sent.has_placement_effect()) result.placement_effect = sent.placement_effect();
  const v1::Value& returned = sent.returned();
  if (returned.has_bool_value()) result.returned = returned.bool_value();
  if (returned.has_int_value()) result.returned = returned.int_value();
  if (returned.has_large_int()) result.returned = returned.large_int();
  if (returned.has_float_value()) result.returned = returned.float_value();
  if (returned.has_string_value()) result.returned = returned.string_value();
  if (sent.has_net_mean_ns()) {
    result.net_mean_ns = sent.net_mean_ns();
    result.net_mean_ci_ns = {sent.net_mean_low_ns(), sent.net_mean_high_ns()};
  }
  return result;
}

// All but the sides' own results.
CompareResult DecodeComparison(const v1::BenchReport& report) {
  CompareResult result = {.ratio = report.ratio(),
                          .ci = {report.ratio_low(), report.ratio_high()},
                          .verdict_withheld = report.verdict_withheld(),
                          .warnings = {report.warnings().begin(), report.warnings().end()}};
  if (v1::BenchReport::Verdict_IsValid(report.verdict())) {
    result.verdict = static_cast<Verdict>(report.verdict());
  }
  if (report.margin() != 0) result.margin = report.margin();
  if (report.confidence() != 0) result.confidence = report.confidence();
  return result;
}

// Where a call of `function` would upload `args` to, if that is not `shared`, and they are all
// local.
std::optional<DLDevice> OwnDevice(const Handle& function, PackedArgs args, DLDevice shared) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].IsObjectRef<Tensor>() && args[i].As<Tensor>().is_remote()) return std::nullopt;
  }
  return internal::Same(function.device, shared) ? std::nullopt : std::optional(function.device);
}

}  // namespace

std::vector<CompareResult> client::RunBench(Session& session, const std::vector<BenchSide>& sides,
                                            const BenchOptions& options, PackedArgs args,
                                            Profiles* profiles) {
  const std::shared_ptr<Connection>& connection = ConnectionOf(session);
  const PackedFunc& function = sides.front().function;
  v1::Operation operation = client::Timed(*connection, Handle::Of(*connection, function).timeout);
  v1::Bench& bench = *operation.mutable_bench();
  const DLDevice shared = client::DeviceForCall(Handle::Of(*connection, function).device, args);
  for (uint32_t i = 0; i < sides.size(); ++i) {
    const Handle& own = Handle::Of(*connection, sides[i].function);
    std::optional<DLDevice> device = sides[i].device;
    if (!device && !options.device) device = OwnDevice(own, args, shared);
    own.Write(i == 0   ? bench.mutable_function()
              : i == 1 ? bench.mutable_other()
                       : bench.add_further());
    if (device) wire::Encode(*device, &(*bench.mutable_side_devices())[i]);
  }
  std::optional<client::LocalReference> local_reference;
  if (options.reference.defined() && !options.reference.is_remote()) {
    local_reference.emplace(options.reference, session.SignatureOf(function));
    bench.set_client_reference(local_reference->name());
  } else if (options.reference.defined()) {
    Handle::Of(*connection, options.reference).Write(bench.mutable_reference());
  }
  Encode(options, *bench.mutable_controls());
  if (options.device) wire::Encode(*options.device, bench.mutable_device());
  if (options.rtol) bench.set_rtol(*options.rtol);
  if (options.atol) bench.set_atol(*options.atol);
  for (const std::string& name : options.skip)
    bench.add_skip(client::RequireAscii(name, "a result"));
  for (const auto& [output, source] : options.lengths) {
    (*bench.mutable_lengths())[client::RequireAscii(output, "a result")] =
        client::RequireAscii(source, "a result");
  }
  bench.set_reference_on_device(options.reference_on_device);
  bench.set_progress(options.on_progress != nullptr);
  if (profiles != nullptr) *bench.mutable_profile() = profiles->request;
  const Work flops("flops", options.flops, session, function);
  const Work bytes("bytes", options.bytes, session, function);

  // The two lists share the operation's data, so they are encoded as one.
  std::vector<FarcallValue> values;
  for (size_t i = 0; i < args.size(); ++i) values.push_back(args[i].raw());
  for (const RetValue& expected : options.expect) values.push_back(expected.raw());
  wire::Values encoded;
  client::EncodedArguments sent(connection, {values.data(), values.size()}, &encoded, shared,
                                args.size());
  for (int i = 0; i < encoded.size(); ++i) {
    (std::cmp_less(i, args.size()) ? bench.add_arguments() : bench.add_expect())->Swap(&encoded[i]);
  }
  const auto pending = std::make_shared<BenchReply>(options.on_progress);
  ThrowIfError(connection->Send(
      operation, sent.data(), pending,
      local_reference ? Connection::Pace::kQuestioned : Connection::Pace::kWaiting));
  sent.Commit();
  bool was_asked = false;
  if (local_reference) {
    connection->AnswerQuestions(*pending, [&](v1::Answer& answer) {
      was_asked = true;
      return local_reference->Answer(pending->reply.question(),
                                     std::exchange(pending->question_data, {}), answer);
    });
  }
  ThrowIfError(connection->Wait(*pending));
  if (local_reference && !was_asked) {
    throw Error(ErrorKind::kUnsupported,
                "the server cannot use a reference on the client; upgrade it");
  }

  const v1::BenchReport& report = pending->reply.bench();
  for (const v1::Timing& timing : report.timings()) {
    if (profiles != nullptr && timing.has_profile()) profiles->taken.push_back(timing.profile());
  }
  const auto decode = [&](const v1::BenchReport& part, int index) {
    BenchResult side = Decode(part, index);
    side.gflops = flops.Rate(side);
    side.gbytes_per_s = bytes.Rate(side);
    return side;
  };
  const BenchResult a = decode(report, 0);
  if (sides.size() == 1) return {CompareResult{.a = a}};
  if (std::cmp_not_equal(report.further_size(), sides.size() - 2)) {
    throw Error(ErrorKind::kUnsupported, "the server compares only two sides; upgrade it");
  }
  std::vector<CompareResult> results;
  for (int i = -1; i < report.further_size(); ++i) {
    const v1::BenchReport& part = i < 0 ? report : report.further(i);
    CompareResult& result = results.emplace_back(DecodeComparison(part));
    result.a = a;
    result.b = decode(part, i < 0 ? 1 : 0);
  }
  return results;
}

BenchResult Session::BenchPacked(const PackedFunc& function, const BenchOptions& options,
                                 PackedArgs args) {
  return client::RunBench(*this, {BenchSide{function}}, options, args).front().a;
}

CompareResult Session::ComparePacked(const PackedFunc& a, const PackedFunc& b,
                                     const BenchOptions& options, PackedArgs args) {
  return CompareAll({BenchSide{a}, BenchSide{b}}, options, args).front();
}

std::vector<CompareResult> Session::CompareAll(const std::vector<BenchSide>& sides,
                                               const BenchOptions& options, PackedArgs args) {
  if (sides.size() < 2) ThrowIfError(BadArgument("a comparison needs two sides or more"));
  return client::RunBench(*this, sides, options, args);
}

}  // namespace farcall
