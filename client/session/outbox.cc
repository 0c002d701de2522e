#include "client/session/outbox.h"

#include "common/wire/codec.h"

namespace farcall::client {

Outbox::Outbox() {
  v1::Request first;
  first.mutable_hello()->set_min_version(wire::kProtocolVersion);
  first.mutable_hello()->set_max_version(wire::kProtocolVersion);
  first.mutable_hello()->set_receipts(true);
  batch_bytes_ = items_.emplace_back(Item{first.SerializeAsString()}).batch.size();
}

void Outbox::Add(const v1::Operation& operation, std::string_view chunks) {
  if (items_.empty() || items_.back().id != 0 || items_.back().batch.size() >= wire::kBatchSize ||
      items_.back().operations == kMostInBatch) {
    items_.emplace_back();
  }
  ++items_.back().operations;
  std::string& batch = items_.back().batch;
  batch_bytes_ -= batch.size();
  wire::AppendField(v1::Request::kOperationsFieldNumber, operation, batch);
  batch_bytes_ += batch.size();
  if (!chunks.empty()) items_.push_back({.chunks = chunks, .id = operation.id()});
}

bool Outbox::ready() const {
  return !items_.empty() && (items_.front().chunks.empty() || window_.is_open());
}

void Outbox::WriteNext(Link& link) {
  ++writes_;
  Item& next = items_.front();
  if (next.chunks.empty()) {
    link.Write(next.batch);
    batch_bytes_ -= next.batch.size();
  } else {
    const std::string_view chunk = next.chunks.substr(0, wire::kChunkSize);
    link.WriteChunk(chunk);
    window_.OnChunk(chunk.size(), Clock::now());
    next.chunks.remove_prefix(chunk.size());
  }
  if (next.chunks.empty()) items_.pop_front();
}

void Outbox::AbandonChunks(uint64_t through_id, const absl::Status& why) {
  v1::Request abandon;
  wire::Encode(why, abandon.mutable_data_error());
  for (Item& item : items_) {
    if (item.chunks.empty() || item.id > through_id) continue;
    item.chunks = {};
    item.batch = abandon.SerializeAsString();
    batch_bytes_ += item.batch.size();
  }
}

void Outbox::Clear() {
  items_.clear();
  batch_bytes_ = 0;
}

size_t Outbox::Unwritten(uint64_t id) const {
  for (const Item& item : items_) {
    if (item.id == id) return item.chunks.size();
  }
  return 0;
}

}  // namespace farcall::client
