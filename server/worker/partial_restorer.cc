#include "server/worker/partial_restorer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace farcall::server {
namespace {

constexpr size_t kPartBytes = 256;
// Long spans are compared faster, so parts are only looked for in a span that differs.
constexpr size_t kComparedBytes = 64 * kPartBytes;
// A smaller tensor is copied without emptying the first-level cache.
constexpr size_t kLeastBytesForParts = 16 << 10;
// The parts may make up one in this many of the tensor's bytes.
constexpr size_t kLeastSaving = 8;
constexpr int kCallsToLearnFrom = 3;

}  // namespace

PartialRestorer::PartialRestorer(std::span<char> tensor, std::span<const char> first_contents)
    : tensor_(tensor),
      first_contents_(first_contents),
      copies_all_(tensor.size() < kLeastBytesForParts) {}

void PartialRestorer::Restore() {
  const bool is_invalid = std::exchange(is_invalid_, false);
  if (!copies_all_ && has_unseen_call_ && searches_ < kCallsToLearnFrom) FindParts();
  if (copies_all_ || is_invalid) {
    std::memcpy(tensor_.data(), first_contents_.data(), tensor_.size());
  } else {
    has_guessed_ |= has_unseen_call_;
    for (const size_t at : parts_) {
      std::memcpy(&tensor_[at], &first_contents_[at], std::min(kPartBytes, tensor_.size() - at));
    }
  }
  has_unseen_call_ = true;
}

bool PartialRestorer::ConfirmBatch() {
  const bool has_guessed = std::exchange(has_guessed_, false);
  return copies_all_ || !FindParts() || !has_guessed;
}

bool PartialRestorer::FindParts() {
  const size_t size = tensor_.size();
  const auto differs = [&](size_t at, size_t bytes) {
    return std::memcmp(&tensor_[at], &first_contents_[at], std::min(bytes, size - at)) != 0;
  };
  const size_t most = size / kPartBytes / kLeastSaving;
  std::vector<size_t> found;
  for (size_t span = 0; span < size && found.size() <= most; span += kComparedBytes) {
    if (!differs(span, kComparedBytes)) continue;
    for (size_t at = span; at < std::min(size, span + kComparedBytes); at += kPartBytes) {
      if (differs(at, kPartBytes)) found.push_back(at);
    }
  }
  const bool has_new = !std::ranges::includes(parts_, found);
  // Only the first search may find new parts. After it, they show that the calls differ.
  if (found.size() > most || (has_new && searches_ > 0)) copies_all_ = true;
  if (searches_ == 0) parts_ = std::move(found);
  searches_ = std::min(searches_ + 1, kCallsToLearnFrom);
  has_unseen_call_ = false;
  return has_new;
}

}  // namespace farcall::server
