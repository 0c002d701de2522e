"""`time_evaluator`'s controls and result, over `farcall.Function.bench`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import farcall

# The one `f_preproc` that TVM provides.
CACHE_FLUSH = "cache_flush_cpu_non_first_arg"


class BenchmarkResult:
    """The mean time of a call in each repeat, in seconds, and a summary of those."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean = float(np.mean(results))
        self.median = float(np.median(results))
        self.std = float(np.std(results))
        self.min = min(results)
        self.max = max(results)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"BenchmarkResult({fields})"

    def __str__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        return ", ".join(f"{name} {getattr(self, name) * 1e3:.4g} ms" for name in names)


def bench_options(
    number: int,
    repeat: int,
    min_repeat_ms: float,
    cooldown_interval_ms: float = 0,
    repeats_to_cooldown: int = 1,
    cache_flush_bytes: int = 0,
    f_preproc: str = "",
) -> dict[str, Any]:
    """The options with which `bench` does what TVM's timer does with these."""
    if number < 1 or repeat < 1:
        raise farcall.BadArgumentError(
            f"number and repeat must be at least 1, but are {number} and {repeat}"
        )
    if f_preproc not in ("", CACHE_FLUSH):
        raise farcall.UnsupportedError(f"f_preproc can only be {CACHE_FLUSH!r}, not {f_preproc!r}")
    return {
        "number": number,
        "repeat": repeat,
        "min_repeat": min_repeat_ms / 1e3,
        "cooldown": cooldown_interval_ms / 1e3,
        "repeats_to_cooldown": repeats_to_cooldown,
        "cold_cache": bool(f_preproc) or cache_flush_bytes > 0,
        "in_place": True,
    }


def seconds_per_call(
    function: farcall.Function, args: Sequence[object], options: dict[str, Any]
) -> list[float]:
    """One time for each repeat."""
    return [sample / 1e9 for sample in function.bench(*args, **options).samples_ns]
