"""How exact a profile is, what it costs, what the roofline says, and the tutorial's speed-up."""

import json
import os
import re
import shlex
import statistics
import sysconfig
import tempfile
from pathlib import Path

from known_profiles import SHARES, STREAM, STREAM_SIGNATURE
from support import ROOT, run_farcall

import farcall

OPENBLAS = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/libopenblas.so.0"
RUNS = 3

# It times itself before and during the sampling, and leaves out each call that lost its CPU.
SELF_TIMED = r"""
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}
float timed(float x, long n) {
  static double ns[2], calls[2];
  struct sigaction action;
  struct rusage before, after;
  sigaction(SIGPROF, 0, &action);
  const int sampled = action.sa_handler != SIG_DFL;
  getrusage(RUSAGE_SELF, &before);
  const double began = now();
  x = all(x, n);
  const double took = now() - began;
  getrusage(RUSAGE_SELF, &after);
  if (after.ru_nivcsw != before.ru_nivcsw) return x;
  ns[sampled] += took;
  if (++calls[sampled] == 3000 && sampled) {
    fprintf(stderr, "ratio %f\n", ns[1] / calls[1] / (ns[0] / calls[0]));
  }
  return x;
}
"""


def samplers():
    Path("shares.c").write_text(SHARES + SELF_TIMED)
    words = "profile shares.c timed 1.0 20000 --number 100 --repeat 30 --json --sampler"
    print(f"sampler  worst error of {RUNS} runs  slowdown (median, worst)")
    for sampler in ("perf", "timer"):
        errors, slowdowns = [], []
        for _ in range(RUNS):
            done = run_farcall(*words.split(), sampler)
            shares = {each["name"]: each["share"] for each in json.loads(done.stdout)["functions"]}
            errors += [abs(shares[f] - s) for f, s in (("six", 0.6), ("three", 0.3), ("one", 0.1))]
            slowdowns.append(float(re.search(r"ratio (\S+)", done.stderr)[1]) - 1)
        print(
            f"{sampler:7}  {100 * max(errors):14.1f} points"
            f"  {statistics.median(slowdowns):8.1%} {max(slowdowns):6.1%}"
        )


def rooflines(session):
    Path("scale.c").write_text(STREAM)
    stream = farcall.Workload("scale.c", "scale", signature=STREAM_SIGNATURE, dims={"n": 1 << 25})
    sgemm = farcall.Workload(
        OPENBLAS,
        "cblas_sgemm",
        headers="cblas.h",
        signature=(ROOT / "examples/sgemm.sig").read_text(),
        dims={"m": 1024, "n": 1024, "k": 1024},
    )
    for name, job, options in (
        ("y = 2x over 256 MiB", stream, {"roofs": "fresh"}),
        ("OpenBLAS's SGEMM", sgemm, {"flops": "2*m*n*k", "threads": 1}),
    ):
        found = farcall.profile(session, job, duration=0.5, budget=1, **options)[0].sides[0]
        roofs = found.roofline
        print(
            f"{name}: {roofs.bound}-bound at {roofs.share_of_roof:.0%} of that roof,"
            f" {found.functions[0].share:.0%} in {found.functions[0].name}"
        )
    levels = ", ".join(f"{each.name} {each.gbytes_per_s:.0f}" for each in roofs.levels)
    print(f"roofs: {roofs.peak_gflops:.0f} GFLOP/s; {levels} GB/s")


def tutorial():
    def blocks(language):
        text = (ROOT / "docs/tutorial.md").read_text()
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    def run(command):
        print(f"\n$ {command}", flush=True)
        out = run_farcall(*shlex.split(command)[1:]).stdout
        print(out, end="")
        return out

    Path("mm.c").write_text("\n".join(blocks("c")))
    Path("mm.sig").write_text(*blocks("sig"))
    commands = [block.split("\n")[0].removeprefix("$ ") for block in blocks("console")]
    *first, last = [each for each in commands if each.startswith("farcall profile")]
    (tune,) = [each for each in blocks("sh") if each.startswith("farcall tune")]
    for command in first:
        run(command)
    best = re.search(r"^Best: (.*), at", run(tune.replace("\\\n", "").strip()), re.M)[1]
    flags = " ".join(f"-D{each}" for each in best.split())
    run(f"{last.partition(' --cflags-b')[0]} --cflags-b '{flags}'")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, farcall.local() as local:
        os.chdir(folder)
        samplers()
        rooflines(local)
        tutorial()
