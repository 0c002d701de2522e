"""How well the times of a model's operators add up. Run it as ./dev bench operators."""

import argparse
import statistics
from pathlib import Path

from support import ROOT

import farcall

SHORTEST_NS = 100e3


def measure(session: farcall.Session, path: Path, threads: int, rounds: int) -> str | None:
    workload = farcall.Workload(path, "main")
    sides = []
    for _ in range(rounds):
        [result] = farcall.profile(
            session, workload, duration=0.1, roofs="off", threads=threads, budget=0.2
        )
        if result.sides[0].median_ns < SHORTEST_NS:
            return None
        sides.append(result.sides[0])
    # The whole is that of the benchmark, in which no operator is timed.
    ratios = [sum(op.time_ns for op in side.operators) / side.median_ns for side in sides]
    low, middle, high = statistics.quantiles(ratios, n=4)
    whole = statistics.median(side.median_ns for side in sides)
    cells = [f"`{path.stem}`", threads, len(sides[0].operators), f"{whole / 1000:.0f}"]
    return f"| {' | '.join(map(str, cells))} | {middle:.3f} ({low:.2f} to {high:.2f}) |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    shared = sorted((ROOT.parent / "shared/models").glob("*.tflite"))
    parser.add_argument("models", type=Path, nargs="*", default=shared)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if not options.models:
        parser.error("name some models, since ../shared/models has none")
    print("| Model | Threads | Operators | Whole, µs | Sum over the whole |")
    print("|---|---|---|---|---|")
    with farcall.local() as session:
        for threads in options.threads:
            for path in options.models:
                if row := measure(session, path, threads, options.rounds):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
