// Joins the two ways of failing. Inside Farcall an error is an absl::Status, whose code stands for
// one ErrorKind. The installed headers, which must not need abseil, throw farcall::Error.
#ifndef FARCALL_COMMON_VALUE_STATUS_H_
#define FARCALL_COMMON_VALUE_STATUS_H_

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "farcall/error.h"

#define FARCALL_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define FARCALL_JOIN_(a, b) a##b
#define FARCALL_JOIN(a, b) FARCALL_JOIN_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FARCALL_ASSIGN_OR_RETURN_(maybe, target, expression) \
  auto maybe = (expression);                                 \
  if (!maybe.ok()) return std::move(maybe).status();         \
  target = *std::move(maybe)
// NOLINTEND(bugprone-macro-parentheses)
#define FARCALL_ASSIGN_OR_RETURN(target, ...) \
  FARCALL_ASSIGN_OR_RETURN_(FARCALL_JOIN(maybe_, __LINE__), target, (__VA_ARGS__))

namespace farcall {
namespace internal {

// Debian 12's absl::string_view is not std::string_view.
template <typename T>
decltype(auto) Piece(const T& piece) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return absl::string_view(piece.data(), piece.size());
  } else {
    return (piece);
  }
}

}  // namespace internal

// absl::StrCat, for std::string_view too.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(internal::Piece(pieces)...);
}

absl::StatusCode CodeOf(ErrorKind kind);
ErrorKind KindOf(const absl::Status& status);
// "bad_argument", "timed_out": the spelling in JSON.
std::string_view NameOf(ErrorKind kind);

template <typename... Pieces>
absl::Status Failure(ErrorKind kind, const Pieces&... pieces) {
  return absl::Status(CodeOf(kind), Cat(pieces...));
}

template <typename... Pieces>
absl::Status BadArgument(const Pieces&... pieces) {
  return Failure(ErrorKind::kBadArgument, pieces...);
}

// "`doing`: No such file or directory", from errno, with the kind that errno implies.
absl::Status ErrnoFailure(std::string_view doing);

// Puts "`context`: " before the message of a failure.
absl::Status WithContext(const absl::Status& status, std::string_view context);

void ThrowIfError(const absl::Status& status);

template <typename T>
T ValueOrThrow(absl::StatusOr<T> maybe) {
  ThrowIfError(maybe.status());
  return *std::move(maybe);
}

// Runs code that throws farcall::Error, and gives its result as a Status or StatusOr.
template <typename Body, typename R = std::invoke_result_t<Body>>
std::conditional_t<std::is_void_v<R>, absl::Status, absl::StatusOr<R>> Catch(Body&& body) {
  try {
    if constexpr (std::is_void_v<R>) {
      body();
      return absl::OkStatus();
    } else {
      return absl::StatusOr<R>(absl::in_place, body());
    }
  } catch (const Error& error) {
    return Failure(error.kind(), error.what());
  }
}

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_STATUS_H_
