"""The results of timing a workload: formats, files, and the gate against regressions."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Literal, TypeAlias

from farcall import _core
from farcall._bench import BenchResult, CompareResult, bench_result, compare_result

Format: TypeAlias = Literal["table", "json", "csv", "google-benchmark", "html"]


@dataclasses.dataclass(frozen=True)
class RecordSide:
    """One function that was timed."""

    module: str
    function: str
    cflags: str  # The compiler flags that were given.
    controls: str  # The options that change what is measured, as the command line spells them.
    commands: list[list[str]] = dataclasses.field(repr=False)  # Those that built the module.
    server: str | None  # Its address, if `farcall bench --all` made the record.
    result: BenchResult
    compiler: str = ""  # Its name and version, if that is known.


@dataclasses.dataclass(frozen=True)
class Record:
    """One benchmark or comparison, at one point of a sweep, with what it was of."""

    date: str  # ISO 8601, in UTC.
    device: str
    server_version: str
    arguments: list[str]
    point: dict[str, int]  # The dimensions that the sweep varies.
    sides: list[RecordSide]  # Two if there is a comparison, and else one.
    comparison: CompareResult | None
    _json: str = dataclasses.field(repr=False, compare=False)

    @property
    def result(self) -> BenchResult:
        """The times of the function, or of side A."""
        return self.sides[0].result


def record(fields: dict[str, Any]) -> Record:
    """The record for what the extension reports."""
    fields["sides"] = [
        RecordSide(**{**side, "result": bench_result(side["result"])}) for side in fields["sides"]
    ]
    if fields["comparison"] is not None:
        fields["comparison"] = compare_result(fields["comparison"])
    return Record(**fields)


@dataclasses.dataclass(frozen=True)
class GateResult:
    """What `Results.gate` found. It is true only if the gate was passed."""

    status: Literal["passed", "slower", "cannot_tell"]
    reasons: list[str]  # One line for each record that did not pass.

    def __bool__(self) -> bool:
        return self.status == "passed"


class Results(list[Record]):
    """A list of records, which prints as a table. `Results([*a, *b])` joins two."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Results:
        """Reads a JSON file that `save` or the command line wrote."""
        return cls(map(record, _core.read_results(path)))

    def _texts(self) -> list[str]:
        return [each._json for each in self]

    def format(self, format: Format = "table") -> str:
        """The records as one document."""
        return _core.format_results(self._texts(), format)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON to a .json file, CSV to a .csv file, and an HTML page to any other."""
        _core.save_results(self._texts(), path)

    @property
    def warnings(self) -> list[str]:
        """The records' warnings. Of those that differ only in their figures, the first is kept."""
        return _core.warnings_of(self._texts()) if self else []

    def gate(self, fraction: float) -> GateResult:
        """Passes only if every comparison shows that B is at most `fraction` slower than A.

        In a test, write `assert results.gate(0.03)`, and give `compare` the same `gate`.
        """
        return GateResult(*_core.gate(self._texts(), fraction))

    def __str__(self) -> str:
        if not self:
            return "no results"
        return "\n".join([self.format().rstrip(), *(f"warning: {each}" for each in self.warnings)])


def report(*paths: str | os.PathLike[str], format: Format = "html") -> str:
    """The records of several JSON files as one document, as `farcall report` makes it."""
    return _core.report(paths, format)
