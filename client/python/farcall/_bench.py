"""The options and results of `Function.bench` and `compare`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

# A result shows its mean beside its median when they differ by more than this fraction.
_NOTABLE = 0.02


class BenchOptions(TypedDict, total=False):
    """The keyword arguments of `Function.bench` and `compare`. Times are in seconds.

    precision: Sampling ends when the median's interval is within this fraction of it (0.01),
    budget: or when this much time is spent (2). A comparison ends at its verdict, or after 30.
    warmup: The warm-up's length. By default it lasts until the times have settled.
    margin: In a comparison, times within this fraction of each other are the same (0.01).
    confidence: The chance that all of a comparison's intervals hold (0.99).
    gate: The fraction that you will give to `Results.gate`. A comparison then ends as soon as its
        interval is on one side of 1 + gate, whatever the verdict.
    number, repeat: Fix the calls in a sample, and the samples, as in TVM's time_evaluator.
    min_repeat: A shorter sample is thrown away, and `number` is raised.
    cooldown: A pause after the first sample, and after every `repeats_to_cooldown` more (1).
    cold_cache: Empties the device's caches before each sample.
    restore: Whether each call gets the first contents of the tensors that the function changes.
        It is true by default, except with `in_place`.
    vary_inputs: Whether small tensors that the server filled with random numbers are shuffled
        before each call. By default they are if the function is quicker on inputs that repeat.
    cpus: Pins the worker's threads to these CPUs.
    threads: Sets OMP_NUM_THREADS and its like, in a fresh worker.
    fresh_worker: Runs in a new process, where the module has fresh globals.
    in_place: Gives the function your own tensors, not copies, and checks nothing.
    device: The accelerator whose clock times it. By default, the one that has its tensors.
    flops, bytes: The work of one call, in the signature's dimensions: "2*m*n*k".
    expect: What a call should return. Anything else is a `WrongResultError`.
    reference: A function that gives the right results. A `Function` runs in another worker.
        Any other callable runs here, on NumPy's arrays or PyTorch's tensors.
    reference_on_device: It gets its tensors on the CPU, unless it is a kernel or this is set.
    rtol, atol: A number is right if |actual - expected| <= atol + rtol * |expected|.
    skip: Results that no check looks at, and `expect` leaves out. Each is named by its parameter,
        by "result" if it is the function's own, or by its position.
    lengths: For an output that is only partly written, the result that has its length.
    """

    precision: float
    budget: float | None
    warmup: float | None
    margin: float
    confidence: float
    gate: float | None
    number: int
    repeat: int
    min_repeat: float
    cooldown: float
    repeats_to_cooldown: int
    cold_cache: bool
    restore: bool | None
    vary_inputs: bool | None
    cpus: Sequence[int]
    threads: int
    fresh_worker: bool
    in_place: bool
    device: str | None
    flops: str
    bytes: str
    expect: object
    reference: Callable[..., object] | None
    reference_on_device: bool
    rtol: float | None
    atol: float | None
    skip: Sequence[str]
    lengths: Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Conditions:
    """The state of the machine while the samples ran. What it does not report is None."""

    cpu: str
    emulated: bool
    governor: str | None
    frequency_hz: float | None
    temperature_c: float | None
    steal_fraction: float | None  # Of the time, given by a hypervisor to other machines.
    wait_fraction: float | None  # Of the time, ready to run while another process had the CPU.
    context_switches: int | None  # Involuntary ones.
    counters: dict[str, float]  # For one call: "cycles", "instructions" and so on.
    runtime: str | None  # Of a model: what ran it,
    threads: int | None  # and on how many threads.
    accelerator: str | None  # The name of the one that had the tensors, if one did.
    accelerator_frequency_hz: float | None
    accelerator_memory_frequency_hz: float | None
    accelerator_temperature_c: float | None
    accelerator_throttling: str | None  # What held its clocks down, if anything did.


@dataclasses.dataclass(frozen=True, repr=False)
class BenchResult:
    """How long a function takes. Every time is that of one call."""

    median_ns: float
    ci_ns: tuple[float, float]  # 95%, for the median, across the rounds.
    mean_ns: float  # Of the samples as they are.
    min_ns: float
    max_ns: float
    iqr_ns: float  # From the first quartile to the third.
    outliers: int  # Samples more than 3 times that outside the quartiles. They are kept.
    samples_ns: list[float]  # In the order taken.
    number: int  # Calls in the last sample.
    warmup_calls: int
    checks: int  # Calls whose results were compared with `expect` or `reference`.
    stop_reason: Literal["precision", "budget", "repeat", "sample_limit"]
    dimensions: dict[str, int]
    gflops: float | None
    gbytes_per_s: float | None
    conditions: Conditions
    warnings: list[str]
    # The mean without the time that the host gave to others. Unlike the median, it counts a cost
    # that only some calls have. Verdicts use it. A server of version 0.1.0 does not measure it.
    net_mean_ns: float | None = None
    net_mean_ci_ns: tuple[float, float] | None = None  # 95%.
    # The tensors that got their first contents before each call.
    restored: list[str] = dataclasses.field(default_factory=list)
    # Those whose elements got a new order before each call.
    shuffled: list[str] = dataclasses.field(default_factory=list)
    rounds: int = 1  # The placements of tensors and stack that were sampled.
    workers: int = 1  # The processes that were sampled.
    # By what fraction one placement was slower than another, if that was notable and repeatable.
    placement_effect: float | None = None
    # The function's own result on your inputs, such as a size or an error code.
    returned: bool | int | float | str | None = None
    peak_memory_bytes: int | None = None  # Of a whole program.

    def __repr__(self) -> str:
        low, high = map(_duration, self.ci_ns)
        parts = [f"{_duration(self.median_ns)} (95%: {low} to {high})"]
        mean = self.net_mean_ns
        if mean is not None and abs(mean - self.median_ns) > _NOTABLE * self.median_ns:
            parts.append(f"mean {_duration(mean)}")
        if self.gflops is not None:
            parts.append(f"{self.gflops:.4g} GFLOP/s")
        if self.gbytes_per_s is not None:
            parts.append(f"{self.gbytes_per_s:.4g} GB/s")
        parts.append(f"{len(self.samples_ns)} samples")
        if self.returned is not None:
            parts.append(f"returned {self.returned!r}")
        return _summary(self, ", ".join(parts))


@dataclasses.dataclass(frozen=True, repr=False)
class CompareResult:
    """What function B is, next to function A."""

    ratio: float  # B's net mean time over A's.
    ci: tuple[float, float]  # At `confidence`.
    verdict: Literal["faster", "slower", "same", "inconclusive"]
    a: BenchResult
    b: BenchResult  # Its sample i was taken in the same block as a's.
    warnings: list[str]
    verdict_withheld: bool = False  # The machine was too noisy to trust `ci`.
    margin: float = 0.01
    confidence: float = 0.99

    def __repr__(self) -> str:
        interval = f"{100 * self.confidence:g}%: {self.ci[0]:.3f} to {self.ci[1]:.3f}"
        return _summary(self, f"{self.verdict}: B takes {self.ratio:.3f} of A's time ({interval})")


def _duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if ns >= size:
            return f"{ns / size:.4g} {unit}"
    return f"{ns:.4g} ns"


def _summary(result: BenchResult | CompareResult, figures: str) -> str:
    notes = list(result.warnings)
    if isinstance(result, CompareResult):
        notes += [f"A: {note}" for note in result.a.warnings]
        notes += [f"B: {note}" for note in result.b.warnings]
    warnings = "".join(f"; warning: {note}" for note in notes)
    return f"<farcall.{type(result).__name__} {figures}{warnings}>"


def bench_result(fields: dict[str, Any]) -> BenchResult:
    """The record for what the extension reports."""
    fields["conditions"] = Conditions(**fields["conditions"])
    return BenchResult(**fields)


def compare_result(fields: dict[str, Any]) -> CompareResult:
    """The record for what the extension reports."""
    fields.update(a=bench_result(fields["a"]), b=bench_result(fields["b"]))
    return CompareResult(**fields)
