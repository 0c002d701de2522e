#include "server/gateway/bench/checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "common/stats/summary.h"
#include "common/value/elements.h"

namespace farcall::server {
namespace {

constexpr size_t kFewestFreshChecks = 3;
constexpr size_t kPeers = 4;
// A branch predictor that has learnt the inputs can explain the first, but hardly the second.
constexpr double kSuspectSlowdown = 2;
constexpr double kCachedSlowdown = 5;
// A single call can lose this much to a few cache misses.
constexpr double kSingleCallNoiseNs = 3000;
// Beside a timed call, a checked one may have to wake its threads, and to fetch every byte of its
// tensors from another CPU.
constexpr double kColdStartNs = 50e3;
constexpr double kColdByteNs = 0.5;
// Above this, not every integer is a double.
constexpr double kLargestExact = 0x1p53;

bool SameBytes(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

std::vector<Tensor> Originals(const Contender& contender) {
  std::vector<Tensor> originals;
  for (const Contender::Input& input : contender.inputs()) originals.push_back(input.original);
  return originals;
}

// Within the range of `like`, so that indices stay valid and what was positive still is.
void FillFresh(const Tensor& fresh, const Tensor& like, std::mt19937_64& random) {
  const DLDataType scalar = ScalarType(like.dtype());
  const auto count = static_cast<int64_t>(like.byte_size() / (scalar.bits / 8));
  const void* from = like.data();
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (int64_t i = 0; i < count; ++i) {
    const double number = ReadScalar(scalar, from, i);
    if (!std::isfinite(number)) continue;
    low = std::min(low, number);
    high = std::max(high, number);
  }
  const bool is_float = IsFloat(scalar);
  if (is_float && low >= high) return FillRandom(fresh, random());
  if (!is_float && low >= high) return CopyElements(like, fresh);
  void* to = fresh.data();
  if (!is_float && std::max(-low, high) >= kLargestExact) {
    CopyElements(like, fresh);
    return std::shuffle(static_cast<uint64_t*>(to), static_cast<uint64_t*>(to) + count, random);
  }
  for (int64_t i = 0; i < count; ++i) {
    const double place = static_cast<double>(random() >> 11) / kLargestExact;
    WriteScalar(scalar, to, i,
                is_float ? std::lerp(low, high, place)
                         : std::min(high, std::floor(std::lerp(low, high + 1, place))));
  }
}

absl::Status ChangedInput(const Contender& contender, const Operand& input) {
  return Failure(ErrorKind::kWrongResult, contender.name(), " changed its input ", input.name,
                 "; if it should, mark that inout in the signature");
}

// A function may be right whenever it is checked, and still skip its work when it is timed. Noise
// only ever slows a call, so the quickest of those under suspicion speaks for them.
absl::Status CheckEffort(const Contender& contender, double median_ns, Findings& findings) {
  const double cold_ns = kColdStartNs + kColdByteNs * static_cast<double>(contender.tensor_bytes());
  if (findings.quickest_known_ns >= kCachedSlowdown * (median_ns + cold_ns)) {
    findings.warnings.insert(absl::StrFormat(
        "%s takes at least %.1f times as long when it is checked as when it is timed: it may skip "
        "its work when its outputs already hold the answer",
        contender.name(), findings.quickest_known_ns / (median_ns + cold_ns)));
  }
  if (findings.fresh_ns.empty()) return absl::OkStatus();
  const double known_ns = std::max(median_ns, stats::Median(findings.known_ns));
  const double slowdown = std::ranges::min(findings.fresh_ns) / (known_ns + kSingleCallNoiseNs);
  if (slowdown < kSuspectSlowdown) return absl::OkStatus();
  std::string fault = absl::StrFormat(
      "%s takes at least %.1f times as long on fresh inputs as on the timed ones: it caches its "
      "answer, or those inputs are unusually easy",
      contender.name(), slowdown);
  if (slowdown >= kCachedSlowdown) return Failure(ErrorKind::kWrongResult, fault);
  findings.warnings.insert(std::move(fault));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> Checker::NewTensor(const Tensor& like) {
  if (vault_ == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(vault_, Arena::Create(budget_));
  }
  FARCALL_ASSIGN_OR_RETURN(const auto block, vault_->Allocate(like.byte_size()));
  return Tensor::Wrap(wire::Layout::Of(like).View(block->data()), block);
}

absl::StatusOr<RetValue> Checker::Keep(ArgValue value) {
  return MapObjects(value, [this](ArgValue object) -> absl::StatusOr<RetValue> {
    if (!object.IsObjectRef<Tensor>()) {
      return BadArgument(Resident::NameOf(object), " cannot be compared with another result");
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
        Resident::Of(value)->generation == 0) {
      std::ranges::fill(BytesOf(value.As<Tensor>()), 0);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Checker::FreshInputs(const Contender& contender) {
  std::vector<Tensor> fresh;
  for (const Contender::Input& input : contender.inputs()) {
    FARCALL_ASSIGN_OR_RETURN(fresh.emplace_back(), NewTensor(input.original));
    FillFresh(fresh.back(), input.original, random_);
  }
  return fresh;
}

absl::StatusOr<Checker::Outcome> Checker::Call(Contender& contender,
                                               const std::vector<Tensor>& contents) {
  Outcome outcome = {.inputs = contents};
  FARCALL_ASSIGN_OR_RETURN(const RetValue result, contender.Inspect(contents, outcome.call_ns));
  if (!judges()) return outcome;
  FARCALL_ASSIGN_OR_RETURN(outcome.result, Keep(result));
  for (size_t i = 0; i < contents.size() && has_reference(); ++i) {
    const Tensor& now = contender.inputs()[i].copy.tensor;
    if (SameBytes(now, contents[i])) continue;
    FARCALL_ASSIGN_OR_RETURN(const RetValue kept, Keep(now));
    outcome.inputs[i] = kept.As<Tensor>();
  }
  return outcome;
}

absl::StatusOr<Checker::Outcome> Checker::CallReference(const std::vector<Tensor>& contents) {
  absl::StatusOr<Outcome> truth = Call(*reference_, contents);
  reference_->Suspend();
  if (!truth.ok()) return WithContext(truth.status(), "the reference");
  return truth;
}

absl::Status Checker::CheckInputs(const Contender& contender, const std::vector<Tensor>& contents,
                                  Findings& findings) const {
  for (size_t i = 0; i < contents.size(); ++i) {
    const Operand& input = contender.inputs()[i].copy;
    const bool drifts = input.role == Operand::Role::kInOut && !contender.restores();
    if (!drifts && input.role != Operand::Role::kIn) continue;
    if (SameBytes(input.tensor, contents[i])) continue;
    if (drifts) {
      findings.warnings.insert(Cat(contender.name(), " is timed on what its earlier calls left in ",
                                   input.name, "; --restore gives each call the first contents"));
      continue;
    }
    if (judges()) return ChangedInput(contender, input);
    findings.warnings.emplace(ChangedInput(contender, input).message());
  }
  return absl::OkStatus();
}

// Where no signature says what a tensor is for, the reference shows it.
absl::Status Checker::Agree(const Contender& contender, const std::vector<Tensor>& contents,
                            const Outcome& actual, const Outcome& truth) {
  const auto whole = [](const Outcome& outcome) {
    std::vector<RetValue> parts(outcome.inputs.begin(), outcome.inputs.end());
    parts.push_back(outcome.result);
    return parts;
  };
  const std::vector<RetValue> got = whole(actual);
  const std::vector<RetValue> wanted = whole(truth);
  for (size_t i = 0; i < got.size(); ++i) {
    const Operand* input = i < contents.size() ? &contender.inputs()[i].copy : nullptr;
    if (input != nullptr && input->role != Operand::Role::kUnknown) continue;
    const std::string name = input == nullptr ? "the result" : input->name;
    if (stats::Match(name, got[i], wanted[i], tolerance_).ok()) continue;
    if (input != nullptr && truth.inputs[i].get() == contents[i].get()) {
      return Failure(ErrorKind::kWrongResult, contender.name(), " changed its input ", name,
                     ", which the reference leaves alone");
    }
    // Only a near miss needs to know the data's usual scale, so that is learnt only now.
    while (peers_.size() < kPeers && !tolerance_.atol) {
      FARCALL_ASSIGN_OR_RETURN(const std::vector<Tensor> fresh, FreshInputs(contender));
      FARCALL_ASSIGN_OR_RETURN(const Outcome peer, CallReference(fresh));
      peers_.emplace_back(List::Of(whole(peer)));
    }
    std::vector<RetValue> peers;
    peers.reserve(peers_.size());
    for (const RetValue& peer : peers_) peers.push_back(peer.As<List>()[i]);
    const bool fresh =
        !contents.empty() && contents[0].get() != contender.inputs()[0].original.get();
    FARCALL_RETURN_IF_ERROR(WithContext(
        stats::Match(name, got[i], wanted[i], tolerance_, {.peers = peers}),
        Cat(contender.name(), " disagrees with the reference", fresh ? " on fresh inputs" : "")));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Checker::CheckKnown(Contender& contender, Findings& findings) {
  const std::vector<Tensor> contents = Originals(contender);
  FARCALL_ASSIGN_OR_RETURN(const Outcome actual, Call(contender, contents));
  FARCALL_RETURN_IF_ERROR(CheckInputs(contender, contents, findings));
  if (const std::optional<std::string> output = contender.UnwrittenOutput()) {
    std::string fault = Cat(contender.name(), " did not write its output ", *output,
                            ", or added to what was there; clear it first, or mark it inout");
    if (judges()) return Failure(ErrorKind::kWrongResult, fault);
    findings.warnings.insert(std::move(fault));
  }
  if (!expected_.empty()) {
    FARCALL_RETURN_IF_ERROR(
        WithContext(stats::MatchResults(actual.result, expected_, tolerance_), contender.name()));
  }
  if (has_reference()) {
    if (!known_truth_) {
      FARCALL_ASSIGN_OR_RETURN(known_truth_, CallReference(contents));
    }
    FARCALL_RETURN_IF_ERROR(Agree(contender, contents, actual, known_truth_.value_or(Outcome())));
  }
  findings.checks += judges();
  findings.quickest_known_ns = std::min(findings.quickest_known_ns, actual.call_ns);
  return actual.call_ns;
}

// The reference runs last, so the answer exists nowhere while the function works.
absl::Status Checker::CheckFresh(Contender& contender, Findings& findings) {
  FARCALL_ASSIGN_OR_RETURN(const std::vector<Tensor> contents, FreshInputs(contender));
  if (std::ranges::equal(contents, Originals(contender), SameBytes)) {
    findings.warnings.emplace("no input could be varied, so a stored answer would have passed");
  }
  // Both calls of the pair then follow a checked call on known inputs: a thread pool is as sleepy
  // for one as for the other, and a cache of answers holds the known one.
  FARCALL_RETURN_IF_ERROR(CheckKnown(contender, findings).status());
  FARCALL_ASSIGN_OR_RETURN(findings.known_ns.emplace_back(), CheckKnown(contender, findings));
  FARCALL_ASSIGN_OR_RETURN(const Outcome actual, Call(contender, contents));
  FARCALL_RETURN_IF_ERROR(CheckInputs(contender, contents, findings));
  FARCALL_RETURN_IF_ERROR(contender.Reset());
  FARCALL_ASSIGN_OR_RETURN(const Outcome truth, CallReference(contents));
  ++findings.checks;
  findings.fresh_ns.push_back(actual.call_ns);
  return Agree(contender, contents, actual, truth);
}

absl::Status Checker::CheckLast(Contender& contender, double median_ns, Findings& findings) {
  FARCALL_RETURN_IF_ERROR(contender.Pull());
  FARCALL_RETURN_IF_ERROR(CheckInputs(contender, Originals(contender), findings));
  if (!judges()) return absl::OkStatus();
  do {
    FARCALL_RETURN_IF_ERROR(has_reference() ? CheckFresh(contender, findings)
                                            : CheckKnown(contender, findings).status());
  } while (has_reference() && findings.fresh_ns.size() < kFewestFreshChecks);
  return CheckEffort(contender, median_ns, findings);
}

}  // namespace farcall::server
