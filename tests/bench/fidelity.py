"""Measures how far Farcall's times and verdicts can be trusted. Run it as ./dev bench fidelity."""

import argparse
import collections
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

BUILD = Path(os.environ.get("FARCALL_BUILD", Path(__file__).parents[2] / "build"))
LIBRARY = BUILD / "tests/modules/bench_kernels.so"


class Kernel(NamedTuple):
    name: str
    n: int
    rank: int = 1  # Of its arrays.
    in_place: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.n}"


KERNELS = [
    Kernel("dot", 700),
    Kernel("add", 8000),
    Kernel("softmax", 3000),
    Kernel("fir", 4000),
    Kernel("matmul", 56, 2),
    Kernel("stencil", 600, 2),
    Kernel("dot", 1_000_000),
    Kernel("add", 1_000_000),
    Kernel("softmax", 1_000_000),
    Kernel("matmul", 250, 2),
]
IN_PLACE = ["subtract", "negate_wide", "shift_sums"]
IN_PLACE_NS = 50
WORK_SIZE = 250
BRANCH_SIZE = 4000
# So many different inputs that no branch predictor learns them.
VARIED_SETS = 256
CPU = max(os.sched_getaffinity(0))
NOISE = "import time\nend = time.time() + 3600\nwhile time.time() < end: bytes(8 << 20).count(1)"


def run_json(*command: object) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return json.loads(done.stdout)


def farcall(command: str, kernel: Kernel, *flags: str) -> Any:
    """Adds `seconds`, which is how long the whole command took."""
    shape = ",".join(["n"] * kernel.rank)
    mode = "inout" if kernel.in_place else "out"
    signature = f"(a: f32[{shape}], b: f32[{shape}], {mode} c: f32[{shape}], n: i64)"
    modules = [LIBRARY] * (2 if command == "compare" else 1)
    words = [*modules, kernel.name, f"--signature={signature}", f"--dim=n={kernel.n}", *flags]
    began = time.monotonic()
    result = run_json(BUILD / "bin/farcall", command, *words, "--json")
    return {**result, "seconds": time.monotonic() - began}


def google_median_ns(kernel: Kernel, sets: int = 1) -> float:
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.02", "--benchmark_repetitions=7"]
    command = ["taskset", "-c", CPU, BUILD / "tests/yardstick", *flags]
    report = run_json(*command, LIBRARY, kernel.name, kernel.n, kernel.n**kernel.rank, sets)
    median = next(each for each in report["benchmarks"] if each.get("aggregate_name") == "median")
    return float(median["real_time"])


def half_width(result: Any) -> float:
    low, high = result["ci_ns"]
    return float(high - low) / 2


def overlap(a: Any, b: Any) -> bool:
    return bool(a["ci_ns"][0] <= b["ci_ns"][1] and b["ci_ns"][0] <= a["ci_ns"][1])


def intervals(scale: float) -> bool:
    """Each try is two runs in a row. A kernel's tries are spread over the whole part."""
    tries = max(2, round(5 * scale))
    table = [[[farcall("bench", k) for _ in range(2)] for k in KERNELS] for _ in range(tries)]
    print(f"{'kernel':<18}{'overlap':>8}{'half-width':>12}{'deviation':>11}{'ratio':>7}  placement")
    overlaps, ratios = 0, []
    for kernel, pairs in zip(KERNELS, zip(*table, strict=True), strict=True):
        runs = [run for both in pairs for run in both]
        medians = [run["median_ns"] for run in runs]
        middle, deviation = statistics.median(medians), statistics.stdev(medians)
        width = statistics.median(map(half_width, runs))
        count = sum(overlap(*both) for both in pairs)
        overlaps += count
        ratios.append(width / deviation)
        placed = sum("placement_effect" in run for run in runs)
        print(
            f"{kernel!s:<18}{count:>8}{width / middle:>12.2%}{deviation / middle:>11.2%}"
            f"{ratios[-1]:>7.2f}  in {placed} of {len(runs)}"
        )
    total, ratio = tries * len(KERNELS), statistics.median(ratios)
    print(
        f"{overlaps} of {total} overlap (at least 90%); the half-width is {ratio:.2f} deviations "
        f"for the median kernel (at most 3), and {max(ratios):.2f} for the widest"
    )
    return overlaps >= 0.9 * total and ratio <= 3


def summarize(title: str, results: list[Any]) -> collections.Counter[str]:
    counts = collections.Counter(result["verdict"] for result in results)
    ratio = statistics.median(result["ratio"] for result in results)
    seconds = [result["seconds"] for result in results]
    print(
        f"{title}: {dict(counts)}; median ratio {ratio:.4f}; "
        f"{statistics.median(seconds):.1f} s at the median, {max(seconds):.1f} s at most"
    )
    return counts


def same(scale: float) -> bool:
    table = [[farcall("compare", k) for k in KERNELS] for _ in range(max(1, round(5 * scale)))]
    for kernel, results in zip(KERNELS, zip(*table, strict=True), strict=True):
        summarize(f"{kernel!s:<16}", list(results))
    counts = summarize("all kernels against themselves", [run for row in table for run in row])
    print("at least 90% must be the same, and at most 2% different")
    different = counts["faster"] + counts["slower"]
    return counts["same"] >= 0.9 * counts.total() and different <= 0.02 * counts.total()


def slower(scale: float) -> bool:
    tries, passed = max(1, round(20 * scale)), True
    for percent, flags, limit in [(2, [], 10), (1, ["--margin=0.5%"], 30)]:
        kernel = Kernel(f"work100:work{100 + percent}", WORK_SIZE)
        results = [farcall("compare", kernel, *flags) for _ in range(tries)]
        summarize(" ".join([f"{percent}% more work", *flags]), results)
        found = sum(run["verdict"] == "slower" and run["seconds"] <= limit for run in results)
        print(f"slower within {limit} s in {found} of {tries} (at least 90%)")
        passed &= found >= 0.9 * tries
    return passed


def branches(scale: float) -> bool:
    loops = [Kernel(name, BRANCH_SIZE) for name in ("branch_free", "branchy")]
    truth = {}
    for title, sets in [("one input", 1), (f"{VARIED_SETS} inputs in turn", VARIED_SETS)]:
        free_ns, branchy_ns = (google_median_ns(loop, sets) for loop in loops)
        truth[sets] = branchy_ns / free_ns
        print(f"branchy over branch-free, by Google Benchmark on {title}: {truth[sets]:.2f}")
    both = Kernel("branch_free:branchy", BRANCH_SIZE)
    results = [farcall("compare", both) for _ in range(max(1, round(5 * scale)))]
    counts = summarize("by farcall compare", results)
    free_ns, branchy_ns = (farcall("bench", loop)["median_ns"] for loop in loops)
    print(f"by farcall bench of each: {branchy_ns / free_ns:.2f}")
    is_slower = truth[VARIED_SETS] > 1
    verdict = "slower" if is_slower else "faster"
    return counts[verdict] == len(results) and (branchy_ns > free_ns) == is_slower


def our_median_ns(kernel: Kernel) -> float:
    result = farcall("bench", kernel, "--budget=300ms", f"--cpus={CPU}")
    if result["restored"] != (["c"] if kernel.in_place else []):
        sys.exit(f"{kernel}: restored {result['restored']}")
    return float(result["median_ns"])


def pair(ours_first: bool, kernel: Kernel) -> tuple[float, float]:
    """A machine's speed wanders, so the two tools run briefly, back to back and on one CPU."""
    if ours_first:
        return our_median_ns(kernel), google_median_ns(kernel)
    theirs = google_median_ns(kernel)
    return our_median_ns(kernel), theirs


def differences_from_google(kernels: list[Kernel], scale: float) -> dict[Kernel, float]:
    """Prints a table, and gives the size of each kernel's difference."""
    table = [[pair(i % 2 == 0, k) for k in kernels] for i in range(max(2, round(24 * scale)))]
    print(f"{'kernel':<18}{'Farcall, µs':>14}{'Google, µs':>14}{'difference':>12}   middle half")
    differences = {}
    for kernel, pairs in zip(kernels, zip(*table, strict=True), strict=True):
        us, them = (statistics.median(times) / 1e3 for times in zip(*pairs, strict=True))
        low, middle, high = statistics.quantiles(ours / theirs - 1 for ours, theirs in pairs)
        differences[kernel] = abs(middle)
        print(f"{kernel!s:<18}{us:>14.4f}{them:>14.4f}{middle:>+12.2%}   {low:+.1%} to {high:+.1%}")
    return differences


def agreement(scale: float) -> bool:
    differences = differences_from_google(KERNELS, scale)
    median = statistics.median(differences.values())
    worst = max(differences, key=differences.__getitem__)
    print(f"median difference {median:.2%} (at most 1%); worst {differences[worst]:.2%}, {worst}")
    return median <= 0.01


def restoring(scale: float) -> bool:
    """Farcall restores these kernels' tensor before each call. Google Benchmark only loops."""
    kernels = []
    for name in IN_PLACE:
        n = 128
        for _ in range(3):
            n = max(8, round(n * IN_PLACE_NS / google_median_ns(Kernel(name, n)) / 8) * 8)
        kernels.append(Kernel(name, n, in_place=True))
    worst = max(differences_from_google(kernels, scale).values())
    print(f"with restoring, the worst difference is {worst:.2%} (at most 10%)")
    return worst <= 0.10


@contextlib.contextmanager
def noisy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NOISE]) as process:
        try:
            yield
        finally:
            process.kill()


def noisy(scale: float) -> bool:
    kernel, tries = Kernel("work100", WORK_SIZE), max(1, round(20 * scale))
    with noisy_process():
        results = [farcall("compare", kernel) for _ in range(tries)]
    counts = summarize("a kernel against itself, beside a noisy process", results)
    return counts["faster"] + counts["slower"] <= 0.05 * tries


PARTS: dict[str, Callable[[float], bool]] = {
    part.__name__: part for part in (intervals, same, slower, branches, agreement, restoring, noisy)
}
USUAL_PARTS = [name for name in PARTS if name not in ("restoring", "noisy")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench fidelity", description=__doc__)
    parser.add_argument(
        "--part", choices=PARTS, action="append", help="by default, all but the last two"
    )
    parser.add_argument("--scale", type=float, default=1, help="0.2 makes a fifth of the tries")
    args = parser.parse_args()
    missed = []
    for name in args.part or USUAL_PARTS:
        print(f"\n== {name}", flush=True)
        began = time.monotonic()
        if not PARTS[name](args.scale):
            missed.append(name)
        print(f"took {time.monotonic() - began:.0f} s", flush=True)
    if missed:
        sys.exit(f"short of the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
