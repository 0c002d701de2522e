"""A time is of the work that was asked for: on the given inputs, with every cost that recurs."""

import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import module_path, run_farcall

import farcall

SUSPECTS = module_path("suspects")
QUICK = {"budget": 0.1}


@pytest.fixture
def module(server):
    with farcall.connect(server.address) as session:
        yield session.load(SUSPECTS)


@pytest.fixture
def cli(server):
    return lambda *words: run_farcall(*words, "--server", server.address)


@contextlib.contextmanager
def cpu_hog():
    """Gives the number of a CPU that another process keeps busy."""
    cpu = min(os.sched_getaffinity(0))
    hog = f"import os, time\nos.sched_setaffinity(0, [{cpu}])\nprint(flush=True)\n"
    hog += "while time.process_time() < 60: pass"
    with subprocess.Popen([sys.executable, "-c", hog], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield cpu
        finally:
            process.kill()


# The sizes get many copies, a few, and none.
@pytest.mark.parametrize("size", [5, 1000, 5000])
@pytest.mark.parametrize("declared", ["inout x", "x"])
def test_a_sort_never_meets_sorted_inputs(module, size, declared):
    sort = module.function("sorts_unsorted", signature=f"({declared}: f32[n], n: i64)")
    x = np.arange(size, dtype=np.float32)
    x[[0, 1]] = x[[1, 0]]
    assert sort.bench(x, number=150, repeat=2).restored == ["x"]
    with pytest.raises(farcall.CrashedError):
        sort.bench(x, restore=False, **QUICK)


def test_without_a_signature_only_what_changes_is_restored(module):
    x = np.array([2, 1, 3], np.float32)
    result = module["sorts_its_second_argument"].bench(x, x.copy(), **QUICK)
    assert result.restored == ["argument 1"]


def test_a_tensor_that_only_later_calls_change_is_restored_too(module):
    x = np.zeros(1, np.float32)
    assert module["adds_from_its_third_call"].bench(x, **QUICK).restored == ["argument 0"]


def test_an_overrun_of_a_restored_copy_is_caught(module):
    overruns = module.function("overruns_later", signature="(inout x: f32[n], n: i64)")
    with pytest.raises(farcall.WrongResultError, match="wrote past the end of x"):
        overruns.bench(np.zeros(5, np.float32), number=200, repeat=1)


def test_restoring_makes_exactly_the_calls_asked_for(module):
    count = module.function("count", signature="(inout x: f32[1]) -> i64")
    x = np.zeros(1, np.float32)
    count.bench(x, number=100, repeat=3)
    assert count(x)[0] == 1 + 300 + 1


def test_the_flags_for_restoring(cli):
    words = [SUSPECTS, "needs_restoring", "1xf32=1", "--signature", "(inout x: f32[1])"]
    words += ["--budget=100ms"]
    assert "restored  x" in cli("bench", *words).stdout
    assert cli("bench", *words, "--restore", "--cold-cache", "--number=9").returncode == 0
    assert "SIGABRT" in cli("bench", *words, "--no-restore").stderr
    assert cli("compare", SUSPECTS, *words).returncode == 0


def test_a_cost_that_recurs_counts(cli):
    # By their own CPU time, A takes 200 µs. B takes 100 µs, and 30 ms more in each hundredth call.
    words = [SUSPECTS, SUSPECTS, "steady:stalls", "--signature", "()", "--fail-if-slower=3%"]
    done = cli("compare", *words, "--json")
    result = json.loads(done.stdout)
    assert result["ci"][0] > 1.03
    expected = ("inconclusive", 5) if result["verdict_withheld"] else ("slower", 4)
    assert (result["verdict"], done.returncode) == expected
    assert "  mean  " in cli("bench", SUSPECTS, "stalls", *words[3:5], "--budget=300ms").stdout


def test_the_hosts_noise_does_not_count_but_sleep_does(module):
    spin, nap = (module.function(name, signature="(us: i64)") for name in ("spin", "nap"))
    with cpu_hog() as cpu:
        result = spin.bench(20_000, cpus=[cpu], number=1, repeat=8)
    # It runs until it has had 20 ms of a CPU, however long that takes.
    assert result.net_mean_ns == pytest.approx(20e6, rel=0.1)
    assert result.mean_ns > result.net_mean_ns
    assert nap.bench(5000, number=1, repeat=3).net_mean_ns >= 5e6 * 0.95


@pytest.mark.parametrize("functions", ["steady:spins_long", "spins_long:steady"])
def test_the_gate_cannot_tell_when_the_verdict_is_withheld(cli, functions):
    with cpu_hog() as cpu:
        words = ["--signature", "()", "--cpus", cpu, "--number=50", "--repeat=8", "--json"]
        done = cli("compare", SUSPECTS, SUSPECTS, functions, *words, "--fail-if-slower=3%")
    assert json.loads(done.stdout)["verdict_withheld"]
    assert done.returncode == 5
