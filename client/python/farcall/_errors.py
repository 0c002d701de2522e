"""One exception class for each kind of failure."""

from typing import ClassVar


class Error(Exception):
    """The base of Farcall's exceptions. `kind` is the failure's name in the CLI's JSON."""

    kind: ClassVar[str]


class BadArgumentError(Error, ValueError):
    """An argument has the wrong type, shape or value. The function did not run."""

    kind = "bad_argument"


class NotFoundError(Error, LookupError):
    """There is no such module, function or file."""

    kind = "not_found"


class BadModuleError(Error):
    """The file cannot be compiled for the device, or loaded on it."""

    kind = "bad_module"


class UnsupportedError(Error):
    """The server lacks the device, loader or feature."""

    kind = "unsupported"


class RaisedError(Error):
    """The function reported a failure."""

    kind = "raised"


class CrashedError(Error):
    """The function ended its process. The session goes on with a new worker."""

    kind = "crashed"


class TimedOutError(Error, TimeoutError):
    """The operation ran past its timeout. The session goes on with a new worker."""

    kind = "timed_out"


class CancelledError(Error):
    """`Session.cancel`, or Ctrl-C in another thread, stopped the operation."""

    kind = "cancelled"


class WrongResultError(Error):
    """A benchmark's check found that the function's result is wrong."""

    kind = "wrong_result"


class LostError(Error):
    """The value went with a worker that died. Make it again."""

    kind = "lost"


class OverQuotaError(Error):
    """The operation needs more than the server gives one session."""

    kind = "over_quota"


class RefusedError(Error):
    """The server's owner does not allow the operation, or credentials were refused."""

    kind = "refused"


class UnavailableError(Error, ConnectionError):
    """The server cannot be reached, or the session has ended. Connect again."""

    kind = "unavailable"


class InternalError(Error):
    """A fault in Farcall, or in the machine under the server."""

    kind = "internal"


# Tracebacks and pickles then give the public name.
for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = "farcall"
