#include "client/pool/view.h"

#include <algorithm>
#include <utility>

namespace farcall::client {

PoolView::PoolView(pool::Folders folders, const etcd::Listing& listing)
    : folders_(std::move(folders)), listed_(listing.header().revision()), revision_(listed_) {
  for (const etcd::Entry& entry : listing.entries()) Set(entry, /*erased=*/false);
}

void PoolView::Apply(const etcd::Changes& changes) {
  for (const etcd::Changes::Change& change : changes.changes()) {
    if (change.entry().modified() <= listed_) continue;
    revision_ = change.entry().modified();
    Set(change.entry(), change.erased());
  }
}

void PoolView::Set(const etcd::Entry& entry, bool erased) {
  const std::string& key = entry.key();
  if (key.starts_with(folders_.devices)) {
    const std::string address = key.substr(folders_.devices.size());
    devices_.erase(address);
    auto device = erased ? std::nullopt : pool::Device::Parse(address, entry.value());
    if (device) devices_[address] = {*std::move(device), entry.modified(), entry.lease()};
  } else if (key.starts_with(folders_.claims)) {
    const std::string address = key.substr(folders_.claims.size());
    claims_.erase(address);
    if (!erased) claims_[address] = {entry.modified(), entry.lease()};
  } else if (key.starts_with(folders_.queue)) {
    tickets_.erase(key);
    // One without a lease would keep a device waiting for ever.
    auto ticket = erased || entry.lease() == 0 ? std::nullopt : pool::Ticket::Parse(entry.value());
    if (!ticket) return;
    if (ticket->place == 0) ticket->place = entry.created();
    tickets_[key] = {*std::move(ticket), entry.modified(), entry.lease()};
  }
}

int64_t PoolView::RevisionOfClaim(const std::string& address) const {
  const auto found = claims_.find(address);
  return found == claims_.end() ? 0 : found->second.modified;
}

const PoolView::Ticket* PoolView::FindTicket(const std::string& key) const {
  const auto found = tickets_.find(key);
  return found == tickets_.end() ? nullptr : &found->second;
}

std::vector<const PoolView::Ticket*> PoolView::Queue() const {
  std::vector<const Ticket*> queue;
  queue.reserve(tickets_.size());
  for (const auto& [key, ticket] : tickets_) queue.push_back(&ticket);
  std::ranges::stable_sort(queue, [](const Ticket* a, const Ticket* b) {
    return std::pair(b->priority, a->place) < std::pair(a->priority, b->place);
  });
  return queue;
}

std::optional<std::string> PoolView::DealtTo(const Ticket& ticket) const {
  using Named = std::pair<const std::string, Device>;
  std::vector<const Named*> free;
  for (const Named& device : devices_) {
    // A claim without a lease would keep the device for ever, so the next claim replaces it.
    const auto claim = claims_.find(device.first);
    const bool is_claimed = claim != claims_.end() && claim->second.lease != 0;
    if (device.second.holder.empty() && !is_claimed) free.push_back(&device);
  }
  if (free.empty()) return std::nullopt;
  std::ranges::stable_sort(free, {}, [](const Named* device) { return device->second.modified; });
  for (const Ticket* next : Queue()) {
    const auto dealt = std::ranges::find_if(free, [next](const Named* device) {
      return next->Accepts(device->first, device->second.labels);
    });
    if (dealt == free.end()) continue;
    if (next == &ticket) return (*dealt)->first;
    free.erase(dealt);
  }
  return std::nullopt;
}

}  // namespace farcall::client
