"""One job gives the same result through the command line, C++, C and Python."""

import dataclasses
import functools
import json
import shutil
import subprocess

import numpy as np
import pytest
from support import BUILD, ROOT, run_farcall

import farcall

CONV = str(ROOT / "examples/conv.c")
SIGNATURE = "(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64)"
FLOPS = "2*k*(n-k+1)"
GATE = ["passed", "slower", "cannot_tell"]


def by_the_cli(address, other):
    def run(command, *words):
        job = ["--signature", SIGNATURE, "--cflags=-O1", "--dim", "k=n/16", "--seed", 7]
        return run_farcall(command, *words, *job, "--server", address, "--json")

    y = json.loads(run("call", CONV, "conv", "--dim", "n=64").stdout)["results"][0]["values"]
    timing = ["--dim=n=64,128", "--reference", other, "--number=2", "--repeat=8", "--flops", FLOPS]
    timed = run("bench", CONV, "conv", *timing)
    compared = run("compare", CONV, other, "conv", *timing, "--fail-if-slower", "3%")
    return sum(y), timed.stdout, compared.stdout, GATE[[0, 4, 5].index(compared.returncode)]


def by_python(address, other):
    conv = farcall.Workload(
        CONV, "conv", signature=SIGNATURE, cflags="-O1", dims={"n": 64, "k": "n/16"}, seed=7
    )
    sweep = dataclasses.replace(conv, dims={"n": [64, 128], "k": "n/16"}, reference=other)
    options = {"number": 2, "repeat": 8, "flops": FLOPS}
    with farcall.connect(address) as session:
        y = conv.call(session)
        timed = sweep.bench(session, **options)
        compared = sweep.compare(session, other, **options)
    gate = compared.gate(0.03)
    return sum(y.tolist()), timed.format("json"), compared.format("json"), gate.status


def by_a_program(name, address, other):
    command = [BUILD / "tests" / name, address, CONV, SIGNATURE, other]
    ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    total, timed, compared, gate = ran.stdout.split("\f")
    return float.fromhex(total), timed, compared, GATE[int(gate)]


WAYS = {
    "cli": by_the_cli,
    "c++": functools.partial(by_a_program, "one_job_cpp"),
    "c": functools.partial(by_a_program, "one_job_c"),
    "python": by_python,
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_calls_times_compares_and_gates_the_same_job(server, tmp_path, way):
    other = str(shutil.copy(CONV, tmp_path / "other.c"))
    total, timed, compared, gate = WAYS[way](server.address, other)

    with farcall.connect(server.address) as session:
        x, w = session.random(64, seed=7).numpy(), session.random(4, seed=8).numpy()
        y = session.load(CONV, cflags="-O1").function("conv", signature=SIGNATURE)(x, w).numpy()
    np.testing.assert_allclose(y, np.convolve(x, w, "valid"), atol=1e-5)
    assert total == pytest.approx(sum(y.tolist()), abs=1e-12)

    for text, modules in ((timed, [CONV]), (compared, [CONV, other])):
        (tmp_path / "results.json").write_text(text)
        results = farcall.Results.read(tmp_path / "results.json")
        assert [(each.point, each.arguments) for each in results] == [
            ({"n": 64}, ["f32[64]", "f32[4]"]),
            ({"n": 128}, ["f32[128]", "f32[8]"]),
        ]
        for record in results:
            assert [side.module for side in record.sides] == modules
            for side in record.sides:
                assert (side.function, side.cflags, side.controls) == ("conv", "-O1", "--seed 7")
                assert (side.result.number, len(side.result.samples_ns)) == (2, 8)
                assert side.result.checks > 0
                assert side.result.gflops > 0
    assert gate == results.gate(0.03).status
