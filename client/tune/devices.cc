#include "client/tune/devices.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "common/pool/records.h"

namespace farcall::tune {

PoolDevices::PoolDevices(const Pool& pool, PoolRequest request, SessionOptions options)
    : pool_(pool), request_(std::move(request)), options_(std::move(options)) {
  const Labels first = pool_.Acquire(request_, options_).labels();
  for (const char* key : {pool::kArchLabel, pool::kModelLabel}) {
    if (first.contains(key)) request_.labels[key] = first.at(key);
  }
  const auto matches = [&](const PoolStatus::Device& device) {
    return pool::HasLabels(device.labels, request_.labels);
  };
  width_ = std::max<size_t>(1, std::ranges::count_if(pool_.Status().devices, matches));
}

void PoolDevices::ForEach(size_t count, const Job& job) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::atomic<bool> has_failed = false;
  const auto run = [&](PooledSession& session, size_t index) {
    if (has_failed) return;
    try {
      job(session, index);
    } catch (...) {
      // If the session has ended, the pool decides whether the job runs again.
      if (Catch([&] { session.Info(); }).ok()) has_failed = true;
      throw;
    }
  };
  for (std::future<void>& outcome : pool_.Map(run, indices, request_, options_)) outcome.get();
}

}  // namespace farcall::tune
