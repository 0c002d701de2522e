#include "client/connection.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "absl/time/time.h"
#include "common/posix/file.h"
#include "common/wire/codec.h"

namespace farcall::client {
namespace {

// How often a waiting thread asks whether it has been interrupted.
constexpr std::chrono::milliseconds kWaitSlice{100};
// How often an idle session looks at its connection, to answer the server's pings.
constexpr std::chrono::milliseconds kIdleSlice{500};
// With more than this unwritten, a thread that adds to it waits.
constexpr size_t kMostUnwritten = 4 * wire::kBatchSize;
// A burst adds at least this many operations in this time, and so fills a batch within 8 ms.
constexpr uint64_t kLeastBurst = 64;
constexpr std::chrono::microseconds kBurstSlice{500};
// Keeps an operation within the limit of a message.
constexpr int kMostReleasesInOperation = 10'000;

// Forks since the first session was opened. gRPC's threads and locks do not survive one.
std::atomic<uint64_t> forks = 0;

Duration PollFromEnvironment() {
  absl::Duration poll;
  const char* text = std::getenv("FARCALL_POLL");
  if (text == nullptr || !absl::ParseDuration(text, &poll)) return wire::kDefaultPoll;
  return absl::ToChronoNanoseconds(std::min(poll, absl::FromChrono(kWaitSlice)));
}

void Print(const std::function<void(std::string_view)>& print, int fd, const std::string& text) {
  if (text.empty()) return;
  print ? print(text) : WriteAll(fd, text).IgnoreError();
}

absl::Status CheckNotForked() {
  if (forks == 0) return absl::OkStatus();
  return Failure(ErrorKind::kUnavailable,
                 "Farcall cannot be used after fork() by a process that had opened a session; ",
                 "fork before the first one, or start the child with exec (Python: \"spawn\")");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const wire::Address& address,
                                                             const Credentials& credentials,
                                                             SessionOptions options,
                                                             std::shared_ptr<void> server) {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  return std::shared_ptr<Connection>(
      new Connection(address, credentials, std::move(options), std::move(server)),
      [](Connection* dead) {
        if (forks == 0) delete dead;  // In a forked child, it is the parent's.
      });
}

Connection::Connection(const wire::Address& address, const Credentials& credentials,
                       SessionOptions options, std::shared_ptr<void> server)
    : options_(std::move(options)),
      poll_(PollFromEnvironment()),
      link_(Link::Open(address, credentials, loans_)),
      server_(std::move(server)),
      background_([this] { DriveInBackground(); }) {}

void Connection::Close() {
  if (forks != 0) return;
  Lock lock(mutex_);
  if (link_ != nullptr) link_->Abort();
  ending_ = Failure(ErrorKind::kUnavailable, "the session is closed");
  Await(lock, [] { return false; });
  std::thread background = std::move(background_);
  const std::shared_ptr<void> server = std::move(server_);
  lock.unlock();
  if (background.joinable()) background.join();
}

void Connection::Release(uint64_t handle, uint32_t part) {
  if (forks != 0) return;
  const std::lock_guard lock(releases_mutex_);
  releases_.emplace_back(handle, part);
}

absl::Status Connection::Send(v1::Operation& operation, std::string_view data,
                              std::shared_ptr<Outcome> outcome, Pace pace) {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  if (data.size() > wire::kMaxInlineData) {
    operation.set_more_data(data.size());
  } else if (!data.empty()) {
    operation.mutable_data()->assign(std::exchange(data, {}));
  }
  Lock lock(mutex_);
  FARCALL_RETURN_IF_ERROR(ending_);
  const bool was_empty = outbox_.empty();
  Enqueue(operation, data, std::move(outcome));
  if (!data.empty()) {
    AwaitChunks(lock, operation.id(), data.size());
  } else if (outbox_.batch_bytes() > kMostUnwritten) {
    Await(lock, [this] { return outbox_.batch_bytes() <= kMostUnwritten; });
  } else if (pace == Pace::kPipelined && was_empty && !in_burst_) {
    // Whatever is added while the other thread wakes up joins the batch.
    driving_ ? link_->Wake() : needed_.notify_one();
  } else if (outbox_.has_full_batch() && last_id_ % kLeastBurst == 0) {
    DriveWithoutWaiting(lock);
  }
  return absl::OkStatus();
}

void Connection::Enqueue(v1::Operation& operation, std::string_view chunks,
                         std::shared_ptr<Outcome> outcome) {
  const auto add = [this](v1::Operation& next, std::string_view more, std::shared_ptr<Outcome> to) {
    next.set_id(to->id_ = ++last_id_);
    outbox_.Add(next, more);
    unanswered_.push_back(std::move(to));
  };
  const std::lock_guard lock(releases_mutex_);
  for (const auto& [handle, part] : releases_) {
    if (operation.release_size() == kMostReleasesInOperation) {
      v1::Operation only_releases;
      only_releases.mutable_release()->Swap(operation.mutable_release());
      add(only_releases, {}, std::make_shared<Outcome>());
    }
    v1::Ref* ref = operation.add_release();
    ref->set_handle(handle);
    ref->set_part(part);
  }
  releases_.clear();
  add(operation, chunks, std::move(outcome));
}

void Connection::AwaitChunks(Lock& lock, uint64_t id, uint64_t size) {
  ++waiters_;  // Or the background thread would be woken after each chunk, and might take over.
  Clock::time_point next_question = Clock::now() + kWaitSlice;
  for (uint64_t left = size; left > 0;) {
    Await(lock, next_question, [&] { return outbox_.Unwritten(id) < left; });
    left = outbox_.Unwritten(id);
    if (!options_.on_progress || size <= wire::kChunkSize) continue;
    lock.unlock();
    options_.on_progress(size - left, size);
    lock.lock();
  }
  --waiters_;
  // The loans may be another thread's by now. Ours is back once a later write has completed.
  const uint64_t last_write = outbox_.writes();
  Await(lock, [&] { return loans_ == 0 || outbox_.writes() > last_write + 1; });
  if (link_ != nullptr) return;
  lock.unlock();
  wire::AwaitReturn(loans_);
}

absl::Status Connection::Wait(const Outcome& outcome) {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  Lock lock(mutex_);
  Await(lock, [&] { return outcome.done_; });
  return outcome.status_;
}

absl::StatusOr<v1::ServerInfo> Connection::AwaitInfo() {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  Lock lock(mutex_);
  Await(lock, [this] { return welcome_.has_value(); });
  if (!ending_.ok() || !welcome_) return ending_;
  return welcome_->info();
}

void Connection::Cancel() {
  if (forks != 0) return;
  Lock lock(mutex_);
  to_cancel_ = last_id_;
  Await(lock, [this] { return to_cancel_ == 0; });
}

void Connection::CancelIfAsked(Lock& lock) {
  if (to_cancel_ == 0 || !welcome_ || link_ == nullptr) return;
  const uint64_t through = std::exchange(to_cancel_, 0);
  outbox_.AbandonChunks(through, Failure(ErrorKind::kCancelled, "cancelled by the client"));
  const std::string secret = welcome_->secret();
  std::shared_ptr<Link> link = link_;
  lock.unlock();
  link->Cancel(secret, through);
  link.reset();
  lock.lock();
}

void Connection::Await(Lock& lock, absl::FunctionRef<bool()> done) {
  Clock::time_point next_question = Clock::now() + kWaitSlice;
  Await(lock, next_question, done);
}

// Returns when `done`, or when the session has ended. Short waits in a row share `next_question`,
// the time at which to ask whether the thread has been interrupted.
void Connection::Await(Lock& lock, Clock::time_point& next_question,
                       absl::FunctionRef<bool()> done) {
  ++waiters_;
  for (Duration poll = poll_; CancelIfAsked(lock), link_ != nullptr && !done();) {
    WriteIfPossible();
    if (done()) break;
    if (driving_) {
      progressed_.wait_for(lock, kWaitSlice);
    } else {
      // After a whole slice of silence, the answer is not about to come.
      poll = Drive(lock, poll, kWaitSlice) ? poll_ : Duration::zero();
    }
    if (!options_.interrupted || !ending_.ok() || Clock::now() < next_question) continue;
    lock.unlock();
    const bool interrupted = options_.interrupted();
    lock.lock();
    next_question = Clock::now() + kWaitSlice;
    if (interrupted) to_cancel_ = last_id_;
    if (interrupted && !welcome_ && link_ != nullptr) link_->Abort();
  }
  if (--waiters_ == 0 && !unanswered_.empty()) needed_.notify_one();
}

void Connection::WriteIfPossible() {
  if (!writable_ || !outbox_.ready()) return;
  writable_ = false;
  outbox_.WriteNext(*link_);
}

// Handles one event, and returns whether there was one.
bool Connection::Drive(Lock& lock, Duration poll, Duration sleep) {
  driving_ = true;
  Link& link = *link_;  // Only the driving thread drops it.
  lock.unlock();
  const Link::Event event = link.Next(poll, sleep);
  const absl::Status received = event == Link::Event::kReceived ? Receive(link) : absl::OkStatus();
  lock.lock();
  driving_ = false;
  for (; answered_ > 0; --answered_) {
    unanswered_.front()->done_ = true;
    unanswered_.pop_front();
  }
  if (event == Link::Event::kWritable) writable_ = true;
  if (!received.ok()) {
    ending_.Update(received);
    link.Abort();
  }
  if (event == Link::Event::kEnded) {
    End();
  } else {
    WriteIfPossible();
  }
  progressed_.notify_all();
  return event != Link::Event::kNone;
}

void Connection::DriveWithoutWaiting(Lock& lock) {
  if (driving_) return;
  WriteIfPossible();
  while (link_ != nullptr && !driving_ && Drive(lock, Duration::zero(), Duration::zero())) {
  }
  if (!in_burst_) needed_.notify_one();
}

void Connection::DriveInBackground() {
  // The program's signals are for its own threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  Lock lock(mutex_);
  const auto is_busy = [this] { return !unanswered_.empty() || !outbox_.empty() || !welcome_; };
  const auto is_free = [this] { return !driving_ && waiters_ == 0; };
  Clock::time_point slice_end;
  for (uint64_t seen = 0; link_ != nullptr;) {
    in_burst_ = last_id_ >= seen + kLeastBurst && waiters_ == 0;
    // Over a whole slice: few operations fit between two events, the more so while this thread
    // runs.
    if (const Clock::time_point now = Clock::now(); in_burst_ || now >= slice_end) {
      seen = last_id_;
      slice_end = now + kBurstSlice;
    }
    if (in_burst_) {
      needed_.wait_for(lock, kBurstSlice, [this] { return link_ == nullptr; });
      continue;
    }
    const bool busy = needed_.wait_for(
        lock, kIdleSlice, [&] { return link_ == nullptr || (is_busy() && is_free()); });
    if (link_ == nullptr || !is_free()) continue;
    WriteIfPossible();
    Drive(lock, Duration::zero(), busy ? kIdleSlice : Duration::zero());
  }
}

void Connection::End() {
  ending_.Update(link_->ending());
  link_.reset();
  outbox_.Clear();
  for (const std::shared_ptr<Outcome>& outcome : unanswered_) {
    outcome->status_ = ending_;
    outcome->done_ = true;
  }
  unanswered_.clear();
  needed_.notify_one();
}

absl::Status Connection::Receive(Link& link) {
  const auto nonsense = [] {
    return Failure(ErrorKind::kUnavailable, "the server has broken the protocol");
  };
  bool overflowed = false;
  const wire::Received received = link.Take(response_.Renew(), [&](std::string_view piece) {
    overflowed |= piece.size() > data_left_;
    if (!overflowed) TakeData(piece);
  });
  if (overflowed || received == wire::Received::kMalformed) return nonsense();
  if (received == wire::Received::kChunk || response_->has_data_error()) {
    if (receiving_ == nullptr) return nonsense();
    if (received == wire::Received::kMessage) {
      receiving_->status_.Update(wire::Decode(response_->data_error()));
      data_left_ = 0;
    }
    const uint64_t size = long_reply_.more_data();
    if (options_.on_progress && size > wire::kChunkSize)
      options_.on_progress(size - data_left_, size);
    if (data_left_ == 0) EndReply();
    return absl::OkStatus();
  }

  Print(options_.on_stdout, STDOUT_FILENO, response_->standard_output());
  Print(options_.on_stderr, STDERR_FILENO, response_->standard_error());
  {
    const std::lock_guard lock(mutex_);
    if (response_->chunk_bytes_read() != 0) outbox_.OnReceipt(response_->chunk_bytes_read());
    if (response_->has_welcome()) welcome_ = response_->welcome();
    due_.resize(response_->replies_size() + (response_->has_progress() ? 1 : 0));
    if (due_.size() > unanswered_.size()) return nonsense();
    for (size_t i = 0; i < due_.size(); ++i) due_[i] = unanswered_[i].get();
  }
  for (v1::Reply& reply : *response_->mutable_replies()) {
    if (!BeginReply(reply)) return nonsense();
    if (data_left_ == 0) EndReply();
  }
  if (response_->has_progress()) {
    Outcome& running = *due_[answered_];
    if (running.id_ != response_->progress().id()) return nonsense();
    running.OnProgress(response_->progress());
  }
  return absl::OkStatus();
}

// False if no operation is due this reply.
bool Connection::BeginReply(v1::Reply& reply) {
  if (receiving_ != nullptr || due_[answered_]->id_ != reply.id()) return false;
  receiving_ = due_[answered_];
  reply_ = reply.more_data() == 0 ? &reply : &(long_reply_ = std::move(reply));
  if (reply_->has_error()) receiving_->status_ = wire::Decode(reply_->error());
  data_left_ = reply_->data().size() + reply_->more_data();
  if (!reply_->data().empty()) TakeData(reply_->data());
  return true;
}

void Connection::TakeData(std::string_view piece) {
  data_left_ -= piece.size();
  if (receiving_->status_.ok()) receiving_->status_ = receiving_->OnData(*reply_, piece);
}

void Connection::EndReply() {
  if (receiving_->status_.ok()) receiving_->status_ = receiving_->OnReply(*reply_);
  receiving_ = nullptr;
  ++answered_;
}

}  // namespace farcall::client
