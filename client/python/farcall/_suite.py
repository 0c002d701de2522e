"""Suites: a list of benchmarks, and whether any has become slower."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from farcall import _core
from farcall._results import Record, record
from farcall._session import Session, StrPath
from farcall._tune import text_in
from farcall._workload import _session

Status: TypeAlias = Literal["passed", "new", "cannot_tell", "slower", "failed"]


@dataclasses.dataclass(frozen=True)
class SuiteRow:
    """One benchmark, at one point of its sweep."""

    name: str
    status: Status
    message: str  # Why it has not passed.
    # None if it failed. In a comparison, side A is the earlier one.
    record: Record | None = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class SuiteResult:
    """What `suite` found. It prints as a table, and is true only if the suite passed."""

    status: Status  # The worst of the rows'. With no gate, it is "passed" or "failed".
    rows: list[SuiteRow]
    _texts: dict[str, str] = dataclasses.field(repr=False, compare=False)

    def format(
        self, format: Literal["table", "json", "markdown", "junit", "html"] = "table"
    ) -> str:
        """The result as one document."""
        return text_in(self._texts, format)

    def save(self, path: StrPath) -> None:
        """Writes a .json, .md, .xml, .html or .txt file. The JSON can be a later run's baseline."""
        _core.write_text(path, self._texts[_core.suite_format_of(path)])

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __str__(self) -> str:
        return self.format().rstrip()


def suite(
    session: Session,
    path: StrPath,
    *,
    against: str = "",
    baseline: StrPath = "",
    fail_if_slower: float | None = None,
    only: str | Iterable[str] = (),
    on_progress: Callable[[int, int, str], object] | None = None,
) -> SuiteResult:
    """Runs the benchmarks of a TOML file.

        assert farcall.suite(session, "bench.toml", against="main", fail_if_slower=0.03)

    against: A git revision, which is timed by turns with the working tree.
    baseline: In place of that, the JSON of an earlier run on the same kind of device.
    fail_if_slower: The gate, as a fraction.
    only: The names of the benchmarks to run. By default, all are.
    on_progress: Gets the rows that are done, their total, and the name of the next.

    A benchmark that fails raises nothing: it is a row of the result.
    """
    fields = {
        "against": against,
        "baseline": baseline,
        "fail_if_slower": fail_if_slower,
        "only": [only] if isinstance(only, str) else list(only),
        "on_progress": on_progress,
    }
    texts, records = _core.run_suite(_session(session), path, fields)
    found = json.loads(texts["json"])
    rows = [
        SuiteRow(row["name"], row["status"], row["message"], record(times) if times else None)
        for row, times in zip(found["benchmarks"], records, strict=True)
    ]
    return SuiteResult(found["status"], rows, texts)
