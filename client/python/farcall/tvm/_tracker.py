"""TVM's tracker, over pools. A key is a pool's name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

import farcall
from farcall._session import StrPath
from farcall.tvm._session import RPCSession, host_and_port

Result = TypeVar("Result")


class TrackerSession:
    """The pools of one etcd. `connect_tracker` makes one."""

    def __init__(self, open_pool: Callable[[str], farcall.Pool]) -> None:
        self._open_pool = open_pool
        self._pools: dict[str, farcall.Pool] = {}

    def _pool(self, key: str) -> farcall.Pool:
        if key not in self._pools:
            self._pools[key] = self._open_pool(key)
        return self._pools[key]

    def request(
        self, key: str, priority: int = 1, session_timeout: float = 0, max_retry: int = 5
    ) -> RPCSession:
        """Waits, with no limit, for a device of the pool `key`. It is held while the session lives.

        `session_timeout` is that of `connect`. A device that cannot be reached costs no try, so
        `max_retry` is not used.
        """
        session = self._pool(key).acquire(
            priority=priority, wait=math.inf, timeout=session_timeout or None
        )
        return RPCSession(session)

    def request_and_run(
        self,
        key: str,
        func: Callable[[RPCSession], Result],
        priority: int = 1,
        session_timeout: float = 0,
        max_retry: int = 2,
    ) -> Result:
        """Gives `func(session)`. It runs again if its device is lost, as in `farcall.Pool.map`."""
        (done,) = self._pool(key).map(
            lambda session, _: func(RPCSession(session)),
            [None],
            priority=priority,
            wait=math.inf,
            timeout=session_timeout or None,
        )
        return done.result()

    def close(self) -> None:
        """Closes the connections to etcd. Sessions go on."""
        self._pools.clear()


def connect_tracker(
    url: str,
    port: int,
    *,
    etcd_credentials: StrPath | None = None,
    credentials: StrPath | None = None,
    insecure: bool = False,
) -> TrackerSession:
    """`url` and `port` are etcd's. `url` may be several hosts, joined by commas.

    The options are those of `farcall.Pool`.
    """
    etcd = ",".join(host_and_port(host, port) for host in url.split(","))
    return TrackerSession(
        lambda key: farcall.Pool(
            key,
            etcd=etcd,
            etcd_credentials=etcd_credentials,
            credentials=credentials,
            insecure=insecure,
        )
    )
