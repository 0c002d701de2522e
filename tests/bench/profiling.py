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
RUNS = 5


def samplers(session):
    Path("shares.c").write_text(SHARES)
    job = farcall.Workload("shares.c", "all", args=[1.0, 20_000])
    print(f"sampler  worst error of {RUNS} runs  slowdown (median, worst)")
    for sampler in ("perf", "timer"):
        errors, slowdowns = [], []
        for _ in range(RUNS):
            (result,) = farcall.profile(session, job, sampler=sampler, budget=0.5)
            found = result.sides[0]
            shares = {each.name: each.share for each in found.functions}
            errors += [abs(shares[f] - s) for f, s in (("six", 0.6), ("three", 0.3), ("one", 0.1))]
            slowdowns.append(found.call_ns / result.record.result.mean_ns - 1)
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

    def run(words):
        return json.loads(run_farcall(*words, "--json").stdout)

    Path("mm.c").write_text("\n".join(blocks("c")))
    Path("mm.sig").write_text(*blocks("sig"))
    commands = [shlex.split(block.split("\n")[0])[2:] for block in blocks("console")]
    (tune,) = [words for words in commands if words[0] == "tune"]
    flags = " ".join(f"-D{name}={value}" for name, value in run(tune)["best"]["defines"].items())
    words = "compare mm.c mm.c naive:fast:tiled --signature @mm.sig --dim n=256 --budget 3s"
    for step in run([*words.split(), f"--cflags={flags}"])["results"]:
        print(f"{step['b']['function']}: {1 / step['ratio']:.1f} times the speed of naive")
    print(f"tune chose {flags}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, farcall.local() as local:
        os.chdir(folder)
        samplers(local)
        rooflines(local)
        tutorial()
