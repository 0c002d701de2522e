#include "client/session/connection.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "absl/time/time.h"
#include "common/posix/file.h"
#include "common/wire/codec.h"
#include "common/wire/polling.h"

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
// How long a silent server gets to answer a cancellation before the session is ended. A person
// who has pressed Ctrl-C is watching.
constexpr std::chrono::seconds kInterruptPatience{2};
constexpr std::chrono::seconds kCancelPatience{10};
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

Origin OriginOf(const v1::Operation& operation) {
  return {.id = operation.id(),
          .thread = std::this_thread::get_id(),
          .tensor = operation.has_write_tensor()  ? operation.write_tensor().tensor().handle()
                    : operation.has_read_tensor() ? operation.read_tensor().tensor().handle()
                                                  : 0,
          .has_effects = !operation.has_load() && !operation.has_find_function() &&
                         !operation.has_new_tensor()};
}

// Gives the data that must follow the operation as chunks.
std::string_view AnnounceData(v1::Operation& operation, std::string_view data) {
  if (data.size() > wire::kMaxInlineData) {
    operation.set_more_data(data.size());
    return data;
  }
  if (!data.empty()) operation.mutable_data()->assign(data);
  return {};
}

absl::Status CheckNotForked() {
  if (forks == 0) return absl::OkStatus();
  return Failure(ErrorKind::kUnavailable,
                 "Farcall cannot be used after fork() by a process that had opened a session; ",
                 "fork before the first one, or start the child with exec (Python: \"spawn\")");
}

}  // namespace

PendingReply::~PendingReply() {
  if (unseen_ != nullptr && !seen_.load(std::memory_order_relaxed)) unseen_->Add(status_, origin_);
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(OpenLink open_link,
                                                             SessionOptions options,
                                                             std::shared_ptr<void> server) {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  return std::shared_ptr<Connection>(
      new Connection(open_link, std::move(options), std::move(server)), [](Connection* dead) {
        if (forks == 0) delete dead;  // In a forked child, it is the parent's.
      });
}

Connection::Connection(OpenLink open_link, SessionOptions options, std::shared_ptr<void> server)
    : options_(std::move(options)),
      poll_(PollFromEnvironment()),
      link_(open_link(loans_)),
      server_(std::move(server)),
      background_([this] { DriveInBackground(); }) {}

void Connection::Close() {
  if (forks != 0) return;
  std::thread background;
  absl::StatusOr<std::thread> stopping;
  {
    const PlainLock lock(&mutex_);
    if (link_ != nullptr) link_->Abort();
    ending_ = Failure(ErrorKind::kUnavailable, "the session is closed");
    if (!CheckNotInCallback().ok()) return;  // The Session's destructor does the rest.
    // Stopping a server takes about as long as closing the link does.
    if (server_ != nullptr) {
      stopping = StartThread([server = std::move(server_)]() mutable { server.reset(); });
    }
    Await([] { return false; });
    background = std::move(background_);
  }
  if (stopping.ok()) stopping->join();
  if (background.joinable()) background.join();
  unseen_->Close();
}

void Connection::Release(uint64_t handle, uint32_t part) {
  if (forks != 0) return;
  const PlainLock lock(&releases_mutex_);
  releases_.emplace_back(handle, part);
}

absl::Status Connection::Send(v1::Operation& operation, std::string_view data,
                              std::shared_ptr<PendingReply> pending, Pace pace) {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  data = AnnounceData(operation, data);
  const PlainLock lock(&mutex_);
  FARCALL_RETURN_IF_ERROR(ending_);
  FARCALL_RETURN_IF_ERROR(CheckNotInCallback());
  if (questioned_ != std::thread::id()) FARCALL_RETURN_IF_ERROR(AwaitEndOfQuestions());
  if (pace == Pace::kQuestioned) questioned_ = std::this_thread::get_id();
  const bool was_empty = outbox_.empty();
  Enqueue(operation, data, std::move(pending));
  if (!data.empty()) {
    AwaitChunks(operation.id(), data.size());
  } else if (outbox_.batch_bytes() > kMostUnwritten) {
    Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return outbox_.batch_bytes() <= kMostUnwritten;
    });
  } else if (pace == Pace::kPipelined && was_empty && !in_burst_) {
    // Whatever is added while the other thread wakes up joins the batch.
    driving() ? link_->Wake() : needed_.NotifyAll();
  } else if (outbox_.has_full_batch() && last_id_ % kLeastBurst == 0) {
    DriveWithoutWaiting();
  }
  return absl::OkStatus();
}

void Connection::Enqueue(v1::Operation& operation, std::string_view chunks,
                         std::shared_ptr<PendingReply> pending) {
  const auto add = [this](v1::Operation& next, std::string_view more,
                          std::shared_ptr<PendingReply> to) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    next.set_id(++last_id_);
    to->origin_ = OriginOf(next);
    outbox_.Add(next, more);
    unanswered_.push_back(std::move(to));
  };
  const PlainLock lock(&releases_mutex_);
  for (const auto& [handle, part] : releases_) {
    if (operation.release_size() == kMostReleasesInOperation) {
      v1::Operation only_releases;
      only_releases.mutable_release()->Swap(operation.mutable_release());
      add(only_releases, {}, std::make_shared<PendingReply>());
    }
    v1::Ref* ref = operation.add_release();
    ref->set_handle(handle);
    ref->set_part(part);
  }
  releases_.clear();
  add(operation, chunks, std::move(pending));
}

absl::Status Connection::AwaitEndOfQuestions() {
  if (questioned_ == std::this_thread::get_id()) {
    return BadArgument(
        "a reference cannot use the session whose benchmark it checks; open another");
  }
  Await([this]()
            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return questioned_ == std::thread::id(); });
  return ending_;
}

void Connection::AnswerQuestions(PendingReply& pending,
                                 absl::FunctionRef<std::string(v1::Answer&)> answer) {
  const PlainLock lock(&mutex_);
  for (;;) {
    Await([&] { return pending.done_ || pending.asked_; });
    if (pending.done_ || !std::exchange(pending.asked_, false)) break;
    v1::Operation operation;
    operation.set_id(pending.id());
    mutex_.Unlock();
    const std::string data = answer(*operation.mutable_answer());
    mutex_.Lock();
    if (link_ == nullptr) break;
    const std::string_view chunks = AnnounceData(operation, data);
    outbox_.Add(operation, chunks);
    if (!chunks.empty()) AwaitChunks(operation.id(), chunks.size());
  }
  questioned_ = {};
  progressed_.NotifyAll();
}

void Connection::AwaitChunks(uint64_t id, uint64_t size) {
  ++waiters_;  // Or the background thread would be woken after each chunk, and might take over.
  Clock::time_point next_question = Clock::now() + kWaitSlice;
  for (uint64_t left = size; left > 0;) {
    Await(next_question,
          [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return outbox_.Unwritten(id) < left; });
    left = outbox_.Unwritten(id);
    if (!options_.on_progress) continue;
    mutex_.Unlock();
    ReportProgress(size - left, size);
    mutex_.Lock();
  }
  --waiters_;
  // The loans may be another thread's by now. Ours is back once a later write has completed.
  const uint64_t last_write = outbox_.writes();
  Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return loans_ == 0 || outbox_.writes() > last_write + 1;
  });
  if (link_ != nullptr) return;
  mutex_.Unlock();
  wire::AwaitReturn(loans_);  // The link has shut its socket down, so gRPC is about to let go.
  mutex_.Lock();
}

absl::Status Connection::Wait(const PendingReply& pending, UnseenErrors::Scope scope) {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  const PlainLock lock(&mutex_);
  if (!pending.done_) FARCALL_RETURN_IF_ERROR(CheckNotInCallback());
  Await([&] { return pending.done_; });
  if (pending.status_.ok()) return unseen_->Take(pending.origin_, scope);
  pending.MarkSeen();
  unseen_->NoteSeen(pending.status_, last_id_);
  return pending.status_;
}

absl::StatusOr<v1::ServerInfo> Connection::AwaitInfo() {
  FARCALL_RETURN_IF_ERROR(CheckNotForked());
  const PlainLock lock(&mutex_);
  if (!welcome_) FARCALL_RETURN_IF_ERROR(CheckNotInCallback());
  Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return welcome_.has_value(); });
  if (!ending_.ok() || !welcome_) return ending_;
  return welcome_->info();
}

void Connection::Cancel() {
  if (forks != 0) return;
  const PlainLock lock(&mutex_);
  to_cancel_ = last_id_;
  cancel_patience_ = kCancelPatience;
  if (!CheckNotInCallback().ok()) return;  // This thread tells the server when it drives on.
  Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return to_cancel_ == 0 && !link_->cancelling();
  });
}

void Connection::CancelIfAsked() {
  if (to_cancel_ == 0 || !welcome_ || link_ == nullptr) return;
  outbox_.AbandonChunks(to_cancel_, Failure(ErrorKind::kCancelled, "cancelled by the client"));
  if (link_->cancelling()) return;
  link_->StartCancel(welcome_->secret(), std::exchange(to_cancel_, 0), cancel_patience_);
}

// The driving thread would wait for itself.
absl::Status Connection::CheckNotInCallback() const {
  if (driver_ != std::this_thread::get_id()) return absl::OkStatus();
  return BadArgument("a session cannot be used in its own callback; use it once that has returned");
}

bool Connection::IsBusy() const {
  return !unanswered_.empty() || !outbox_.empty() || !welcome_ ||
         (link_ != nullptr && link_->cancelling());
}

void Connection::Await(absl::FunctionRef<bool()> done) {
  Clock::time_point next_question = Clock::now() + kWaitSlice;
  Await(next_question, done);
}

// Returns when `done`, or when the session has ended. Short waits in a row share `next_question`,
// the time at which to ask whether the thread has been interrupted.
void Connection::Await(Clock::time_point& next_question, absl::FunctionRef<bool()> done) {
  ++waiters_;
  for (Duration poll = poll_; CancelIfAsked(), link_ != nullptr && !done();) {
    WriteIfPossible();
    if (done()) break;
    if (driving()) {
      progressed_.WaitUntil(mutex_, Clock::now() + kWaitSlice);
    } else {
      // After a whole slice of silence, the answer is not about to come.
      poll = Drive(poll, kWaitSlice) ? poll_ : Duration::zero();
    }
    if (!options_.interrupted || !ending_.ok() || Clock::now() < next_question) continue;
    bool interrupted = true;
    mutex_.Unlock();
    RunCallback("interrupted", [&] { interrupted = options_.interrupted(); });
    mutex_.Lock();
    next_question = Clock::now() + kWaitSlice;
    if (!interrupted) continue;
    to_cancel_ = last_id_;
    cancel_patience_ = kInterruptPatience;
    if (!welcome_ && link_ != nullptr) link_->Abort();
  }
  if (--waiters_ == 0 && IsBusy()) needed_.NotifyAll();
}

void Connection::WriteIfPossible() {
  if (!writable_ || !outbox_.ready()) return;
  writable_ = false;
  outbox_.WriteNext(*link_);
}

// Handles one event, and returns whether there was one.
bool Connection::Drive(Duration poll, Duration sleep) {
  driver_ = std::this_thread::get_id();
  Link& link = *link_;  // Only the driving thread drops it.
  mutex_.Unlock();
  const Link::Event event = link.Next(poll, sleep);
  absl::Status received;
  try {
    if (event == Link::Event::kReceived) received = Receive(link);
  } catch (const std::bad_alloc&) {
    received = Failure(ErrorKind::kUnavailable, "the client has no memory for the server's reply");
  }
  mutex_.Lock();
  driver_ = {};
  for (; answered_ > 0; --answered_) {
    PendingReply& pending = *unanswered_.front();
    pending.done_ = true;
    // Whoever cancels an operation knows that it may fail.
    if (!pending.status_.ok() && KindOf(pending.status_) != ErrorKind::kCancelled) {
      pending.unseen_ = unseen_;
    }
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
    CancelIfAsked();
    WriteIfPossible();
  }
  progressed_.NotifyAll();
  return event != Link::Event::kNone;
}

void Connection::DriveWithoutWaiting() {
  if (driving()) return;
  WriteIfPossible();
  while (link_ != nullptr && !driving() && Drive(Duration::zero(), Duration::zero())) {
  }
  if (!in_burst_) needed_.NotifyAll();
}

void Connection::DriveInBackground() {
  // The program's signals are for its own threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  const PlainLock lock(&mutex_);
  const auto is_free = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !driving() && waiters_ == 0;
  };
  // Sleeps for `slice`, but no longer than the session lasts or, if `until_needed`, is idle.
  const auto rest = [&](Duration slice, bool until_needed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Clock::time_point end = Clock::now() + slice;
    while (link_ != nullptr && !(until_needed && IsBusy() && is_free())) {
      if (!needed_.WaitUntil(mutex_, end)) return;
    }
  };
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
      rest(kBurstSlice, /*until_needed=*/false);
      continue;
    }
    rest(kIdleSlice, /*until_needed=*/true);
    if (link_ == nullptr || !is_free()) continue;
    WriteIfPossible();
    Drive(Duration::zero(), IsBusy() ? kIdleSlice : Duration::zero());
  }
}

// Every later use of the session fails with `ending_`, so these errors need no other way out.
void Connection::End() {
  ending_.Update(link_->ending());
  link_.reset();
  outbox_.Clear();
  for (const std::shared_ptr<PendingReply>& pending : unanswered_) {
    pending->status_ = ending_;
    pending->done_ = true;
  }
  unanswered_.clear();
  needed_.NotifyAll();
}

void Connection::RunCallback(const char* name, absl::FunctionRef<void()> callback) {
  std::string what = "an exception that is not a std::exception";
  try {
    return callback();
  } catch (const std::exception& error) {
    what = error.what();
  } catch (...) {
    // An exception of another language, such as that which ends a thread, must go on.
    if (std::current_exception() == nullptr) throw;
  }
  unseen_->Add(Failure(ErrorKind::kRaised, "the callback ", name, " threw: ", what),
               {.id = 0, .thread = {}});
}

void Connection::Print(const std::function<void(std::string_view)>& print, int fd,
                       const std::string& text) {
  if (text.empty()) return;
  if (!print) return WriteAll(fd, text).IgnoreError();
  RunCallback(fd == STDOUT_FILENO ? "on_stdout" : "on_stderr", [&] { print(text); });
}

void Connection::PrintMessage(const std::string& text) {
  Print(options_.on_stderr, STDERR_FILENO, text);
}

void Connection::ReportProgress(uint64_t done, uint64_t total) {
  if (!options_.on_progress || total <= wire::kChunkSize) return;
  RunCallback("on_progress", [&] { options_.on_progress(done, total); });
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
    ReportProgress(size - data_left_, size);
    if (data_left_ == 0) EndReply();
    return absl::OkStatus();
  }

  Print(options_.on_stdout, STDOUT_FILENO, response_->standard_output());
  Print(options_.on_stderr, STDERR_FILENO, response_->standard_error());
  {
    const PlainLock lock(&mutex_);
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
    PendingReply& running = *due_[answered_];
    if (running.id() != response_->progress().id()) return nonsense();
    RunCallback("on_progress", [&] { running.OnProgress(response_->progress()); });
  }
  return absl::OkStatus();
}

// False if no operation is due this reply.
bool Connection::BeginReply(v1::Reply& reply) {
  if (receiving_ != nullptr || due_[answered_]->id() != reply.id()) return false;
  receiving_ = due_[answered_];
  reply_ = reply.more_data() == 0 ? &reply : &(long_reply_ = std::move(reply));
  if (reply_->error().kind() == v1::Error::CRASHED) {
    reply_->mutable_error()->set_message(backtraces_.WithSourceLines(reply_->error().message()));
  }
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
  const bool is_question = reply_->has_question();
  PendingReply& pending = *std::exchange(receiving_, nullptr);
  if (pending.status_.ok()) pending.status_ = pending.OnReply(*reply_);
  if (!is_question) {
    ++answered_;
    return;
  }
  const PlainLock lock(&mutex_);
  pending.asked_ = pending.status_.ok();
}

}  // namespace farcall::client
