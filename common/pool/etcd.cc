#include "common/pool/etcd.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace farcall::etcd {
namespace {

// For one member. It leaves time to renew a lease at the next.
constexpr std::chrono::seconds kPatience{3};
constexpr std::chrono::seconds kRevocationTime{1};

absl::Status AwaitReply(Stream& stream, google::protobuf::MessageLite& reply,
                        const GiveUp& give_up) {
  std::string bytes;
  for (const auto end = Clock::now() + kPatience; Clock::now() < end;) {
    FARCALL_ASSIGN_OR_RETURN(const bool received, stream.Read(kSlice, bytes));
    if (received && reply.ParseFromString(bytes)) return absl::OkStatus();
    if (received) return absl::UnimplementedError("its answer is not etcd's");
    if (give_up && give_up()) return absl::CancelledError();
  }
  return absl::UnavailableError("it does not answer");
}

// Whether logging in again may help.
bool IsStaleLogin(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::StrContains(status.message(), "auth store") ||
         absl::StrContains(status.message(), "user name is empty");
}

// From gRPC's code and words.
absl::Status Explain(const absl::Status& status, const wire::Address& member, bool has_user) {
  const auto says = [&](const char* words) { return absl::StrContains(status.message(), words); };
  const std::string where = "etcd at " + member.ToString();
  if (absl::IsNotFound(status)) return WithContext(status, where);
  if (says("has been compacted"))
    return Failure(ErrorKind::kNotFound, where, ": ", status.message());
  if (says("not in peer certificate") || says("certificate verify failed") ||
      says("CERTIFICATE_VERIFY_FAILED")) {
    return Failure(ErrorKind::kRefused, "the certificate of ", where, " is not trusted (",
                   status.message(), ")");
  }
  if (IsStaleLogin(status) && !has_user) {
    return Failure(ErrorKind::kRefused, where, " wants a user; give a folder of credentials for ",
                   "etcd, with the files ", kUserFile, " and ", kPasswordFile);
  }
  if (absl::IsUnimplemented(status) || absl::IsPermissionDenied(status) ||
      absl::IsInvalidArgument(status) || absl::IsUnauthenticated(status)) {
    return Failure(ErrorKind::kRefused, where, " refuses: ", status.message());
  }
  return Failure(ErrorKind::kUnavailable, "cannot use ", where, " (", status.message(), ")");
}

}  // namespace

Keys OneKey(const std::string& key) {
  Keys keys;
  keys.set_first(key);
  return keys;
}

Keys KeysUnder(const std::string& folder) {
  Keys keys = OneKey(folder);
  keys.set_end(folder);
  ++keys.mutable_end()->back();
  return keys;
}

void RequireRevision(Transaction& transaction, const std::string& key, int64_t modified) {
  Transaction::Condition& condition = *transaction.add_conditions();
  condition.set_subject(Transaction::Condition::MODIFIED);
  condition.set_key(key);
  condition.set_revision(modified);
}

void Put(Transaction& transaction, const std::string& key, const std::string& value,
         int64_t lease) {
  Transaction::Put& put = *transaction.add_steps()->mutable_put();
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
}

void Erase(Transaction& transaction, const std::string& key) {
  *transaction.add_steps()->mutable_erase() = OneKey(key);
}

absl::StatusOr<Listing> Cluster::List(const Keys& keys, const GiveUp& give_up) {
  Listing listing;
  FARCALL_RETURN_IF_ERROR(Call("KV/Range", keys, listing, give_up).status());
  return listing;
}

absl::StatusOr<Outcome> Cluster::Commit(const Transaction& transaction, const GiveUp& give_up) {
  Outcome outcome;
  FARCALL_RETURN_IF_ERROR(Call("KV/Txn", transaction, outcome, give_up).status());
  return outcome;
}

// From now, and not from a revision: etcd serves a watch that starts in the past only every 100 ms.
absl::StatusOr<Watch> Cluster::Subscribe(const Keys& keys, const GiveUp& give_up) {
  Subscription subscription;
  *subscription.mutable_keys() = keys;
  Changes first;
  FARCALL_ASSIGN_OR_RETURN(Watch watch, Call("Watch/Watch", subscription, first, give_up));
  if (!first.ended()) return watch;
  // Its reason is the same for a login that has lapsed. A listing renews that, or else says more.
  FARCALL_RETURN_IF_ERROR(List(keys, give_up).status());
  return Failure(ErrorKind::kUnavailable, "etcd refuses a watch: ", first.reason());
}

absl::StatusOr<int64_t> Cluster::Grant(const GiveUp& give_up) {
  LeaseTerm term;
  term.set_seconds(kLeaseTime.count());
  Lease lease;
  FARCALL_RETURN_IF_ERROR(Call("Lease/LeaseGrant", term, lease, give_up).status());
  return lease.id();
}

absl::Status Cluster::Renew(int64_t lease, const GiveUp& give_up) {
  LeaseName name;
  name.set_id(lease);
  Lease renewed;
  FARCALL_RETURN_IF_ERROR(Call("Lease/LeaseKeepAlive", name, renewed, give_up).status());
  if (renewed.seconds() > 0) return absl::OkStatus();
  return Failure(ErrorKind::kNotFound, "the lease in etcd has expired");
}

void Cluster::Revoke(int64_t lease) {
  LeaseName name;
  name.set_id(lease);
  Outcome ignored;
  const Clock::time_point end = Clock::now() + kRevocationTime;
  Call("Lease/LeaseRevoke", name, ignored, [end] { return Clock::now() > end; }).IgnoreError();
}

absl::StatusOr<Usage> Cluster::GetUsage(const GiveUp& give_up) {
  Usage usage;
  FARCALL_RETURN_IF_ERROR(Call("Maintenance/Status", UsageRequest(), usage, give_up).status());
  return usage;
}

absl::Status Cluster::Compact(int64_t revision, const GiveUp& give_up) {
  Compaction compaction;
  compaction.set_revision(revision);
  Outcome ignored;
  return Call("KV/Compact", compaction, ignored, give_up).status();
}

std::shared_ptr<const Cluster::Member> Cluster::current() const {
  const absl::MutexLock lock(&mutex_);
  return current_;
}

absl::StatusOr<std::shared_ptr<const Cluster::Member>> Cluster::Dial(size_t index,
                                                                     const GiveUp& give_up) {
  const auto member = std::make_shared<Member>();
  member->index = index;
  member->channel = Channel::Open(access_.endpoints[index], access_);
  if (!access_.user.empty()) {
    Login login;
    login.set_user(access_.user);
    login.set_password(access_.password);
    Pass pass;
    const absl::Status status = AwaitReply(
        *member->channel->Start("Auth/Authenticate", "", login.SerializeAsString()), pass, give_up);
    if (!status.ok() && !absl::StrContains(status.message(), "is not enabled")) return status;
    // gRPC aborts on a header that is not text.
    if (std::ranges::all_of(pass.token(), absl::ascii_isgraph)) member->token = pass.token();
  }
  const absl::MutexLock lock(&mutex_);
  if (current_ == nullptr) current_ = member;
  return current_;
}

absl::StatusOr<Watch> Cluster::Call(const char* method, const Message& request, Message& reply,
                                    const GiveUp& give_up) {
  bool gave_up = false;
  const GiveUp ask = [&] {
    gave_up = give_up && give_up();
    return gave_up;
  };
  absl::Status failure;
  for (size_t dialled = 0; dialled < access_.endpoints.size();) {
    Watch call;
    call.cluster_ = this;
    call.member_ = current();
    const bool is_fresh = call.member_ == nullptr;
    size_t index = first_;
    const absl::Status status = [&]() -> absl::Status {
      if (is_fresh) {
        ++dialled;
        FARCALL_ASSIGN_OR_RETURN(call.member_, Dial(index, ask));
      }
      index = call.member_->index;
      call.stream_ =
          call.member_->channel->Start(method, call.member_->token, request.SerializeAsString());
      return AwaitReply(*call.stream_, reply, ask);
    }();
    if (status.ok() || absl::StrContains(status.message(), "etcdserver:")) was_reached_ = true;
    if (status.ok()) return call;
    if (gave_up) return Failure(ErrorKind::kCancelled, "cancelled by the client");
    failure = Explain(status, access_.endpoints[index], !access_.user.empty());
    const bool is_down = KindOf(failure) == ErrorKind::kUnavailable;
    if (!is_down && (is_fresh || !IsStaleLogin(status))) break;
    if (is_down) first_ = (index + 1) % access_.endpoints.size();
    const absl::MutexLock lock(&mutex_);
    if (current_ == call.member_) current_ = nullptr;
  }
  return failure;
}

absl::StatusOr<Changes> Watch::Next() {
  std::string bytes;
  const absl::StatusOr<bool> received = stream_->Read(kSlice, bytes);
  Changes changes;
  // A member that has gone silent is found out by the other calls, which move on from it.
  if (received.ok() && changes.ParseFromString(bytes) && !changes.ended() &&
      cluster_->current() == member_) {
    return changes;
  }
  return Failure(ErrorKind::kUnavailable, "the watch on etcd has ended");
}

}  // namespace farcall::etcd
