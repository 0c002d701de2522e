"""Whole programs on a device."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO

from farcall import _core
from farcall._session import Session, StrPath, paths, words
from farcall._values import nanoseconds


def run(
    session: Session,
    program: StrPath,
    *args: StrPath,
    input: bytes = b"",
    capture_output: bool = False,
    send: StrPath | Sequence[StrPath] = (),
    fetch: StrPath | Sequence[StrPath] = (),
    env: Mapping[str, str] | None = None,
    wrap: str | Sequence[str] = (),
    timeout: float | None = None,
    sources: StrPath | Sequence[StrPath] = (),
    cflags: str | Sequence[str] = (),
    cc: str | Sequence[str] = (),
    sysroot: StrPath = "",
) -> subprocess.CompletedProcess[bytes]:
    """Runs an executable, a script or source on the device, as `subprocess.run` would here.

    `send` and `fetch` are files and folders that go there first and come back afterwards. `env`
    adds to the sandbox's own few variables. `wrap` is a command on the device that is given the
    program, such as "valgrind -q". The last four are those of `Session.load`.
    """
    fields = {
        "program": program,
        "args": args,
        "send": paths(send),
        "fetch": paths(fetch),
        "names": list(env or {}),
        "values": list((env or {}).values()),
        "wrap": words(wrap),
        "timeout": 0 if timeout is None else nanoseconds(timeout),
        "sources": paths(sources),
        "cflags": words(cflags),
        "cc": words(cc),
        "sysroot": sysroot,
    }
    with contextlib.ExitStack() as stack:
        stdin, *captured = (
            stack.enter_context(tempfile.TemporaryFile()) for _ in range(3 if capture_output else 1)
        )
        stdin.write(input)
        stdin.seek(0)
        sys.stdout.flush()
        output, errors = [file.fileno() for file in captured] or [1, 2]
        status, signal = _core.run_program(session, fields, stdin.fileno(), output, errors)
        command = [os.fspath(word) for word in (program, *args)]
        return subprocess.CompletedProcess(command, -signal or status, *map(_whole, captured))


def _whole(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
