#include "server/gateway/state/handle_table.h"

#include <vector>

#include "server/gateway/state/worker_object.h"

namespace farcall::server {
namespace {

// A value in memory is at most this many times its size on the wire.
constexpr uint64_t kExpansion = 8;

absl::Status Unknown(const v1::Ref& ref) {
  return Failure(ErrorKind::kNotFound, "the session has no handle ", ref.handle(),
                 ref.part() == 0 ? "" : Cat(", part ", ref.part()),
                 "; it was never made here, or was released or moved");
}

}  // namespace

absl::Status HandleTable::CheckRoom() const {
  if (size() > config_.max_handles) {
    return Failure(ErrorKind::kOverQuota, "the session holds its limit of ", config_.max_handles,
                   " handles (--max-handles); drop some values");
  }
  if (bytes_ > config_.max_memory) {
    return Failure(ErrorKind::kOverQuota, "the session's results take more than ",
                   config_.max_memory, " bytes (--max-memory); drop some values");
  }
  return absl::OkStatus();
}

const HandleTable::Entry* HandleTable::Find(const v1::Ref& ref) const {
  const auto found = entries_.find(Key(ref.handle(), ref.part()));
  return found == entries_.end() ? nullptr : &found->second;
}

void HandleTable::Reserve(uint64_t id) { entries_[Key(id, 0)].reserved = true; }

bool HandleTable::IsReserved(const v1::Ref& ref) const {
  const Entry* entry = Find(ref);
  return entry != nullptr && entry->reserved;
}

void HandleTable::Fulfil(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only,
                         v1::Reply& reply, std::string& data) {
  const bool is_object = outcome.ok() && wire::IsHeldByHandle(*outcome);
  std::vector<RetValue> parts;
  const auto describe = [&](ArgValue object, v1::Value* out) {
    if (!is_object) parts.emplace_back(object);
    WorkerObject::Describe(object, out->mutable_object());
    out->mutable_object()->mutable_ref()->set_handle(id);
    out->mutable_object()->mutable_ref()->set_part(parts.size());
    return absl::OkStatus();
  };
  absl::Status status = outcome.status();
  if (status.ok())
    status = wire::ValueEncoder(data, describe).Encode(*outcome, reply.mutable_value());
  if (!status.ok()) {
    wire::Encode(status, reply.mutable_error());
    outcome = std::move(status);
    data.clear();
    parts.clear();
  }
  for (size_t i = 0; i < parts.size(); ++i) entries_[Key(id, i + 1)].outcome = std::move(parts[i]);

  const auto whole = entries_.find(Key(id, 0));
  if (whole == entries_.end()) return;
  if (objects_only && !is_object) return entries_.erase(whole);
  const uint64_t bytes = reply.ByteSizeLong() * (outcome.ok() ? kExpansion : 1) + data.size();
  whole->second = {std::move(outcome), false, bytes};
  bytes_ += bytes;
}

absl::StatusOr<RetValue> HandleTable::Get(const v1::Ref& ref) const {
  const Entry* entry = Find(ref);
  if (entry == nullptr || entry->reserved) return Unknown(ref);
  if (!entry->outcome.ok()) return entry->outcome.status();
  // Shared, not copied: one request may name a long string any number of times.
  return RetValue::MoveFromCHost(FarcallRetain(entry->outcome->raw()));
}

bool HandleTable::HoldsObjects(const v1::Ref& ref) const {
  const Entry* entry = Find(ref);
  return entry != nullptr && entry->outcome.ok() && entry->outcome->IsObjectRef<ObjectRef>();
}

absl::Status HandleTable::Release(const v1::Ref& ref) {
  const auto found = entries_.find(Key(ref.handle(), ref.part()));
  if (found == entries_.end()) return Unknown(ref);
  bytes_ -= found->second.bytes;
  entries_.erase(found);
  return absl::OkStatus();
}

}  // namespace farcall::server
