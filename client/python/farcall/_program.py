"""Whole programs on a device."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypedDict, Unpack

from farcall import _core
from farcall._bench import BenchOptions
from farcall._errors import BadArgumentError
from farcall._results import Results, record
from farcall._session import Session, StrPath, paths, words
from farcall._values import nanoseconds


class FinishedProgram(subprocess.CompletedProcess[bytes]):
    """What `subprocess.run` gives, and the backtrace of a crash, if there is one."""

    backtrace: str = ""


@dataclasses.dataclass(frozen=True)
class Program:
    """An executable, a script or source, with all that it needs to run on a device.

    `send` and `fetch` are files and folders that go there first and come back afterwards. `env`
    adds to the sandbox's own few variables. `wrap` is a command on the device that is given the
    program, such as "valgrind -q". With `alone`, the device's other sessions stop while it runs.
    The last four are those of `Session.load`.
    """

    file: StrPath
    args: Sequence[StrPath] = ()
    _: dataclasses.KW_ONLY
    send: StrPath | Sequence[StrPath] = ()
    fetch: StrPath | Sequence[StrPath] = ()
    env: Mapping[str, str] | None = None
    wrap: str | Sequence[str] = ()
    timeout: float | None = None
    alone: bool = False
    sources: StrPath | Sequence[StrPath] = ()
    cflags: str | Sequence[str] = ()
    cc: str | Sequence[str] = ()
    sysroot: StrPath = ""

    def run(
        self, session: Session, *, input: bytes = b"", capture_output: bool = False
    ) -> FinishedProgram:
        """Runs it on the device, as `subprocess.run` would here."""
        with contextlib.ExitStack() as stack:
            stdin, *captured = (
                stack.enter_context(tempfile.TemporaryFile())
                for _ in range(3 if capture_output else 1)
            )
            stdin.write(input)
            stdin.seek(0)
            sys.stdout.flush()
            output, errors = [file.fileno() for file in captured] or [1, 2]
            status, signal, backtrace = _core.run_program(
                session, self._fields(), stdin.fileno(), output, errors
            )
            command = [os.fspath(word) for word in (self.file, *self.args)]
            finished = FinishedProgram(command, -signal or status, *map(_whole, captured))
        finished.backtrace = backtrace
        return finished

    def bench(self, session: Session, **options: Unpack[BenchOptions]) -> Results:
        """Times it from its start to its exit, and measures its peak memory."""
        return _time(session, [self], options)

    def compare(
        self, session: Session, other: Program, *further: Program, **options: Unpack[BenchOptions]
    ) -> Results:
        """As `bench`, by turns with others. Each of those gives a record in which it is side B."""
        return _time(session, [self, other, *further], options)

    def _fields(self) -> dict[str, Any]:
        if isinstance(self.args, str):
            raise BadArgumentError("args must be a list or tuple of arguments, not a str")
        return {
            "program": self.file,
            "args": list(self.args),
            "send": paths(self.send),
            "fetch": paths(self.fetch),
            "names": list(self.env or {}),
            "values": list((self.env or {}).values()),
            "wrap": words(self.wrap),
            "timeout": 0 if self.timeout is None else nanoseconds(self.timeout),
            "alone": bool(self.alone),
            "sources": paths(self.sources),
            "cflags": words(self.cflags),
            "cc": words(self.cc),
            "sysroot": self.sysroot,
        }


class _ProgramOptions(TypedDict, total=False):
    send: StrPath | Sequence[StrPath]
    fetch: StrPath | Sequence[StrPath]
    env: Mapping[str, str] | None
    wrap: str | Sequence[str]
    timeout: float | None
    alone: bool
    sources: StrPath | Sequence[StrPath]
    cflags: str | Sequence[str]
    cc: str | Sequence[str]
    sysroot: StrPath


def run(
    session: Session,
    program: StrPath,
    *args: StrPath,
    input: bytes = b"",
    capture_output: bool = False,
    **options: Unpack[_ProgramOptions],
) -> FinishedProgram:
    """Runs a program once, as `subprocess.run` would here. The options are those of `Program`."""
    return Program(program, args, **options).run(
        session, input=input, capture_output=capture_output
    )


def _time(session: Session, programs: list[Program], options: BenchOptions) -> Results:
    fields = [program._fields() for program in programs]
    return Results(map(record, _core.time_programs(session, fields, options)))


def _whole(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
