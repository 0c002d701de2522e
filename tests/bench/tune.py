"""Measures `farcall tune` beside Kernel Tuner, and the gate of `farcall suite`.

Both run with their default settings. docs/tuning.md and docs/suites.md have the method.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from support import BUILD, ROOT

import farcall

SIZE = 192
SPACE = {"MR": [1, 2, 3, 4, 6], "NR": [8, 16, 24, 32], "KC": [16, 32, 48, 96, 192]}
VARIANTS = list(itertools.product(*SPACE.values()))
TILED = ROOT / "examples/tiled.c"
SIGNATURE = (ROOT / "examples/matmul.sig").read_text()
WITHIN = 0.02

# Kernel Tuner's C back end wants a function that times itself, in milliseconds.
TIMED = """
#include <time.h>
float timed(float* a, float* b, float* c, int n) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  matmul(a, b, c, n, n, n);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (end.tv_sec - start.tv_sec) * 1e3f + (end.tv_nsec - start.tv_nsec) / 1e6f;
}
"""

FAULTS = ["*(volatile int*)0 = 1;", "for (volatile int i = 0; !i;) {}", "m -= MR;"]

# Ten kinds of work. Each is done `times` times, so that one can be made 6% slower.
KERNELS = {
    "copy": "y[i] = x[i];",
    "scale": "y[i] = 1.5f * x[i] + 2;",
    "square": "y[i] = x[i] * x[i];",
    "relu": "y[i] = x[i] > 0 ? x[i] : 0;",
    "divide": "y[i] = 1 / (2 + x[i]);",
    "horner": "y[i] = ((x[i] * 0.3f + 1) * x[i] + 2) * x[i] + 3;",
    "prefix": "y[i] = sum += x[i];",
    "smooth": "y[i] = sum = 0.9f * sum + x[i];",
    "reverse": "y[i] = x[n - 1 - i];",
    "gather": "y[i] = x[(i * 17) & (n - 1)];",
}


def kernel(name, times):
    return f"""void {name}(const float* restrict x, float* restrict y, int n) {{
  for (int pass = 0; pass < {times}; ++pass) {{
    float sum = 0;
    for (int i = 0; i < n; ++i) {KERNELS[name]}
    __asm__ volatile("" : : "r"(x), "r"(y) : "memory");
  }}
}}
"""


def run_farcall(*words, cwd=None):
    """With an empty cache. Gives the JSON, the exit status and the seconds."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "XDG_CACHE_HOME": cache}
        command = [BUILD / "bin/farcall", *map(str, words), "--json"]
        began = time.perf_counter()
        ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    found = json.loads(ran.stdout)
    if "error" in found:
        sys.exit(ran.stderr)
    return found, ran.returncode, seconds


def variant_of(values):
    return tuple(int(values[name]) for name in SPACE)


def tune(source):
    defines = [f"--define={name}={','.join(map(str, values))}" for name, values in SPACE.items()]
    dims = [f"--dim={name}={SIZE}" for name in "mkn"]
    check = ["--signature", SIGNATURE, "--reference", ROOT / "examples/matmul.c"]
    found, _, seconds = run_farcall("tune", source, "matmul", *defines, *dims, *check)
    assert len(found["candidates"]) == len(VARIANTS)
    failed = {variant_of(each["defines"]) for each in found["candidates"] if each["status"] != "ok"}
    return variant_of(found["best"]["defines"]), seconds, failed


def kernel_tuner(folder):
    """Its time leaves out starting Python and importing it. Farcall's has everything."""
    import kernel_tuner
    import numpy as np

    a, b = np.random.default_rng(0).uniform(-1, 1, (2, SIZE, SIZE)).astype(np.float32)
    source = folder / "timed.c"
    source.write_text(TILED.read_text() + TIMED)
    arguments = [a, b, np.zeros_like(a), np.int32(SIZE)]
    answer = [None, None, np.einsum("ik,kj", a, b), None]
    warnings.filterwarnings("ignore", "None of the tunable parameters")  # It is about GPUs.
    os.chdir(folder)  # It writes its files here.
    began = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        "timed",
        str(source),
        1,
        arguments,
        SPACE,
        answer=answer,
        atol=1e-3,
        lang="C",
        compiler_options=["-O3", "-march=native"],
        quiet=True,
    )
    seconds = time.perf_counter() - began
    assert len(results) == len(VARIANTS)
    return variant_of(min(results, key=lambda result: result["time"])), seconds


def true_times(seconds, winners):
    """Each variant's time over the best's, from one long interleaved run.

    A comparison takes 64 sides at most, so short ones over all the variants pick those that take
    part in the long one: all within 10% of the best, and the tuners' winners.
    """
    with farcall.local(server=BUILD / "bin/farcall-server") as session:
        shape = (SIZE, SIZE)
        arguments = [session.random(shape, "float32", seed=seed) for seed in (0, 1)]

        def compare(variants, budget):
            functions = [
                session.load(
                    TILED, cflags=[f"-D{name}={x}" for name, x in zip(SPACE, each, strict=True)]
                ).function("matmul", signature=SIGNATURE)
                for each in variants
            ]
            results = farcall.compare_all(functions, *arguments, budget=budget, margin=1e-6)
            return dict(zip(variants, [1, *(result.ratio for result in results)], strict=True))

        anchor = statistics.mode(winners)
        others = [each for each in VARIANTS if each != anchor]
        rough = {}
        for part in (others[:50], others[50:]):
            rough |= compare([anchor, *part], seconds / 8)
        close = [
            each for each in sorted(rough, key=rough.get) if rough[each] < 1.1 * min(rough.values())
        ]
        times = rough | compare(list(dict.fromkeys([anchor, *winners, *close]))[:64], seconds)
    return {each: ratio / min(times.values()) for each, ratio in times.items()}


def faulty_source(folder, broken):
    """The kernel, in which each of `broken` crashes, hangs or skips its last rows."""
    faults = "".join(
        f"  if (MR == {mr} && NR == {nr} && KC == {kc}) {{ {fault} }}\n"
        for (mr, nr, kc), fault in zip(broken, itertools.cycle(FAULTS))
    )
    opening = "int n) {\n"
    source = folder / "faulty.c"
    source.write_text(TILED.read_text().replace(opening, opening + faults))
    return source


def report(name, value, target, met):
    print(f"{name}: {value} (target: {target}){'' if met else '  MISSED'}", flush=True)
    return met


def report_winners(name, excesses):
    good = sum(excess <= WITHIN for excess in excesses)
    print(f"  {name}, over the best:", " ".join(f"{excess:.1%}" for excess in excesses))
    value = f"{good} of {len(excesses)}"
    return report(f"{name} within 2% of the best", value, "9 of 10", good >= 0.9 * len(excesses))


def measure_tuning(options, folder):
    ours, theirs, faulty = [], [], []
    for attempt in range(options.tries):
        if "tune" in options.parts:
            ours.append(tune(TILED))
            assert not ours[-1][2], f"these failed: {ours[-1][2]}"
            theirs.append(kernel_tuner(folder))
            print(f"  farcall {ours[-1][1]:.1f} s, Kernel Tuner {theirs[-1][1]:.1f} s", flush=True)
        if "faults" in options.parts:
            broken = random.Random(attempt).sample(VARIANTS, len(VARIANTS) // 10)
            faulty.append(tune(faulty_source(folder, broken)))
            assert faulty[-1][2] == set(broken), f"{faulty[-1][2]} failed, and not {broken}"
            print(f"  with faults {faulty[-1][1]:.1f} s", flush=True)
    times = true_times(options.long, [run[0] for run in ours + theirs + faulty])
    fastest = sorted(times, key=times.get)[:6]
    print("  the long run:", ", ".join(f"{each} {times[each]:.3f}" for each in fastest))
    met = []
    if ours:
        ratio = statistics.median(a[1] / b[1] for a, b in zip(ours, theirs, strict=True))
        met.append(report("Time over Kernel Tuner's", f"{ratio:.2f}", "0.8 at most", ratio <= 0.8))
        met.append(report_winners("Winners", [times[run[0]] - 1 for run in ours]))
        good = sum(times[run[0]] - 1 <= WITHIN for run in theirs)
        print(f"Kernel Tuner's winners within 2% of the best: {good} of {len(theirs)}")
    if faulty:
        excesses = [
            times[winner] / min(times[each] for each in VARIANTS if each not in broken) - 1
            for winner, _, broken in faulty
        ]
        met.append(report_winners("Winners among faults", excesses))
    return met


def measure_suite(options, folder):
    entries = [f'[[benchmark]]\nmodule = "{name}.c"\nfunction = "{name}"\n' for name in KERNELS]
    defaults = '[defaults]\nsignature = "(x: f32[n], out y: f32[n], n: i32)"\ndims = { n = 2048 }\n'
    (folder / "suite.toml").write_text("\n".join([defaults, *entries]))
    for name in KERNELS:
        (folder / f"{name}.c").write_text(kernel(name, 50))
    author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Kernels"]):
        subprocess.run(["git", *words], cwd=folder, check=True)

    def gate():
        words = ["suite", "suite.toml", "--against", "HEAD", "--fail-if-slower", "3%"]
        found, status, seconds = run_farcall(*words, cwd=folder)
        odd = {
            row["name"]: row["status"] for row in found["benchmarks"] if row["status"] != "passed"
        }
        print(f"  exit status {status} in {seconds:.1f} s", odd or "", flush=True)
        return status, odd

    passed = caught = 0
    for name in itertools.islice(itertools.cycle(KERNELS), options.tries):
        passed += gate()[0] == 0
        (folder / f"{name}.c").write_text(kernel(name, 53))
        status, odd = gate()
        caught += status == 4 and odd.get(name) == "slower"
        (folder / f"{name}.c").write_text(kernel(name, 50))
    tries = options.tries
    return [
        report("The unchanged suite passes", f"{passed} of {tries}", "all", passed == tries),
        report("With one 6% slower it fails", f"{caught} of {tries}", "all", caught == tries),
    ]


def main():
    parts = ["suite", "tune", "faults"]
    parser = argparse.ArgumentParser(prog="./dev bench tune", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--tries", type=int, default=10, help="of each measure (default 10)")
    parser.add_argument(
        "--long", type=float, default=60, help="seconds of the long interleaved run (default 60)"
    )
    options = parser.parse_args()
    if set(options.parts) - set(parts) or options.tries < 1:
        parser.error(f"the parts are {', '.join(parts)}, and each needs at least one try")
    options.parts = options.parts or parts
    os.environ.pop("FARCALL_SERVER", None)
    met = []
    if "suite" in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            met += measure_suite(options, Path(folder))
    if {"tune", "faults"} & set(options.parts):
        with tempfile.TemporaryDirectory() as folder:
            met += measure_tuning(options, Path(folder))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
