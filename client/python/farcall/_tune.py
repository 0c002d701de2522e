"""Tuning: finding the fastest variant of a workload."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, Unpack

from farcall import _core
from farcall._bench import BenchOptions
from farcall._errors import BadArgumentError
from farcall._pool import _DEFAULT_WAIT, Pool, _request
from farcall._session import Session, StrPath
from farcall._values import nanoseconds
from farcall._workload import Workload, _session

Parameters: TypeAlias = Mapping[str, Iterable[object] | int | float]


@dataclasses.dataclass(frozen=True)
class TuneCandidate:
    """One value for each parameter, and what came of trying it."""

    defines: dict[str, str]
    status: Literal["ok", "compile_error", "crashed", "timed_out", "wrong_result", "failed"]
    message: str  # Why it is not "ok".
    median_ns: float | None  # Unless it was a finalist, it is from a few samples.
    gflops: float | None
    gbytes_per_s: float | None
    # Of a finalist: its time over the best's, from interleaved samples, and an interval for that.
    ratio: float | None
    ratio_ci: tuple[float, float] | None
    resumed: bool  # The store had it.


@dataclasses.dataclass(frozen=True)
class TuneProgress:
    """How far `tune` has come."""

    phase: Literal["compiling", "measuring", "final"]
    tried: int
    total: int | None
    finalists: int  # Those that are left, in the final.
    best_defines: dict[str, str]  # Empty until a candidate has worked.
    best_ns: float | None


@dataclasses.dataclass(frozen=True)
class TuneResult:
    """What `tune` found. It prints as a table."""

    best: TuneCandidate | None  # None if no candidate worked.
    # The finalists from the best down, then the others that worked, then those that failed.
    candidates: list[TuneCandidate] = dataclasses.field(repr=False)
    space_size: int | None  # How many meet the conditions, unless there were too many to count.
    device: str
    warnings: list[str]
    _texts: dict[str, str] = dataclasses.field(repr=False, compare=False)
    compiler: str = ""  # Its name and version, if anything was compiled.
    cflags: str = ""  # Those that every candidate was given.

    def format(self, format: Literal["table", "json", "csv", "html"] = "table") -> str:
        """The result as one document."""
        return text_in(self._texts, format)

    def save(self, path: StrPath) -> None:
        """Writes JSON to a .json file, CSV to a .csv file, and a page with plots to any other."""
        _core.write_text(path, self._texts[_core.result_format_of(path)])

    def __str__(self) -> str:
        return "\n".join([self.format().rstrip(), *(f"warning: {each}" for each in self.warnings)])


def text_in(texts: dict[str, str], format: str) -> str:
    """A result's text in one of its formats."""
    if format not in texts:
        raise BadArgumentError(f"{format!r} is not one of {', '.join(texts)}")
    return texts[format]


def _values(given: Iterable[object] | int | float) -> list[str]:
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    # C has no True.
    return [str(int(value) if isinstance(value, bool) else value) for value in values]


def _candidate(fields: dict[str, Any]) -> TuneCandidate:
    ci = fields["ratio_ci"]
    return TuneCandidate(**{**fields, "ratio_ci": ci and tuple(ci)})


def tune(
    session: Session | Pool,
    workload: Workload,
    defines: Parameters | None = None,
    *,
    flags: Parameters | None = None,
    launch: Parameters | None = None,
    where: str | Iterable[str] = (),
    time: float = 600.0,
    max_candidates: int = 0,
    jobs: int = 0,
    store: StrPath = "",
    on_progress: Callable[[TuneProgress], object] | None = None,
    labels: Mapping[str, str] | None = None,
    priority: int = 0,
    wait: float = _DEFAULT_WAIT,
    **options: Unpack[BenchOptions],
) -> TuneResult:
    """Finds the fastest variant of a workload, on a session or on the devices of a pool.

        result = farcall.tune(session, sgemm, {"MR": [2, 4], "NR": [8, 16]}, where="MR * NR < 64")

    defines: The values of each macro.
    flags: For each name, the choices of compiler flags: `{"OPT": ["-O2", "-O3 -funroll-loops"]}`.
    launch: Numbers that need no compiling, for the workload's grid, block and dims to name. A dim
        of the workload that has several values is varied too.
    where: Conditions that a candidate must meet.
    time: No new candidate is begun after this many seconds. The final follows.
    max_candidates: The most to try, counting those in the store. 0 means no limit.
    jobs: Compilers that run at once. 0 means one for each CPU.
    store: Each result is added to this file as it comes, and a later run goes on from there.
    on_progress: With a pool, it is called on other threads too, but never on two at once.
    labels, priority, wait: For a pool, as in `Pool.acquire`.

    The rest are `BenchOptions`, whose budget limits the final. A candidate that fails to compile,
    crashes, hangs or is wrong raises nothing: it is a row of the result.
    """
    if not isinstance(workload, Workload):
        raise BadArgumentError(f"workload must be a farcall.Workload, not {workload!r}")
    fields = {
        "parameters": [
            (str(name), _values(values), kind)
            for kind, given in enumerate([defines, flags, launch])
            for name, values in (given or {}).items()
        ],
        "where": [where] if isinstance(where, str) else list(where),
        "time": nanoseconds(time) or 2**62,
        "max_candidates": max_candidates,
        "jobs": jobs,
        "store": store,
        "on_progress": on_progress and (lambda *now: on_progress(TuneProgress(*now))),
        "bench": options,
    }
    if isinstance(session, Pool):
        request = _request(labels, priority, wait)
        texts = _core.tune_on_pool(
            *session._where, session._credentials, request, workload._fields(), fields
        )
    else:
        texts = _core.tune(_session(session), workload._fields(), fields)
    found = json.loads(texts["json"])
    candidates = [_candidate(each) for each in found["candidates"]]
    best = candidates[0] if found["best"] else None
    return TuneResult(
        best,
        candidates,
        found["space_size"],
        found["device"],
        found["warnings"],
        texts,
        found["compiler"],
        found["cflags"],
    )
