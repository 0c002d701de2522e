#include "server/gateway/bench/checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "common/stats/summary.h"
#include "common/value/elements.h"
#include "server/gateway/bench/made_up_inputs.h"

namespace farcall::server {
namespace {

constexpr size_t kFewestFreshChecks = 3;
// The median size of this many numbers is seldom under half of the true one.
constexpr size_t kNumbersForScale = 16;
// The rounding errors of a shorter sum are far below the tolerance, even if it is near zero.
constexpr int64_t kLongSum = 1024;
constexpr const char* kHowToGiveRanges =
    "pass suitable inputs, or give their range in the signature, like x: f32[n] in (0, 1]";
// A branch predictor that has learnt the inputs can explain the first, but hardly the second.
constexpr double kSuspectSlowdown = 2;
constexpr double kCachedSlowdown = 5;
// A single call can lose this much to a few cache misses.
constexpr double kSingleCallNoiseNs = 3000;
// Beside a timed call, a checked one may have to wake its threads, and to fetch every byte of its
// tensors from another CPU.
constexpr double kColdStartNs = 50e3;
constexpr double kColdByteNs = 0.5;

bool SameBytes(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

int64_t LargestOf(const std::vector<Tensor>& tensors) {
  return stats::LargestTensor(std::vector<RetValue>(tensors.begin(), tensors.end()));
}

// Whether some floating-point part of `value` has too few numbers to show their usual size.
bool HidesItsScale(ArgValue value) {
  if (value.IsObjectRef<List>()) {
    return std::ranges::any_of(value.As<std::vector<RetValue>>(),
                               [](const RetValue& item) { return HidesItsScale(item); });
  }
  const ResultContent content = ResultContent::Of(value);
  return content.has_floats && std::cmp_less(content.nonzero, kNumbersForScale);
}

std::string SourceText(int source) {
  if (source <= 0) return source == 0 ? " on fresh inputs" : "";
  const types::Bounds range = kFallbackRanges[source - 1];
  return Cat(" on fresh inputs from ", range.low, " to ", range.high,
             ", which were tried because the usual ones gave too little to compare");
}

absl::Status ChangedInput(const BoundFunction& function, const Operand& input) {
  return Failure(ErrorKind::kWrongResult, function.name(), " changed its input ", input.name,
                 "; if it should, mark that inout in the signature");
}

// A function may be right whenever it is checked, and still skip its work when it is timed. Noise
// only ever slows a call, so the quickest of those under suspicion speaks for them.
absl::Status CheckEffort(const BoundFunction& function, double median_ns, Findings& findings) {
  const double cold_ns = kColdStartNs + kColdByteNs * static_cast<double>(function.tensor_bytes());
  if (findings.quickest_known_ns >= kCachedSlowdown * (median_ns + cold_ns)) {
    findings.may_skip_work = true;
    findings.warnings.insert(absl::StrFormat(
        "%s takes at least %.1f times as long when it is checked as when it is timed: it may skip "
        "its work when its outputs already hold the answer",
        function.name(), findings.quickest_known_ns / (median_ns + cold_ns)));
  }
  if (findings.fresh_ns.empty()) return absl::OkStatus();
  const double known_ns = std::max(median_ns, stats::Median(findings.known_ns));
  const double slowdown = std::ranges::min(findings.fresh_ns) / (known_ns + kSingleCallNoiseNs);
  if (slowdown < kSuspectSlowdown) return absl::OkStatus();
  std::string fault = absl::StrFormat(
      "%s takes at least %.1f times as long on fresh inputs as on the timed ones: it caches its "
      "answer, or those inputs are unusually easy",
      function.name(), slowdown);
  if (slowdown >= kCachedSlowdown) return Failure(ErrorKind::kWrongResult, fault);
  findings.warnings.insert(std::move(fault));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> Checker::NewTensor(const wire::Layout& layout) {
  if (private_arena_ == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(private_arena_, Arena::Create(budget_));
  }
  FARCALL_ASSIGN_OR_RETURN(const auto block, private_arena_->Allocate(layout.byte_size));
  return Tensor::Wrap(layout.View(block->data()), block);
}

absl::StatusOr<RetValue> Checker::Keep(ArgValue value) {
  return MapObjects(value, [this](ArgValue object) -> absl::StatusOr<RetValue> {
    if (!object.IsObjectRef<Tensor>()) {
      return BadArgument(WorkerObject::NameOf(object), " cannot be compared with another result");
    }
    FARCALL_ASSIGN_OR_RETURN(Tensor copy, NewTensor(object.As<Tensor>()));
    CopyElements(object.As<Tensor>(), copy);
    return RetValue(std::move(copy));
  });
}

absl::Status Checker::Expect(const std::vector<RetValue>& expected) {
  for (const RetValue& value : expected) {
    FARCALL_ASSIGN_OR_RETURN(expected_.emplace_back(), Keep(value));
    if (value.IsObjectRef<Tensor>() && value.value().v_object->ref_count == 1 &&
        WorkerObject::Of(value)->generation == 0) {
      std::ranges::fill(BytesOf(value.As<Tensor>()), 0);
    }
  }
  return absl::OkStatus();
}

absl::Status Checker::TearDownReference() {
  return reference_ ? WithContext(reference_->TearDown(), "the reference") : absl::OkStatus();
}

Checker::Inputs Checker::KnownInputs(const BoundFunction& function) {
  Inputs known;
  for (const BoundFunction::Input& input : function.inputs())
    known.tensors.push_back(input.original);
  return known;
}

std::optional<types::Bounds> Checker::DeclaredBounds(const BoundFunction& function,
                                                     size_t input) const {
  const std::optional<types::Bounds>& own = function.inputs()[input].bounds;
  return own || reference_ == nullptr ? own : reference_->inputs()[input].bounds;
}

absl::StatusOr<Checker::Inputs> Checker::FreshInputs(const BoundFunction& function, int source) {
  Inputs fresh = {.source = source};
  for (const BoundFunction::Input& input : function.inputs()) {
    const size_t index = fresh.tensors.size();
    std::optional<types::Bounds> bounds = DeclaredBounds(function, index);
    if (!bounds && source > 0 && IsFloat(ScalarType(input.original.dtype()))) {
      bounds = kFallbackRanges[source - 1];
    }
    FARCALL_ASSIGN_OR_RETURN(fresh.tensors.emplace_back(), NewTensor(input.original));
    FillFresh(fresh.tensors.back(), input.original, bounds, random_);
    if (!SameBytes(fresh.tensors.back(), input.original)) varied_inputs_.insert(index);
  }
  return fresh;
}

absl::StatusOr<RetValue> Checker::Filter(const BoundFunction& function, ArgValue result) const {
  const absl::StatusOr<RetValue> trimmed = filter_.Trim(result);
  FARCALL_RETURN_IF_ERROR(WithContext(trimmed.status(), function.name()));
  return filter_.Skip(judges() ? function.WithDeclaredPrecision(*trimmed) : *trimmed);
}

absl::StatusOr<Checker::Outcome> Checker::Call(BoundFunction& function, const Inputs& inputs) {
  Outcome outcome = {.inputs = inputs.tensors};
  FARCALL_ASSIGN_OR_RETURN(outcome.result, function.Inspect(inputs.tensors, outcome.call_ns));
  outcome.own_scalar = function.OwnScalar(outcome.result);
  FARCALL_ASSIGN_OR_RETURN(outcome.result, Filter(function, outcome.result));
  if (!judges()) return outcome;
  FARCALL_ASSIGN_OR_RETURN(outcome.result, Keep(outcome.result));
  for (size_t i = 0; i < inputs.tensors.size() && has_reference(); ++i) {
    const Tensor& now = function.inputs()[i].copy.tensor;
    if (SameBytes(now, inputs.tensors[i])) continue;
    FARCALL_ASSIGN_OR_RETURN(const RetValue kept, Keep(now));
    outcome.inputs[i] = kept.As<Tensor>();
  }
  return outcome;
}

absl::StatusOr<Checker::Outcome> Checker::CallOnDevice(const Inputs& inputs) {
  absl::StatusOr<Outcome> truth = Call(*reference_, inputs);
  const absl::Status status =
      truth.ok() ? reference_->CheckOutputsWritten(inputs.tensors) : truth.status();
  reference_->Suspend();
  FARCALL_RETURN_IF_ERROR(status);
  return truth;
}

// The client's reference has no signature of its own, but follows that of `function`.
absl::StatusOr<Checker::Outcome> Checker::CallOnClient(const BoundFunction& function,
                                                       const Inputs& inputs) {
  const auto allocate = [this](const wire::Layout& layout) { return NewTensor(layout); };
  FARCALL_ASSIGN_OR_RETURN(ClientReference::Answer answer,
                           client_reference_->Call(inputs.tensors, allocate));
  FARCALL_ASSIGN_OR_RETURN(RetValue result, Filter(function, answer.result));
  return Outcome{.result = std::move(result), .inputs = std::move(answer.inputs)};
}

absl::StatusOr<Checker::Outcome> Checker::CallReference(const BoundFunction& function,
                                                        const Inputs& inputs) {
  absl::StatusOr<Outcome> truth =
      reference_ ? CallOnDevice(inputs) : CallOnClient(function, inputs);
  FARCALL_RETURN_IF_ERROR(WithContext(truth.status(), "the reference"));

  const BoundFunction& declared = reference_ ? *reference_ : function;
  std::vector<RetValue> written = {truth->result};
  int64_t returned_inputs = 0;
  bool changed_an_input = false;
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const bool is_returned = declared.inputs()[i].copy.role == Operand::Role::kInOut;
    const bool is_changed = truth->inputs[i].get() != inputs.tensors[i].get();
    if (is_changed && !is_returned) written.emplace_back(truth->inputs[i]);
    returned_inputs += is_returned;
    changed_an_input |= is_changed;
    if (is_changed) overwritten_inputs_.insert(i);
  }
  const RetValue answer(List::Of(std::move(written)));
  truth->content = ResultContent::Of(answer);
  truth->is_idle = !changed_an_input && truth->content.parts <= returned_inputs;
  if (truth->can_be_compared() && !answer_varies_) {
    if (!first_answer_) first_answer_ = answer;
    answer_varies_ = !stats::Match("", answer, *first_answer_, {.rtol = 0, .atol = 0}).ok();
  }
  return truth;
}

absl::Status Checker::CheckInputs(const BoundFunction& function, const Inputs& inputs,
                                  Findings& findings) const {
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Operand& input = function.inputs()[i].copy;
    if (input.role != Operand::Role::kInOut && SameBytes(input.tensor, inputs.tensors[i])) continue;
    if (inputs.source == Inputs::kKnown) findings.changed_inputs.insert(i);
    if (input.role != Operand::Role::kIn) continue;
    if (judges()) return ChangedInput(function, input);
    findings.warnings.emplace(ChangedInput(function, input).message());
  }
  return absl::OkStatus();
}

// Without a reference, the function itself has to show how large its answers usually are. These
// calls only follow a mismatch, so if one fails, the mismatch stands.
std::vector<RetValue> Checker::Peers(BoundFunction& function, const Inputs& inputs, size_t part) {
  std::vector<RetValue>& peers = peers_[{inputs.source, part}];
  const auto add_one = [&]() -> absl::Status {
    Inputs resampled = {.source = inputs.source};
    for (const Tensor& tensor : inputs.tensors) {
      FARCALL_ASSIGN_OR_RETURN(resampled.tensors.emplace_back(), NewTensor(tensor));
      FillResampled(resampled.tensors.back(), tensor, random_);
    }
    FARCALL_ASSIGN_OR_RETURN(const Outcome peer, has_reference()
                                                     ? CallReference(function, resampled)
                                                     : Call(function, resampled));
    peers.push_back(peer.part(part));
    return has_reference() ? absl::OkStatus() : function.Reset();
  };
  while (peers.size() < kNumbersForScale) {
    if (!add_one().ok()) return {};
  }
  return peers;
}

absl::Status Checker::CheckExpected(BoundFunction& function, const Inputs& inputs,
                                    const Outcome& actual) {
  stats::Provenance provenance = {.largest_input = LargestOf(inputs.tensors)};
  absl::Status status = stats::MatchResults(actual.result, expected_, tolerance_, provenance);
  if (KindOf(status) != ErrorKind::kWrongResult || provenance.largest_input < kLongSum ||
      tolerance_.atol || !HidesItsScale(actual.result)) {
    return status;
  }
  const std::vector<RetValue> peers = Peers(function, inputs, inputs.tensors.size());
  provenance.peers = peers;
  return stats::MatchResults(actual.result, expected_, tolerance_, provenance);
}

// `part` is the index of an input, or else their count, for the result.
absl::Status Checker::MatchPart(BoundFunction& function, const Inputs& inputs, size_t part,
                                const AnswerPair& answers, Findings& findings) {
  const std::string name =
      part < inputs.tensors.size() ? function.inputs()[part].copy.name : "the result";
  const auto& [got, wanted] = answers;
  absl::Status status = stats::Match(name, got, wanted, tolerance_);
  if (status.ok()) return status;
  std::vector<RetValue> peers;
  if (!tolerance_.atol && HidesItsScale(wanted)) {
    peers = Peers(function, inputs, part);
    status = stats::Match(name, got, wanted, tolerance_, {.peers = peers});
  }
  if (status.ok() || tolerance_.rtol) return status;

  const auto call_on = [&](Stretch stretch) {
    return CallOnStretch(function, inputs, part, stretch);
  };
  const Rounding rounding =
      TryRounding({answers, peers, LargestOf(inputs.tensors), call_on}, findings.explained_rtol);
  if (rounding == Rounding::kTooSmall) return status;
  if (rounding == Rounding::kExplainsIt) return function.Reset();
  return Failure(ErrorKind::kWrongResult, status.message(),
                 "; shorter sums did not show that to be rounding, so if it is, give an rtol");
}

// The terms of a long sum come from the largest inputs, so only those are cut.
absl::StatusOr<AnswerPair> Checker::CallOnStretch(BoundFunction& function, const Inputs& inputs,
                                                  size_t part, Stretch stretch) {
  Inputs cut = inputs;
  const int64_t largest = LargestOf(inputs.tensors);
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Tensor& whole = inputs.tensors[i];
    if (whole.size() != largest || !IsFloat(ScalarType(whole.dtype()))) continue;
    FARCALL_ASSIGN_OR_RETURN(cut.tensors[i], NewTensor(whole));
    FillStretch(cut.tensors[i], whole, stretch, DeclaredBounds(function, i));
  }
  FARCALL_ASSIGN_OR_RETURN(const Outcome actual, Call(function, cut));
  FARCALL_ASSIGN_OR_RETURN(const Outcome truth, CallReference(function, cut));
  return AnswerPair{actual.part(part), truth.part(part)};
}

// Where no signature says what a tensor is for, the reference shows it.
absl::Status Checker::Agree(BoundFunction& function, const Inputs& inputs, const Outcome& actual,
                            const Outcome& truth, Findings& findings) {
  const size_t count = inputs.tensors.size();
  for (size_t i = 0; i <= count; ++i) {
    const Operand* input = i < count ? &function.inputs()[i].copy : nullptr;
    if (input != nullptr && input->role != Operand::Role::kUnknown) continue;
    const RetValue got = actual.part(i);
    const RetValue wanted = truth.part(i);
    const absl::Status status = MatchPart(function, inputs, i, {got, wanted}, findings);
    if (status.ok()) continue;
    if (truth.is_idle) {
      return Failure(ErrorKind::kWrongResult, "the reference: ", reference_name(),
                     " changed no tensor and gave no result, unlike ", function.name(), " (",
                     status.message(), ")");
    }
    if (const int64_t gaps = ResultContent::Of(wanted).unwritten - ResultContent::Of(got).unwritten;
        gaps > 0) {
      return Failure(ErrorKind::kWrongResult, "the reference: ", reference_name(),
                     " did not write ", gaps, " of the elements that ", function.name(),
                     " wrote; check its loops' bounds");
    }
    if (input != nullptr && truth.inputs[i].get() == inputs.tensors[i].get()) {
      return Failure(ErrorKind::kWrongResult, function.name(), " changed its input ", input->name,
                     ", which the reference leaves alone");
    }
    return WithContext(
        status, Cat(function.name(), " disagrees with the reference", SourceText(inputs.source)));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Checker::CheckKnown(BoundFunction& function, Findings& findings) {
  const Inputs inputs = KnownInputs(function);
  FARCALL_ASSIGN_OR_RETURN(const Outcome actual, Call(function, inputs));
  FARCALL_RETURN_IF_ERROR(CheckInputs(function, inputs, findings));
  FARCALL_RETURN_IF_ERROR(function.CheckOutputsWritten(inputs.tensors));
  findings.returned = actual.own_scalar;
  const bool is_first = findings.quickest_known_ns == HUGE_VAL;
  if (is_first && expected_.empty() && ResultContent::Of(actual.result).has_only_non_finite) {
    findings.warnings.insert(Cat(function.name(),
                                 " is timed on inputs for which it gives only NaN or "
                                 "infinity, which may take another time; ",
                                 kHowToGiveRanges));
  }
  if (!expected_.empty()) {
    FARCALL_RETURN_IF_ERROR(WithContext(CheckExpected(function, inputs, actual), function.name()));
  }
  bool compared = !expected_.empty();
  if (has_reference()) {
    if (!known_truth_) {
      FARCALL_ASSIGN_OR_RETURN(known_truth_, CallReference(function, inputs));
    }
    const Outcome truth = known_truth_.value_or(Outcome());
    FARCALL_RETURN_IF_ERROR(Agree(function, inputs, actual, truth, findings));
    compared |= truth.can_be_compared();
  }
  findings.checks += compared;
  findings.quickest_known_ns = std::min(findings.quickest_known_ns, actual.call_ns);
  return actual.call_ns;
}

// Finishes a check on fresh inputs, and gives the reference's outcome. The reference runs last, so
// the answer exists nowhere while the function works.
absl::StatusOr<Checker::Outcome> Checker::CompareWithReference(BoundFunction& function,
                                                               const Inputs& inputs,
                                                               const Outcome& actual,
                                                               Findings& findings) {
  FARCALL_RETURN_IF_ERROR(CheckInputs(function, inputs, findings));
  FARCALL_RETURN_IF_ERROR(function.Reset());
  FARCALL_ASSIGN_OR_RETURN(Outcome truth, CallReference(function, inputs));
  FARCALL_RETURN_IF_ERROR(Agree(function, inputs, actual, truth, findings));
  findings.checks += truth.can_be_compared();
  findings.fresh_checks += truth.can_be_compared();
  return truth;
}

absl::Status Checker::CheckFresh(BoundFunction& function, Findings& findings) {
  for (int source = 0; source <= kModestRanges; ++source) {
    FARCALL_ASSIGN_OR_RETURN(const Inputs inputs, FreshInputs(function, source));
    if (source == 0) {
      if (std::ranges::equal(inputs.tensors, KnownInputs(function).tensors, SameBytes)) {
        findings.warnings.emplace("no input could be varied, so a stored answer would have passed");
      }
      // Both calls of the pair then follow a checked call on known inputs: a thread pool is as
      // sleepy for one as for the other, and a cache of answers holds the known one.
      FARCALL_RETURN_IF_ERROR(CheckKnown(function, findings).status());
      FARCALL_ASSIGN_OR_RETURN(findings.known_ns.emplace_back(), CheckKnown(function, findings));
    }
    FARCALL_ASSIGN_OR_RETURN(const Outcome actual, Call(function, inputs));
    if (source == 0) findings.fresh_ns.push_back(actual.call_ns);
    FARCALL_ASSIGN_OR_RETURN(const Outcome truth,
                             CompareWithReference(function, inputs, actual, findings));
    if (!truth.is_idle && !truth.content.is_poor()) break;
  }
  return absl::OkStatus();
}

// While the reference has given only one answer, a function that ignores its inputs would pass. So
// this checks on one range of inputs after another, until the answer changes.
absl::Status Checker::SeekOtherAnswers(BoundFunction& function, Findings& findings) {
  if (varied_inputs_.empty() || (answer_varies_ && !last_source_sought_)) return absl::OkStatus();
  const int last = last_source_sought_.value_or(static_cast<int>(std::size(kFallbackRanges)));
  const bool is_first_search = !last_source_sought_;
  for (int source = 0; source <= last && !(is_first_search && answer_varies_); ++source) {
    last_source_sought_ = source;
    for (size_t i = 0; i < kFewestFreshChecks; ++i) {
      FARCALL_ASSIGN_OR_RETURN(const Inputs inputs, FreshInputs(function, source));
      const absl::StatusOr<Outcome> actual = Call(function, inputs);
      FARCALL_RETURN_IF_ERROR(
          WithContext(actual.status(), Cat(function.name(), SourceText(source))));
      FARCALL_RETURN_IF_ERROR(CompareWithReference(function, inputs, *actual, findings).status());
    }
  }
  return absl::OkStatus();
}

// A constant answer is to be expected of a function that only fills the tensors that it is given.
absl::Status Checker::JudgeConstantAnswer(Findings& findings) const {
  const std::string fault = Cat("the reference: ", reference_name(),
                                " gave the same answer on every input that was tried, so a "
                                "function that ignores its inputs would pass");
  if (expected_.empty() && !std::ranges::includes(overwritten_inputs_, varied_inputs_)) {
    return BadArgument(fault, "; ", kHowToGiveRanges, ", or give the answer as an expected result");
  }
  findings.warnings.insert(fault);
  return absl::OkStatus();
}

absl::Status Checker::RefuseEmptyChecks() const {
  const bool is_idle = known_truth_ && known_truth_->is_idle;
  return BadArgument(
      "the reference: ", reference_name(),
      is_idle ? " changed no tensor and gave no result"
              : " gave a result with only NaN or infinity",
      " on every input that was tried, so there is nothing to compare; ",
      is_idle ? "check that it is the right function, and that not every result is skipped"
              : kHowToGiveRanges);
}

absl::Status Checker::CheckTimedInputs(BoundFunction& function, Findings& findings) const {
  FARCALL_RETURN_IF_ERROR(function.Pull());
  Inputs inputs = KnownInputs(function);
  const bool is_shuffled = !function.shuffled().empty();
  for (size_t i = 0; i < inputs.tensors.size() && is_shuffled; ++i) {
    const BoundFunction::Input& input = function.inputs()[i];
    if (input.may_be_shuffled && HaveSameElements(input.original, input.copy.tensor)) {
      inputs.tensors[i] = input.copy.tensor;
    }
  }
  return CheckInputs(function, inputs, findings);
}

absl::Status Checker::CheckLast(BoundFunction& function, double median_ns, Findings& findings) {
  FARCALL_RETURN_IF_ERROR(CheckTimedInputs(function, findings));
  if (!judges()) return absl::OkStatus();
  do {
    FARCALL_RETURN_IF_ERROR(has_reference() ? CheckFresh(function, findings)
                                            : CheckKnown(function, findings).status());
  } while (has_reference() && findings.fresh_ns.size() < kFewestFreshChecks);
  FARCALL_RETURN_IF_ERROR(SeekOtherAnswers(function, findings));
  if (findings.checks == 0) return RefuseEmptyChecks();
  if (has_reference() && findings.fresh_checks == 0) {
    findings.warnings.emplace(
        "no fresh input gave numbers to compare, so a stored answer would have passed");
  } else if (!varied_inputs_.empty() && !answer_varies_) {
    FARCALL_RETURN_IF_ERROR(JudgeConstantAnswer(findings));
  }
  return CheckEffort(function, median_ns, findings);
}

}  // namespace farcall::server
