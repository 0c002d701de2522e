"""Profiles: where a workload's time goes. The fields are those of farcall/profile.h."""

from __future__ import annotations

import dataclasses
import json
import pathlib
from typing import Any, Literal, Unpack

from farcall import _core
from farcall._bench import BenchOptions
from farcall._errors import BadArgumentError
from farcall._results import Record, Results, record
from farcall._session import Session, StrPath
from farcall._tune import text_in
from farcall._values import nanoseconds
from farcall._workload import Side, Workload, _session


@dataclasses.dataclass(frozen=True)
class FunctionShare:
    name: str
    library: str
    share: float  # Its own, without what it calls or has inlined.
    total_share: float
    inlined: bool


@dataclasses.dataclass(frozen=True)
class LineShare:
    file: str
    line: int
    function: str
    share: float
    text: str


@dataclasses.dataclass(frozen=True)
class InstructionShare:
    address: int
    text: str
    share: float
    file: str
    line: int


@dataclasses.dataclass(frozen=True)
class Remark:
    """What the compiler's vectoriser has said of a loop."""

    file: str
    line: int
    vectorized: bool
    text: str


@dataclasses.dataclass(frozen=True)
class HotCode:
    """An innermost loop that takes much of the time, or such code outside any loop."""

    function: str
    library: str
    is_loop: bool
    file: str
    line: int
    share: float
    remarks: list[Remark]
    instructions: list[InstructionShare] = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class MemoryLevel:
    name: str
    bytes: int
    gbytes_per_s: float


@dataclasses.dataclass(frozen=True)
class Roofline:
    """The device's limits, and where the function lies under them."""

    bound: Literal["memory", "compute", "unknown"]
    share_of_roof: float
    gflops: float | None
    gbytes_per_s: float
    threads: int
    dtype: str
    peak_gflops: float
    levels: list[MemoryLevel]
    level: int  # The index of the first that holds the function's tensors.


@dataclasses.dataclass(frozen=True)
class OperatorShare:
    name: str
    type: str
    inputs: list[str]
    outputs: list[str]
    index: int
    time_ns: float
    share: float
    backend: str
    fell_back: bool  # The fast delegate did not take it.


@dataclasses.dataclass(frozen=True)
class ModelCosts:
    inference_ns: float | None
    load_ns: float | None
    first_inference_ns: float | None
    peak_memory_bytes: int | None


@dataclasses.dataclass(frozen=True)
class KernelResources:
    """What an accelerator's driver tells of a kernel."""

    name: str
    registers: int | None
    local_bytes: int | None
    private_bytes: int | None
    spill_bytes: int | None
    block_threads: int | None
    most_block_threads: int | None
    warp_threads: int | None
    occupancy: float | None
    occupancy_limit: str
    upload_ns: float | None
    download_ns: float | None
    upload_bytes: int
    download_bytes: int


@dataclasses.dataclass(frozen=True)
class SideProfile:
    """The profile of one function. In each list of shares, the largest comes first."""

    module: str
    function: str
    median_ns: float
    sampler: Literal["perf", "timer"] | None
    samples: int
    calls: int
    call_ns: float
    busy_threads: float
    system_share: float
    functions: list[FunctionShare] = dataclasses.field(repr=False)
    lines: list[LineShare] = dataclasses.field(repr=False)
    operators: list[OperatorShare] = dataclasses.field(repr=False)
    hot_code: list[HotCode] = dataclasses.field(repr=False)
    counters: dict[str, float]
    why_no_counters: str
    roofline: Roofline | None
    model: ModelCosts | None
    kernel: KernelResources | None
    kept: str | None
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class ProfileChange:
    """The time in one call of a function or a type of operator, on each side."""

    name: str
    a_ns: float
    b_ns: float


@dataclasses.dataclass(frozen=True)
class ProfileResult:
    """The profiles at one point of a sweep."""

    record: Record = dataclasses.field(repr=False)  # Its calls ran with no sampling.
    sides: list[SideProfile]
    changes: list[ProfileChange]


class Profiles(list[ProfileResult]):
    """What `profile` gives: one result for each point of the sweep. It prints as a summary."""

    _documents: dict[str, bytes]

    def format(self, format: Literal["table", "json", "html"] = "table") -> str:
        """All the results as one document."""
        texts = {name: self._documents[name] for name in ("table", "json", "html")}
        return text_in(
            {name: text.decode(errors="replace") for name, text in texts.items()}, format
        )

    def save(self, path: StrPath) -> None:
        """Writes JSON to a .json file, pprof's format to a .pprof or .gz file, and else a page."""
        kinds = {".json": "json", ".pprof": "pprof", ".gz": "pprof"}
        kind = kinds.get(pathlib.PurePath(path).suffix.lower(), "html")
        _core.write_bytes(path, self._documents[kind])

    def __str__(self) -> str:
        warnings = Results(each.record for each in self).warnings
        return "\n".join([self.format().rstrip(), *(f"warning: {each}" for each in warnings)])


# The class of what each key of the JSON holds, alone or in a list.
_CLASSES: dict[str, type] = {
    "functions": FunctionShare,
    "lines": LineShare,
    "operators": OperatorShare,
    "hot_code": HotCode,
    "remarks": Remark,
    "instructions": InstructionShare,
    "roofline": Roofline,
    "levels": MemoryLevel,
    "model": ModelCosts,
    "kernel": KernelResources,
}


def _read(kind: type | None, value: Any) -> Any:
    if kind is None or value is None:
        return value
    if isinstance(value, list):
        return [_read(kind, each) for each in value]
    names = [field.name for field in dataclasses.fields(kind)]
    return kind(*(_read(_CLASSES.get(name), value[name]) for name in names))


def profile(
    session: Session,
    workload: Workload,
    b: Side | None = None,
    *,
    duration: float = 6.0,
    sampler: Literal["any", "perf", "timer"] = "any",
    roofs: Literal["kept", "fresh", "off"] = "kept",
    keep: StrPath = "",
    **options: Unpack[BenchOptions],
) -> Profiles:
    """Times a workload as `Workload.bench` does, and then says where its time goes.

        profiles = farcall.profile(session, sgemm, flops="2*m*n*k")
        print(profiles[0].sides[0].functions[0].name)

    b: Another implementation, which is compared with the workload's and profiled too.
    duration: The seconds of sampled calls, for each side.
    sampler: "any" is perf_event_open if the device allows it, and else a timer.
    roofs: Whether the device's peak rates may come from the cache, are measured anew, or left out.
    keep: A folder for the libraries that are built from source.

    The rest are `BenchOptions`, whose `flops` and `bytes` place the function on the roofline.
    """
    if not isinstance(workload, Workload):
        raise BadArgumentError(f"workload must be a farcall.Workload, not {workload!r}")
    if not isinstance(b, Side | None):
        raise BadArgumentError(f"b must be a farcall.Side, not {b!r}")
    fields = {
        "duration": nanoseconds(duration),
        "sampler": str(sampler),
        "roofs": str(roofs),
        "keep": keep,
        "bench": options,
    }
    others = [] if b is None else [workload._side(b)]
    documents, records = _core.profile(_session(session), workload._fields(), others, fields)
    found = json.loads(documents["json"])
    profiles = Profiles(
        ProfileResult(
            record(times),
            _read(SideProfile, [each["a"], each["b"]] if others else [each]),
            _read(ProfileChange, each.get("changes", [])),
        )
        for each, times in zip(found.get("results", [found]), records, strict=True)
    )
    profiles._documents = documents
    return profiles
