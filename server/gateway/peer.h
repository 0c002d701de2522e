// The client, as its session sees it: batches and data in, batches and data out.
#ifndef FARCALL_SERVER_GATEWAY_PEER_H_
#define FARCALL_SERVER_GATEWAY_PEER_H_

#include <atomic>
#include <string>
#include <string_view>

#include "common/posix/file.h"
#include "server/gateway/bench/device_queue.h"
#include "server/gateway/journal.h"
#include "server/gateway/transport.h"
#include "server/gateway/worker_process.h"

namespace farcall::server {

// Replies gather until the session is about to wait, so a batch gets a batch back. Only Cancel may
// be called from another thread.
class Peer final : public Watcher {
 public:
  Peer(Transport& transport, DeviceQueue& queue, Journal& journal)
      : transport_(transport),
        journal_(journal),
        seat_(queue, [&transport] { transport.Wake(); }) {}

  // Waits for the next batch. False when there will be none.
  bool Read(v1::Request& request);

  // An operation's data. Begin comes first; SkipData must come last, and takes what was not read.
  void BeginData(const v1::Operation& operation);
  uint64_t data_size() const { return data_size_; }
  absl::Status ReadData(wire::DataSink sink);
  void SkipData();
  void GiveReceipts() { next_receipt_ = wire::kReceiptInterval; }

  void Send(const v1::Welcome& welcome);
  void Send(const v1::Reply& reply);
  void Send(const v1::BenchProgress& progress);
  // Each returns when the data has been sent.
  void Send(v1::Reply& reply, std::string_view data);
  void Send(v1::Reply& reply, const InputFile& file);
  void Flush();

  // Ends the session, because the client has broken a rule of the protocol.
  void Reject(std::string_view rule);
  bool ended() const { return !fault_.ok() || transport_.broken(); }
  const absl::Status& fault() const { return fault_; }

  void Cancel(uint64_t through_id);

  void OnOutput(int stream, std::string_view text) override;
  void BeforeSleep() override;
  // Every operation and chunk asks this, so it is also where they wait during a benchmark.
  absl::Status Interruption(uint64_t operation) override;
  int alarm() const override { return transport_.alarm(); }
  Clock::time_point Now() const override { return seat_.Now(); }
  std::shared_ptr<void> Enroll(const Process& worker) override { return seat_.Enroll(worker); }
  void OnDeviceUsed(DLDevice device) override { seat_.Use(device); }
  void OnWorkerLost(const ModuleSource* module, const absl::Status& why) override {
    journal_.OnWorkerLost(module, why);
  }

  const Caller& caller() const { return journal_.caller(); }
  Journal& journal() { return journal_; }

  DeviceQueue::Seat& seat() { return seat_; }
  // It may return sooner. It fails if the operation must stop.
  absl::Status SleepUntil(Clock::time_point time, uint64_t operation);

  uint64_t messages_received() const { return messages_received_; }
  uint64_t data_received() const { return data_received_; }

 private:
  absl::Status Cancellation(uint64_t operation) const;
  absl::Status ReadChunk(wire::DataSink sink);
  void SendChunks(v1::Reply& reply, uint64_t size,
                  absl::FunctionRef<absl::StatusOr<std::string_view>(uint64_t, size_t)> piece_at);

  Transport& transport_;
  Journal& journal_;
  DeviceQueue::Seat seat_;
  absl::Status fault_;
  std::atomic<uint64_t> cancelled_through_ = 0;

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

#endif  // FARCALL_SERVER_GATEWAY_PEER_H_
