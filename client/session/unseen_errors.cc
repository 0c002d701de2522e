#include "client/session/unseen_errors.h"

#include <algorithm>

#include "common/posix/file.h"

namespace farcall::client {
namespace {

// A loop may submit millions of calls that fail, each in its own words.
constexpr size_t kMostUnseenErrors = 16;

std::string DescribeUnseen(const absl::Status& error, const Origin& origin, uint64_t others) {
  if (origin.id == 0) return Cat(error.message());
  return Cat(error.message(), " (in an earlier operation that nobody waited for",
             others == 0 ? "" : Cat("; ", others, " more failed after it"), ")");
}

void PrintUnseen(const absl::Status& error, const Origin& origin, uint64_t others) {
  WriteAll(STDERR_FILENO, Cat("farcall: ", DescribeUnseen(error, origin, others), "\n"))
      .IgnoreError();
}

}  // namespace

void UnseenErrors::Add(const absl::Status& error, const Origin& origin) {
  if (getpid() != process_) return;  // After a fork, the error is the parent's.
  const PlainLock lock(&mutex_);
  for (const auto& [seen, last_id] : seen_) {
    if (seen == error && origin.id <= last_id) return;
  }
  Entry* latest = nullptr;
  for (Entry& entry : entries_) {
    if (entry.origin.thread != origin.thread || entry.origin.has_effects != origin.has_effects) {
      continue;
    }
    if (entry.error == error && entry.origin.tensor == origin.tensor) return;
    latest = &entry;
  }
  if (latest != nullptr && entries_.size() >= kMostUnseenErrors) {
    ++latest->others;
    return;
  }
  entries_.push_back({error, origin});
  empty_ = closed_;
  if (closed_) PrintUnseen(error, origin, 0);
}

absl::Status UnseenErrors::Take(const Origin& waited, Scope scope) {
  if (empty_ || scope == Scope::kNone) return absl::OkStatus();
  const auto is_due = [&](const Entry& entry) {
    const Origin& origin = entry.origin;
    const bool is_related = origin.thread == std::this_thread::get_id() ||
                            origin.thread == std::thread::id() ||
                            (origin.tensor != 0 && origin.tensor == waited.tensor);
    return origin.id <= waited.id && (scope == Scope::kAll || (origin.has_effects && is_related));
  };
  const PlainLock lock(&mutex_);
  absl::Status all;
  for (const Entry& entry : entries_) {
    if (!is_due(entry)) continue;
    const std::string text = DescribeUnseen(entry.error, entry.origin, entry.others);
    all = all.ok() ? absl::Status(entry.error.code(), text)
                   : absl::Status(all.code(), Cat(all.message(), "\n", text));
  }
  std::erase_if(entries_, is_due);
  empty_ = entries_.empty();
  return all;
}

void UnseenErrors::NoteSeen(const absl::Status& error, uint64_t last_id) {
  const PlainLock lock(&mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.error == error && entry.others == 0 &&
           entry.origin.thread == std::this_thread::get_id();
  });
  if (seen_.size() == kMostUnseenErrors) seen_.pop_front();
  seen_.emplace_back(error, last_id);
}

void UnseenErrors::Close() {
  const PlainLock lock(&mutex_);
  if (std::exchange(closed_, true)) return;
  empty_ = true;
  for (const Entry& entry : entries_) PrintUnseen(entry.error, entry.origin, entry.others);
}

}  // namespace farcall::client
