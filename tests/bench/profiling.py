"""How exact a profile is, what it costs, what the roofline says, and the tutorial's speed-up."""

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
RUNS = 4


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
        samplers(local)
        rooflines(local)
        tutorial()
