"""Farcall's times for public ONNX models, over ONNX Runtime's own. Run it as ./dev bench onnx."""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from e2e.models.onnx_models import runtime_session
from e2e.models.public_onnx import MODELS

import farcall

WARM_UP = 2
CALLS = 3
ROUNDS_IN_A_LOAD = 15


def net_ns() -> int:
    """A clock that stops while this thread waits for a CPU, as that of Farcall's mean does."""
    return time.perf_counter_ns() - int(Path("/proc/thread-self/schedstat").read_text().split()[1])


def sides_of(session: farcall.Session, name: str, threads: int) -> dict[str, Callable[[], float]]:
    path, feeds = MODELS[name]()
    main = session.load(path).function("main", threads=threads)
    runtime = runtime_session(path, threads)

    def in_python() -> float:
        for _ in range(WARM_UP):
            runtime.run(None, feeds)
        begin = net_ns()
        for _ in range(CALLS):
            runtime.run(None, feeds)
        return (net_ns() - begin) / CALLS

    def in_farcall() -> float:
        return main.bench(*feeds.values(), number=1, repeat=CALLS, budget=0.02).net_mean_ns

    return {"farcall": in_farcall, "python": in_python}


def measure(session: farcall.Session, name: str, threads: int, loads: int) -> str:
    times: dict[str, list[float]] = {"farcall": [], "python": []}
    # Short rounds meet the same noise, and with new loads no side keeps a lucky place.
    for _ in range(loads):
        sides = sides_of(session, name, threads)
        for _ in range(ROUNDS_IN_A_LOAD):
            for side in random.sample(list(sides), len(sides)):
                times[side].append(sides[side]())
    cells = [f"{statistics.median(times[side]) / 1e6:.2f}" for side in times]
    low, middle, high = statistics.quantiles(np.divide(times["farcall"], times["python"]), n=4)
    return f"| {name} | {threads} | {' | '.join(cells)} | {middle:.3f} ({low:.2f} to {high:.2f}) |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench onnx", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--loads", type=int, default=3)
    options = parser.parse_args()
    print("| Model | Threads | Farcall, ms | Python, ms | Farcall over Python |")
    print("|---|---|---|---|---|")
    with farcall.local() as session:
        for threads in options.threads:
            for name in options.models:
                print(measure(session, name, threads, options.loads), flush=True)


if __name__ == "__main__":
    main()
