#include "server/gateway/session/client_stream.h"

#include <unistd.h>

#include <algorithm>

#include "common/wire/codec.h"

namespace farcall::server {

bool ClientStream::Read(v1::Request& request) {
  Flush();
  if (ended()) return false;
  const wire::Received received = transport_.Read(request, [](std::string_view) {});
  if (received == wire::Received::kEnd) return false;
  ++messages_received_;
  if (received == wire::Received::kMalformed) Reject("a message is not a valid Request");
  if (received == wire::Received::kChunk) Reject("a chunk came that no operation had announced");
  return !ended();
}

void ClientStream::BeginData(const v1::Operation& operation) {
  operation_ = &operation;
  data_unread_ = operation.more_data();
  data_size_ = operation.data().size() + std::min<uint64_t>(data_unread_, INT64_MAX);
  data_received_ += operation.data().size();
}

absl::Status ClientStream::ReadData(wire::DataSink sink, MayContinue may_continue) {
  if (!operation_->data().empty()) sink(operation_->data());
  while (data_unread_ > 0) {
    FARCALL_RETURN_IF_ERROR(may_continue());
    FARCALL_RETURN_IF_ERROR(ReadChunk(sink));
  }
  return absl::OkStatus();
}

void ClientStream::SkipData() {
  while (data_unread_ > 0) ReadChunk([](std::string_view) {}).IgnoreError();
}

// After a failure, no data is left unread.
absl::Status ClientStream::ReadChunk(wire::DataSink sink) {
  Flush();
  v1::Request request;
  const wire::Received received = transport_.Read(request, [&](std::string_view piece) {
    if (piece.size() > data_unread_) Reject("an operation has more data than it announced");
    if (!fault_.ok()) return;
    data_unread_ -= piece.size();
    data_received_ += piece.size();
    chunk_bytes_read_ += piece.size();
    sink(piece);
  });
  ++messages_received_;
  if (chunk_bytes_read_ >= next_receipt_) {
    next_receipt_ = chunk_bytes_read_ + wire::kReceiptInterval;
    v1::Response receipt;
    receipt.set_chunk_bytes_read(chunk_bytes_read_);
    receipt.AppendToString(&batch_);
  }
  if (received == wire::Received::kChunk && fault_.ok()) return absl::OkStatus();
  data_unread_ = 0;
  if (request.has_data_error()) {
    if (!request.operations().empty()) Reject("a message with data_error has operations too");
    return fault_.ok() ? wire::Decode(request.data_error()) : fault_;
  }
  Reject("an operation has less data than it announced");
  return fault_;
}

void ClientStream::Send(const v1::Welcome& welcome) {
  wire::AppendField(v1::Response::kWelcomeFieldNumber, welcome, batch_);
}

void ClientStream::Send(const v1::Reply& reply) {
  wire::AppendField(v1::Response::kRepliesFieldNumber, reply, batch_);
  if (batch_.size() >= wire::kBatchSize) Flush();
}

void ClientStream::Send(const v1::BenchProgress& progress) {
  wire::AppendField(v1::Response::kProgressFieldNumber, progress, batch_);
  Flush();
}

void ClientStream::Send(v1::Reply& reply, std::string_view data, MayContinue may_continue) {
  const auto piece_at = [&](uint64_t at, size_t size) { return data.substr(at, size); };
  SendChunks(reply, data.size(), piece_at, may_continue);
}

void ClientStream::Send(v1::Reply& reply, const InputFile& file, MayContinue may_continue) {
  std::string buffer;
  const auto piece_at = [&](uint64_t at, size_t size) -> absl::StatusOr<std::string_view> {
    transport_.AwaitWrites();
    buffer.resize(size);
    FARCALL_RETURN_IF_ERROR(file.Read(at, buffer));
    return std::string_view{buffer};
  };
  SendChunks(reply, file.size, piece_at, may_continue);
}

void ClientStream::SendChunks(v1::Reply& reply, uint64_t size, PieceAt piece_at,
                              MayContinue may_continue) {
  if (size <= wire::kMaxInlineData) {
    if (const absl::StatusOr<std::string_view> all = piece_at(0, size); !all.ok()) {
      wire::Encode(all.status(), reply.mutable_error());
    } else if (size > 0) {
      reply.mutable_data()->assign(*all);
    }
    return Send(reply);
  }
  reply.set_more_data(size);
  Send(reply);
  Flush();
  for (uint64_t at = 0; at < size; at += wire::kChunkSize) {
    absl::StatusOr<std::string_view> piece =
        piece_at(at, std::min<uint64_t>(wire::kChunkSize, size - at));
    if (absl::Status stop = may_continue(); !stop.ok()) piece = std::move(stop);
    if (!piece.ok()) {
      v1::Response response;
      wire::Encode(piece.status(), response.mutable_data_error());
      transport_.Write(response.SerializeAsString());
      break;
    }
    transport_.WriteChunk(*piece);
  }
  transport_.AwaitWrites();
}

void ClientStream::Flush() {
  if (!output_.standard_output().empty() || !output_.standard_error().empty()) {
    // A message of its own, because a batch may have no room for it.
    transport_.Write(output_.SerializeAsString());
    output_.Clear();
  }
  if (batch_.empty()) return;
  transport_.Write(batch_);
  batch_.clear();
}

void ClientStream::Reject(std::string_view rule) { fault_.Update(BadArgument(rule)); }

void ClientStream::SendOutput(int stream, std::string_view text) {
  std::string* gathered = stream == STDOUT_FILENO ? output_.mutable_standard_output()
                                                  : output_.mutable_standard_error();
  if (gathered->append(text).size() >= wire::kBatchSize) Flush();
}

}  // namespace farcall::server
