"""`bench` and `compare`: that options reach the server, and that its report comes back whole."""

import dataclasses
import json
import math
import os
import pickle
import statistics

import numpy as np
import pytest

import farcall

SOURCE = """
#include <stdlib.h>
#include <unistd.h>
void twice(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = 2 * x[i]; }
void sum(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = x[i] + x[i]; }
void nearly(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = 2.1f * x[i]; }
void slow(const float* x, float* y, long n) { usleep(2000); twice(x, y, n); }
void both(float* y, float* z) { *y = 1, *z = 2; }
void count(int* calls) { ++*calls; }
void once(int* calls) { if (++*calls > 1) abort(); }
int threads(void) { return atoi(getenv("OMP_NUM_THREADS")); }
"""
SIGNATURES = {
    **dict.fromkeys(["twice", "sum", "nearly", "slow"], "(x: f32[n], out y: f32[n], n: i64)"),
    **dict.fromkeys(["count", "once"], "(inout calls: i32[1])"),
    "both": "(out y: f32[1], out z: f32[1])",
    "threads": "() -> i32",
}
X = np.arange(100, dtype="float32")
QUICK = {"number": 2, "repeat": 3}


@pytest.fixture(scope="module")
def functions(session, tmp_path_factory):
    path = tmp_path_factory.mktemp("timing") / "timed.c"
    path.write_text(SOURCE)
    module = session.load(path)
    return {name: module.function(name, signature=text) for name, text in SIGNATURES.items()}


def test_a_result_describes_its_samples(functions):
    result = functions["twice"].bench(X, number=4, repeat=5, flops="n", bytes="8*n")
    samples = result.samples_ns
    assert (len(samples), result.number, result.stop_reason) == (5, 4, "repeat")
    assert (result.min_ns, result.max_ns) == (min(samples), max(samples))
    assert result.median_ns == statistics.median(samples)
    assert result.mean_ns == pytest.approx(statistics.mean(samples))
    assert result.ci_ns[0] <= result.median_ns <= result.ci_ns[1]
    assert result.dimensions == {"n": 100}
    assert (result.gflops, result.gbytes_per_s) == (100 / result.median_ns, 800 / result.median_ns)
    assert result.conditions.cpu and not result.conditions.emulated
    assert repr(result).startswith("<farcall.BenchResult ") and "GB/s, 5 samples" in repr(result)
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(json.dumps(dataclasses.asdict(result)))["samples_ns"] == samples


def test_sampling_ends_by_itself(functions):
    result = functions["twice"].bench(X, budget=0.1, precision=0.5)
    assert result.stop_reason in ("precision", "budget") and result.warmup_calls > 1
    assert result.gflops is None


def test_a_result_is_checked_against_what_is_expected(functions):
    assert functions["twice"].bench(X, expect=2 * X, **QUICK).checks > 0
    with pytest.raises(farcall.WrongResultError):
        functions["nearly"].bench(X, expect=2 * X, **QUICK)
    assert functions["nearly"].bench(X, expect=2 * X, rtol=0.1, **QUICK).checks > 0
    assert functions["nearly"].bench(X, expect=2 * X, atol=10, **QUICK).checks > 0


def test_several_results_are_expected_as_a_tuple(functions):
    one, two = np.float32([1]), np.float32([2])
    assert functions["both"].bench(expect=(one, two), **QUICK).checks > 0
    with pytest.raises(farcall.WrongResultError):
        functions["both"].bench(expect=(two, one), **QUICK)


def test_a_result_is_checked_against_a_reference(functions):
    assert functions["twice"].bench(X, reference=functions["sum"], **QUICK).checks > 1
    with pytest.raises(farcall.WrongResultError):
        functions["nearly"].bench(X, reference=functions["sum"], **QUICK)


def test_the_callers_tensor_changes_only_in_place(session, functions):
    calls = session.full(1, 0, "int32")
    functions["count"].bench(calls, **QUICK)
    assert calls.numpy() == 0
    functions["count"].bench(calls, in_place=True, **QUICK)
    assert calls.numpy() == 1 + 2 * 3


def test_restore_gives_each_call_the_first_contents(functions):
    calls = np.zeros(1, "int32")
    assert len(functions["once"].bench(calls, **QUICK).samples_ns) == 3
    with pytest.raises(farcall.CrashedError, match="SIGABRT"):
        functions["once"].bench(calls, restore=False, **QUICK)


def test_the_worker_is_set_up_as_asked(functions):
    cpus = [min(os.sched_getaffinity(0))]
    assert functions["threads"].bench(threads=3, cpus=cpus, expect=3, **QUICK).checks > 0
    with pytest.raises(farcall.BadArgumentError, match="CPU"):
        functions["twice"].bench(X, cpus=[1000], **QUICK)


def test_compare_finds_the_slower_function(functions):
    result = farcall.compare(functions["twice"], functions["slow"], X, budget=0.3, expect=2 * X)
    assert result.ci[0] <= result.ratio <= result.ci[1] and result.ratio > 10
    assert result.verdict in ("slower", "inconclusive")  # The second, on a busy machine.
    assert len(result.a.samples_ns) == len(result.b.samples_ns)
    assert repr(result).startswith(f"<farcall.CompareResult {result.verdict}: B takes ")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": "2s"}, "budget must be a number of seconds, not '2s'"),
        ({"budget": math.nan}, "budget must be a number of seconds"),
        ({"budget": 0}, "budget must be above zero"),
        ({"number": -1}, "number must be a count, not -1"),
        ({"repeat": 1.5}, "repeat must be a count, not 1.5"),
        ({"cpus": "0"}, "cpus must be a list"),
        ({"reference": 7}, "reference must be a farcall.Function or another callable"),
        ({"flops": "2*m"}, "no dimension m; it has n"),
        ({"expect": {1}}, "expect: a set cannot be sent"),
    ],
)
def test_a_bad_option_is_named(functions, options, cause):
    with pytest.raises(farcall.BadArgumentError, match=cause):
        functions["twice"].bench(X, **options)


def test_an_unknown_option_is_named_and_each_known_one_is_read(functions):
    with pytest.raises(TypeError, match="no benchmark option 'repeats'"):
        functions["twice"].bench(X, repeats=3)
    for name in farcall.BenchOptions.__annotations__:
        with pytest.raises(farcall.BadArgumentError, match=f"^{name}"):
            functions["twice"].bench(X, **{name: object()})


def test_what_cannot_be_timed_is_refused(session, functions, open_session):
    x = session.tensor(X)
    with pytest.raises(farcall.BadArgumentError, match="nothing can be moved"):
        functions["twice"].bench(farcall.move(x))
    with pytest.raises(farcall.BadArgumentError, match="another session"):
        farcall.compare(functions["twice"], open_session().load("builtin")["echo"], x)
    with pytest.raises(farcall.BadArgumentError, match=r"b must be a farcall\.Function"):
        farcall.compare(functions["twice"], np.add, x)
