#include "common/value/status.h"

#include <cerrno>
#include <system_error>

namespace farcall {
namespace {

struct Kind {
  ErrorKind kind;
  absl::StatusCode code;
  std::string_view name;
};

constexpr Kind kKinds[] = {
    {ErrorKind::kInternal, absl::StatusCode::kInternal, "internal"},
    {ErrorKind::kBadArgument, absl::StatusCode::kInvalidArgument, "bad_argument"},
    {ErrorKind::kNotFound, absl::StatusCode::kNotFound, "not_found"},
    {ErrorKind::kRaised, absl::StatusCode::kUnknown, "raised"},
    {ErrorKind::kCrashed, absl::StatusCode::kAborted, "crashed"},
    {ErrorKind::kTimedOut, absl::StatusCode::kDeadlineExceeded, "timed_out"},
    {ErrorKind::kCancelled, absl::StatusCode::kCancelled, "cancelled"},
    {ErrorKind::kOverQuota, absl::StatusCode::kResourceExhausted, "over_quota"},
    {ErrorKind::kLost, absl::StatusCode::kDataLoss, "lost"},
    {ErrorKind::kBadModule, absl::StatusCode::kFailedPrecondition, "bad_module"},
    {ErrorKind::kUnsupported, absl::StatusCode::kUnimplemented, "unsupported"},
    {ErrorKind::kWrongResult, absl::StatusCode::kOutOfRange, "wrong_result"},
    {ErrorKind::kRefused, absl::StatusCode::kPermissionDenied, "refused"},
    {ErrorKind::kUnavailable, absl::StatusCode::kUnavailable, "unavailable"},
};

// What is not in the table counts as the first row.
template <typename T>
const Kind& Find(T Kind::*column, T wanted) {
  for (const Kind& row : kKinds) {
    if (row.*column == wanted) return row;
  }
  return kKinds[0];
}

ErrorKind KindOfErrno(int number) {
  switch (number) {
    case ENOENT:
      return ErrorKind::kNotFound;
    case ENOSPC:
    case EDQUOT:
    case ENOMEM:
    case EMFILE:
      return ErrorKind::kOverQuota;
    case EACCES:
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return ErrorKind::kBadArgument;
    default:
      return ErrorKind::kInternal;
  }
}

}  // namespace

absl::StatusCode CodeOf(ErrorKind kind) { return Find(&Kind::kind, kind).code; }

ErrorKind KindOf(const absl::Status& status) { return Find(&Kind::code, status.code()).kind; }

std::string_view NameOf(ErrorKind kind) { return Find(&Kind::kind, kind).name; }

absl::Status ErrnoFailure(std::string_view doing) {
  const int number = errno;
  return Failure(KindOfErrno(number), doing, ": ", std::generic_category().message(number));
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return absl::Status(status.code(), Cat(context, ": ", status.message()));
}

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw Error(KindOf(status), Cat(status.message()));
}

}  // namespace farcall
