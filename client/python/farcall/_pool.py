"""Pools: waiting for a device, and spreading jobs over many."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from farcall import _core
from farcall._errors import BadArgumentError, Error
from farcall._session import Progress, Session, StrPath
from farcall._values import nanoseconds

Job = TypeVar("Job")
Result = TypeVar("Result")

_DEFAULT_WAIT = 600.0


@dataclasses.dataclass(frozen=True)
class PoolStatus:
    """A pool's devices, by address, and its queue, with the next to be served first."""

    @dataclasses.dataclass(frozen=True)
    class Device:
        """A server that has registered."""

        address: str
        labels: dict[str, str]
        holder: str | None
        held_since: int | None  # Unix time, in seconds.

    @dataclasses.dataclass(frozen=True)
    class Waiter:
        """A request in the queue."""

        client: str
        priority: int
        labels: dict[str, str]

    devices: list[Device]
    queue: list[Waiter]


class PooledSession(Session):
    """The only session on its device, which is free again when the session ends.

    `labels` are the device's.
    """

    __slots__ = ("labels",)
    labels: dict[str, str]

    def __enter__(self) -> PooledSession:
        return self

    def _on_device(self, labels: dict[str, str]) -> None:
        self.labels = labels
        self._address = labels["address"]


def _request(labels: Mapping[str, str] | None, priority: int, wait: float) -> _core.PoolRequest:
    if not wait >= 0:
        raise BadArgumentError(f"wait must be a number of seconds, 0 or more, not {wait!r}")
    if not -(2**31) <= priority < 2**31:
        raise BadArgumentError(f"the priority {priority} does not fit in 32 bits")
    if not all(isinstance(text, str) for pair in (labels or {}).items() for text in pair):
        raise BadArgumentError(f"the keys and values of labels must be strings: {labels!r}")
    return _core.PoolRequest(dict(labels or {}), priority, int(min(wait * 1e9, 2**62)))


class Pool:
    """The devices whose servers have registered in etcd under `name`. It is thread-safe.

    `etcd` is one or more endpoints, joined by commas; by default $FARCALL_ETCD. `etcd_credentials`
    is a folder for etcd; by default $FARCALL_ETCD_CREDENTIALS. `credentials` is for the devices,
    as in `connect`. It must give TLS, unless `insecure`. Making a Pool does not wait for etcd.
    """

    def __init__(
        self,
        name: str,
        *,
        etcd: str | None = None,
        etcd_credentials: StrPath | None = None,
        credentials: StrPath | None = None,
        insecure: bool = False,
    ) -> None:
        self._name = name
        self._credentials = credentials or ""
        self._where = (name, etcd or "", etcd_credentials or "", insecure)
        self._pool = _core.Pool(*self._where)

    def __repr__(self) -> str:
        return f"<farcall.Pool {self._name}>"

    def status(self) -> PoolStatus:
        """The devices, their holders and the queue. Waits."""
        devices, queue = self._pool.status()
        return PoolStatus(
            [
                PoolStatus.Device(address, labels, holder or None, since if holder else None)
                for address, labels, holder, since in devices
            ],
            [PoolStatus.Waiter(*waiter) for waiter in queue],
        )

    def acquire(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        priority: int = 0,
        wait: float = _DEFAULT_WAIT,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> PooledSession:
        """Waits its turn for a device that has all of `labels`, and opens a session on it.

        The higher `priority` goes first, and equals go in the order that they came. After `wait`
        seconds it raises `UnavailableError`; with 0 it takes only a free device. `timeout` and
        `progress` are those of `connect`.
        """
        request = _request(labels, priority, wait)
        timeout_ns = 0 if timeout is None else nanoseconds(timeout)
        session = PooledSession(self._name, progress)
        session._on_device(self._pool.acquire(session, request, self._credentials, timeout_ns))
        return session

    def map(
        self,
        function: Callable[[PooledSession, Job], Result],
        jobs: Iterable[Job],
        labels: Mapping[str, str] | None = None,
        *,
        priority: int = 0,
        wait: float = _DEFAULT_WAIT,
        timeout: float | None = None,
    ) -> list[concurrent.futures.Future[Result]]:
        """Calls `function(session, job)` for each job, on a thread for each device that it gets.

        It waits for them all. Each future is done, with what its job returned or raised. A result
        must not be a value on the device, because the session ends.

        A job whose device is lost is run again, three times in all. One that fails in any other
        way is not. If no device can be had, the jobs that are left fail with the reason. The
        options are those of `acquire`.
        """
        listed = list(jobs)
        timeout_ns = 0 if timeout is None else nanoseconds(timeout)
        batch = _core.Batch(self._pool, len(listed), _request(labels, priority, wait))
        futures = [concurrent.futures.Future[Result]() for _ in listed]

        def serve(session: PooledSession, job: int | None) -> None:
            with session:
                while job is not None:
                    futures[job] = future = concurrent.futures.Future[Result]()
                    failure = ""
                    try:
                        future.set_result(function(session, listed[job]))
                    except BaseException as error:
                        future.set_exception(error)
                        failure = getattr(error, "kind", "?") if isinstance(error, Error) else "?"
                    job = batch.finish(session, job, failure)

        running: dict[threading.Thread, PooledSession] = {}
        why_not_run = None
        try:
            try:
                while True:
                    session = PooledSession(self._name, None)
                    if not (start := batch.recruit(session, self._credentials, timeout_ns)):
                        break
                    session._on_device(start[0])
                    thread = threading.Thread(target=serve, args=(session, start[1]))
                    running = {other: used for other, used in running.items() if other.is_alive()}
                    running[thread] = session
                    thread.start()
            except Error as error:
                why_not_run = error
            for thread in running:
                thread.join()
        except BaseException:  # Ctrl-C
            batch.stop()
            for session in running.values():
                session.close()
            raise
        for future in futures:
            if not future.done():
                future.set_exception(why_not_run)
        return futures
