"""Measures how far Farcall's times and verdicts can be trusted. Run it as ./dev bench fidelity."""

import argparse
import collections
import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("FARCALL_BUILD", Path(__file__).parents[2] / "build"))
LIBRARY = BUILD / "tests/modules/bench_kernels.so"

# The function, its n, and the rank of its arrays.
KERNELS = [
    ("dot", 700, 1),
    ("add", 8000, 1),
    ("softmax", 3000, 1),
    ("fir", 4000, 1),
    ("matmul", 56, 2),
    ("stencil", 600, 2),
    ("dot", 1_000_000, 1),
    ("softmax", 1_000_000, 1),
    ("matmul", 250, 2),
    ("matmul", 370, 2),
]
IN_PLACE = ["subtract", "negate_wide", "shift_sums"]
IN_PLACE_NS = 50
WORK_SIZE = 250
CPU = max(os.sched_getaffinity(0))
NOISE = "import time\nend = time.time() + 3600\nwhile time.time() < end: bytes(8 << 20).count(1)"


def run_json(*command: object) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return json.loads(done.stdout)


def farcall(*words: object, n: int, rank: int = 1, in_place: bool = False) -> Any:
    shape = ",".join(["n"] * rank)
    mode = "inout" if in_place else "out"
    signature = f"(a: f32[{shape}], b: f32[{shape}], {mode} c: f32[{shape}], n: i64)"
    tensors = [f"{n}x" * rank + "f32=random"] * (3 if in_place else 2)
    return run_json(BUILD / "bin/farcall", *words, *tensors, "--signature", signature, "--json")


def our_median_ns(name: str, n: int, rank: int) -> float:
    flags = ["--budget=300ms", f"--cpus={CPU}"]
    result = farcall("bench", LIBRARY, name, *flags, n=n, rank=rank, in_place=name in IN_PLACE)
    if result["restored"] != (["c"] if name in IN_PLACE else []):
        sys.exit(f"{name}: restored {result['restored']}")
    return float(result["median_ns"])


def google_median_ns(name: str, n: int, rank: int) -> float:
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.02", "--benchmark_repetitions=7"]
    command = ["taskset", "-c", CPU, BUILD / "tests/yardstick", *flags]
    report = run_json(*command, LIBRARY, name, n, n**rank)
    return next(b["real_time"] for b in report["benchmarks"] if b.get("aggregate_name") == "median")


def pair(ours_first: bool, name: str, n: int, rank: int) -> tuple[float, float]:
    """A machine's speed wanders, so the two tools run briefly, back to back and on one CPU."""
    if ours_first:
        return our_median_ns(name, n, rank), google_median_ns(name, n, rank)
    theirs = google_median_ns(name, n, rank)
    return our_median_ns(name, n, rank), theirs


def differences_from_google(kernels: list[tuple[str, int, int]], rounds: int) -> dict[str, float]:
    """Prints a table, and gives the size of each kernel's difference."""
    table = [[pair(i % 2 == 0, *kernel) for kernel in kernels] for i in range(rounds)]
    print(f"{'kernel':<18}{'Farcall, µs':>14}{'Google, µs':>14}{'difference':>12}   middle half")
    differences = {}
    for (name, n, _), pairs in zip(kernels, zip(*table, strict=True), strict=True):
        us, them = (statistics.median(times) / 1e3 for times in zip(*pairs, strict=True))
        low, middle, high = statistics.quantiles(ours / theirs - 1 for ours, theirs in pairs)
        label = f"{name} {n}"
        differences[label] = abs(middle)
        print(f"{label:<18}{us:>14.4f}{them:>14.4f}{middle:>+12.2%}   {low:+.1%} to {high:+.1%}")
    return differences


def restoring(rounds: int) -> bool:
    """Farcall restores these kernels' tensor before each call. Google Benchmark only loops."""
    kernels = []
    for name in IN_PLACE:
        n = 128
        for _ in range(3):
            n = max(8, round(n * IN_PLACE_NS / google_median_ns(name, n, 1) / 8) * 8)
        kernels.append((name, n, 1))
    worst = max(differences_from_google(kernels, rounds).values())
    print(f"with restoring, the worst difference is {worst:.2%} (at most 10%)")
    return worst <= 0.10


def agreement(rounds: int) -> bool:
    differences = differences_from_google(KERNELS, rounds)
    median = statistics.median(differences.values())
    worst = max(differences, key=differences.__getitem__)
    print(f"median difference {median:.2%} (at most 2%); worst {differences[worst]:.2%}, {worst}")
    return median <= 0.02


def verdicts(title: str, functions: str, budget: str, tries: int) -> collections.Counter[str]:
    results = [
        farcall("compare", LIBRARY, LIBRARY, functions, f"--budget={budget}", n=WORK_SIZE)
        for _ in range(tries)
    ]
    counts = collections.Counter(result["verdict"] for result in results)
    ratio = statistics.median(result["ratio"] for result in results)
    print(
        f"{title}, {tries} tries of {budget}: {dict(counts)}; median ratio {ratio:.4f}", flush=True
    )
    return counts


def self_comparison(title: str, tries: int) -> bool:
    counts = verdicts(title, "work100", "1s", tries)
    return counts["faster"] + counts["slower"] <= 0.05 * tries


@contextlib.contextmanager
def noisy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NOISE]) as process:
        try:
            yield
        finally:
            process.kill()


def measure(part: str, rounds: int, tries: int) -> bool:
    if part == "agreement":
        return agreement(rounds)
    if part == "restoring":
        return restoring(rounds)
    if part == "same":
        return self_comparison("a kernel against itself", tries)
    if part == "noisy":
        with noisy_process():
            return self_comparison("the same beside a noisy process", tries)
    return verdicts("3% more work", "work100:work103", "2s", tries)["slower"] >= 0.9 * tries


def main() -> None:
    parts = ["agreement", "restoring", "same", "noisy", "slower"]
    parser = argparse.ArgumentParser(prog="./dev bench fidelity", description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="by default, all")
    parser.add_argument("--rounds", type=int, default=24, help="pairs of runs for each kernel")
    parser.add_argument("--tries", type=int, default=100, help="comparisons in each other part")
    args = parser.parse_args()
    missed = [part for part in args.part or parts if not measure(part, args.rounds, args.tries)]
    if missed:
        sys.exit(f"short of the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
