#include "server/gateway/bench/rounding.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "common/stats/match.h"
#include "common/value/elements.h"
#include "server/gateway/bench/result_content.h"

namespace farcall::server {
namespace {

// The default tolerance of an f32.
constexpr double kLeastRtolOfSum = 1e-4;
// Each addition rounds by up to this much of the sum so far, and all may round the same way.
constexpr double kErrorPerTerm = 0x1p-24;
constexpr double kMostRtolOfSum = 0.25;
// Enough answers for their median to show how large they usually are.
constexpr int64_t kStretchesPerSplit = 8;

// The items of a list, or else the value itself.
std::vector<RetValue> ItemsOf(ArgValue value) {
  if (value.IsObjectRef<List>()) return value.As<std::vector<RetValue>>();
  return {RetValue(value)};
}

// Null if there is no such item.
RetValue ItemOf(ArgValue value, size_t item) {
  const std::vector<RetValue> items = ItemsOf(value);
  return item < items.size() ? items[item] : RetValue();
}

bool HoldsF32(ArgValue value) {
  if (!value.IsObjectRef<Tensor>() || value.As<Tensor>().size() == 0) return false;
  const DLDataType scalar = ScalarType(value.As<Tensor>().dtype());
  return IsFloat(scalar) && scalar.bits == 32;
}

bool AreWithin(std::optional<double> rtol, const AnswerPair& sums,
               std::span<const RetValue> peers) {
  return stats::Match("", sums.got, sums.wanted, {.rtol = rtol}, {.peers = peers}).ok();
}

// A tolerance that admits the two sums, and is at most twice what they need. It is empty if the
// rounding of so many terms could not set them so far apart.
std::optional<double> RtolNeeded(const AnswerPair& sums, std::span<const RetValue> peers,
                                 int64_t terms) {
  const double most = std::min(static_cast<double>(terms) * kErrorPerTerm, kMostRtolOfSum);
  double rtol = kLeastRtolOfSum;
  while (rtol < most) {
    rtol = std::min(2 * rtol, most);
    if (AreWithin(rtol, sums, peers)) return rtol;
  }
  return std::nullopt;
}

// Splits `whole`, which has `terms` terms, and splits again where rounding could still matter.
bool AgreeOnStretches(const Disagreement& disagreement, size_t item, Stretch whole, int64_t terms) {
  const auto stretch = [&](int64_t i) {
    return Stretch{whole.index * kStretchesPerSplit + i, whole.count * kStretchesPerSplit};
  };
  std::vector<RetValue> got;
  std::vector<RetValue> wanted;
  for (int64_t i = 0; i < kStretchesPerSplit; ++i) {
    const absl::StatusOr<AnswerPair> answers = disagreement.call_on(stretch(i));
    if (!answers.ok()) return false;
    got.push_back(ItemOf(answers->got, item));
    wanted.push_back(ItemOf(answers->wanted, item));
  }
  // If blanks turn the answers into NaN or zeros, their agreement shows nothing.
  const auto is_poor = [](const RetValue& sum) { return ResultContent::Of(sum).is_poor(); };
  if (std::ranges::any_of(wanted, is_poor)) return false;
  terms /= kStretchesPerSplit;
  for (int64_t i = 0; i < kStretchesPerSplit; ++i) {
    const AnswerPair sums = {got[i], wanted[i]};
    if (AreWithin(std::nullopt, sums, wanted)) continue;
    if (!RtolNeeded(sums, wanted, terms)) return false;
    if (!AgreeOnStretches(disagreement, item, stretch(i), terms)) return false;
  }
  return true;
}

}  // namespace

Rounding TryRounding(const Disagreement& disagreement, double& explained_rtol) {
  const std::vector<RetValue> got = ItemsOf(disagreement.answers.got);
  const std::vector<RetValue> wanted = ItemsOf(disagreement.answers.wanted);
  if (got.size() != wanted.size()) return Rounding::kTooSmall;
  const double earlier_rtol = explained_rtol;
  Rounding outcome = Rounding::kTooSmall;
  for (size_t item = 0; item < got.size(); ++item) {
    std::vector<RetValue> peers;
    peers.reserve(disagreement.peers.size());
    for (const RetValue& peer : disagreement.peers) peers.push_back(ItemOf(peer, item));
    const AnswerPair sums = {got[item], wanted[item]};
    if (AreWithin(std::nullopt, sums, peers)) continue;
    if (!HoldsF32(sums.got)) return Rounding::kTooSmall;
    const int64_t terms = disagreement.largest_input / sums.got.As<Tensor>().size();
    const std::optional<double> rtol = RtolNeeded(sums, peers, terms);
    if (!rtol) return Rounding::kTooSmall;
    if (*rtol > earlier_rtol) {
      if (!AgreeOnStretches(disagreement, item, Stretch(), terms)) return Rounding::kRuledOut;
      explained_rtol = std::max(explained_rtol, 2 * *rtol);
    }
    outcome = Rounding::kExplainsIt;
  }
  return outcome;
}

}  // namespace farcall::server
