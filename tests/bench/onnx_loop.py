"""Farcall's times for public ONNX models, over ONNX Runtime's own. Run it as ./dev bench onnx."""

import argparse
import random
import statistics
import time
from pathlib import Path

import numpy as np
from e2e.models.onnx_models import runtime_session
from e2e.models.public_onnx import MODELS

import farcall

WARM_UP = 3
CALLS = 8  # In a round.


def net_ns() -> int:
    """A clock that stops while this thread waits for a CPU, as that of Farcall's mean does."""
    return time.perf_counter_ns() - int(Path("/proc/thread-self/schedstat").read_text().split()[1])


def measure(session: farcall.Session, name: str, threads: int, rounds: int) -> str:
    path, feeds = MODELS[name]()
    module = session.load(path)

    def in_python() -> float:
        runtime = runtime_session(path, threads)
        for _ in range(WARM_UP):
            runtime.run(None, feeds)
        begin = net_ns()
        for _ in range(CALLS):
            runtime.run(None, feeds)
        return (net_ns() - begin) / CALLS

    def in_farcall() -> float:
        timed = module["main"].bench(*feeds.values(), threads=threads, number=1, repeat=CALLS)
        return timed.net_mean_ns

    # Each side loads the model anew in each round, so neither keeps a lucky place in memory.
    sides = {"farcall": in_farcall, "python": in_python}
    times: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side in random.sample(list(sides), len(sides)):
            times[side].append(sides[side]())
    cells = [f"{statistics.median(times[side]) / 1e6:.2f}" for side in sides]
    low, middle, high = statistics.quantiles(np.divide(times["farcall"], times["python"]), n=4)
    return f"| {name} | {threads} | {' | '.join(cells)} | {middle:.3f} ({low:.2f} to {high:.2f}) |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench onnx", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    print("| Model | Threads | Farcall, ms | Python, ms | Farcall over Python |")
    print("|---|---|---|---|---|")
    with farcall.local() as session:
        for threads in options.threads:
            for name in options.models:
                print(measure(session, name, threads, options.rounds), flush=True)


if __name__ == "__main__":
    main()
