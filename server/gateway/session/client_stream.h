// One client's connection, as messages: operations and their data come in, and replies and their
// data go out. It follows the "Data" rules of session.proto, and knows nothing of what an operation
// means.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_CLIENT_STREAM_H_
#define FARCALL_SERVER_GATEWAY_SESSION_CLIENT_STREAM_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/posix/file.h"
#include "common/wire/limits.h"
#include "server/gateway/session/transport.h"

namespace farcall::server {

// Replies gather until the session is about to wait, so a batch of operations gets one message
// back. Session::Serve owns the stream, and only the session's thread calls it.
class ClientStream {
 public:
  // Asked before each chunk of a transfer. A failure ends the transfer, and is its error.
  using MayContinue = absl::FunctionRef<absl::Status()>;

  // `transport` must outlive the stream.
  explicit ClientStream(Transport& transport) : transport_(transport) {}

  // Sends what has gathered, and waits for the next batch. Returns false when there will be none.
  bool Read(v1::Request& request);

  // An operation's data. BeginData comes first, and borrows `operation`. SkipData must come last,
  // and drops whatever was not read.
  void BeginData(const v1::Operation& operation);
  uint64_t data_size() const { return data_size_; }
  absl::Status ReadData(wire::DataSink sink, MayContinue may_continue);
  void SkipData();
  // From now on, tells the client how many bytes of chunks have been read.
  void GiveReceipts() { next_receipt_ = wire::kReceiptInterval; }

  void Send(const v1::Welcome& welcome);
  void Send(const v1::Reply& reply);
  void Send(const v1::BenchProgress& progress);
  // Each sends a reply with its data, and returns when the data has been sent.
  void Send(v1::Reply& reply, std::string_view data, MayContinue may_continue);
  void Send(v1::Reply& reply, const InputFile& file, MayContinue may_continue);
  // What the session's code has printed. `stream` is STDOUT_FILENO or STDERR_FILENO.
  void SendOutput(int stream, std::string_view text);
  void Flush();

  // Ends the session, because the client has broken a rule of the protocol.
  void Reject(std::string_view rule);
  bool ended() const { return !fault_.ok() || transport_.broken(); }
  // The rule that was broken, if one was.
  const absl::Status& fault() const { return fault_; }

  uint64_t messages_received() const { return messages_received_; }
  uint64_t data_received() const { return data_received_; }

 private:
  // Gives the bytes of a reply's data at an offset, and of a size.
  using PieceAt = absl::FunctionRef<absl::StatusOr<std::string_view>(uint64_t, size_t)>;

  absl::Status ReadChunk(wire::DataSink sink);
  void SendChunks(v1::Reply& reply, uint64_t size, PieceAt piece_at, MayContinue may_continue);

  Transport& transport_;
  absl::Status fault_;

  const v1::Operation* operation_ = nullptr;
  uint64_t data_size_ = 0;
  uint64_t data_unread_ = 0;  // In chunks.
  uint64_t chunk_bytes_read_ = 0;
  uint64_t next_receipt_ = UINT64_MAX;

  std::string batch_;  // A serialised Response.
  v1::Response output_;

  uint64_t messages_received_ = 0;
  uint64_t data_received_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_CLIENT_STREAM_H_
