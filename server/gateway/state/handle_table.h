// What a session holds for its client, by handle.
#ifndef FARCALL_SERVER_GATEWAY_STATE_HANDLE_TABLE_H_
#define FARCALL_SERVER_GATEWAY_STATE_HANDLE_TABLE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/wire/codec.h"
#include "farcall/v1/session.pb.h"
#include "server/gateway/base/config.h"

namespace farcall::server {

// The Session owns it, and calls it on the session's thread.
class HandleTable {
 public:
  explicit HandleTable(const Config& config) : config_(config) {}

  // Fails if the session may hold no more.
  absl::Status CheckRoom() const;
  // Whether the client has gone on making handles long after CheckRoom began to fail.
  bool far_over_limit() const { return size() > 2 * config_.max_handles; }
  size_t size() const { return entries_.size(); }

  // Makes the handle of an operation that has not finished. It can be released meanwhile.
  void Reserve(uint64_t id);
  bool IsReserved(const v1::Ref& ref) const;

  // Stores an operation's outcome under its reserved handle, and encodes it into `reply` and
  // `data`. Each object inside a list or map can then be named by that handle and a part number.
  // See Call.objects_only.
  void Fulfil(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only, v1::Reply& reply,
              std::string& data);

  // The value, or the error that its operation left. The handle must not be merely reserved.
  absl::StatusOr<RetValue> Get(const v1::Ref& ref) const;
  // Whether releasing it could free something on the device.
  bool HoldsObjects(const v1::Ref& ref) const;
  absl::Status Release(const v1::Ref& ref);

 private:
  using Key = std::pair<uint64_t, uint32_t>;
  struct Entry {
    absl::StatusOr<RetValue> outcome = RetValue();
    bool reserved = false;
    uint64_t bytes = 0;  // Roughly what it takes of the gateway's own memory.
  };

  const Entry* Find(const v1::Ref& ref) const;

  const Config& config_;
  absl::flat_hash_map<Key, Entry> entries_;
  uint64_t bytes_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_HANDLE_TABLE_H_
