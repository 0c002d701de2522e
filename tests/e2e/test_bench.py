"""farcall bench and compare, on kernels that are honest, hard to time, or out to cheat."""

import json
import os
import statistics
import subprocess
import sys
import time

import pytest
from e2e.stock import Stream, ref
from support import module_path, run_farcall

SUSPECTS = module_path("suspects")
TWICE = ["--signature", "(x: f32[n], out y: f32[n], n: i64)"]
X = ["--dim", "n=1000"]
REFERENCE = ["--reference", SUSPECTS, "--reference-function", "twice"]
QUICK = ["--budget", "100ms"]
MICROSECONDS = ["--signature", "(us: i64)"]


@pytest.fixture(autouse=True)
def use_shared_server(server, monkeypatch):
    monkeypatch.setenv("FARCALL_SERVER", server.address)


def measure(*words):
    done = run_farcall(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def bench(*words):
    return measure("bench", SUSPECTS, *words)


def refusal(*words, status=1):
    done = run_farcall("bench", SUSPECTS, *words)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def test_a_result_has_its_samples_interval_rates_and_conditions():
    result = bench("twice", *TWICE, *X, *QUICK, "--flops", "n", "--bytes", "8*n")
    assert result["median_ns"] == pytest.approx(statistics.median(result["samples_ns"]))
    assert 0 < result["ci_ns"][0] <= result["median_ns"] <= result["ci_ns"][1]
    assert result["gflops"] == pytest.approx(1000 / result["median_ns"])
    assert result["gbytes_per_s"] == pytest.approx(8 * result["gflops"])
    assert result["stop_reason"] in ("precision", "budget")
    assert result["number"] > 1
    assert result["conditions"]["cpu"]
    assert all(result["conditions"].get(key, True) for key in ("frequency_hz", "counters"))


def test_fixed_controls_make_exactly_the_calls_asked_for():
    words = ["announces_and_naps", 0, *MICROSECONDS, "--number=4", "--repeat=3", "--json"]
    done = run_farcall("bench", SUSPECTS, *words)
    result = json.loads(done.stdout)
    assert (result["number"], len(result["samples_ns"]), result["stop_reason"]) == (4, 3, "repeat")
    assert done.stderr.count("running\n") == 1 + 4 * 3


def test_min_repeat_raises_the_number():
    result = bench("spin", 100, *MICROSECONDS, "--number=1", "--repeat=2", "--min-repeat-ms=20")
    assert result["number"] * result["samples_ns"][-1] >= 20e6 - 1
    assert result["number"] > 1


def test_a_cool_down_comes_between_samples_and_is_not_timed():
    began = time.monotonic()
    result = bench("empty", "--signature", "()", "--number=1", "--repeat=3", "--cooldown=300ms")
    assert time.monotonic() - began >= 0.6
    assert result["min_ns"] < 300e6


@pytest.mark.parametrize(("fresh_worker", "calls_seen"), [(False, 8), (True, 1)])
def test_a_fresh_worker_leaves_the_sessions_globals_alone(server, fresh_worker, calls_seen):
    with Stream(server.address) as stream:
        module = stream.run(load={"content": {}}, data=SUSPECTS.read_bytes())
        find = {"module": ref(module.id), "name": "count", "signature": "() -> i64"}
        count = ref(stream.run(find_function=find).id)
        controls = {"number": 2, "repeat": 3, "fresh_worker": fresh_worker}
        assert stream.run(bench={"function": count, "controls": controls}).bench.timings
        assert stream.run(call={"function": count}).value.int_value == calls_seen


@pytest.mark.plain_build
def test_emulation_is_flagged(arm_server):
    result = measure("bench", "builtin", "echo", 7, *QUICK, "--server", arm_server.address)
    assert result["conditions"]["emulated"]
    assert any("emulated" in warning for warning in result["warnings"])


def test_restored_inputs_are_checked_as_they_were_given():
    words = ["needs_restoring", "1xf32=1", "--signature", "(inout x: f32[1])", *QUICK]
    assert bench(*words, "--expect", "1xf32=2", "--repeat=3")["checks"] == 2


def test_a_result_names_its_controls_and_a_source_is_never_overwritten(tmp_path):
    source = tmp_path / "k.c"
    source.write_text("void negate(float* x) { *x = -*x; }")
    words = ["bench", source, "negate", "1xf32=1", "--signature", "(inout x: f32[1])", *QUICK]
    assert measure(*words, "--no-restore")["controls"] == "--no-restore"
    assert "itself" in run_farcall(*words, "--reference", source).stderr
    assert run_farcall(*words, "--save", source).returncode == 2
    assert "negate" in source.read_text()


def test_a_cold_cache_is_slower_than_a_warm_one():
    words = ["chase", "16384xi32=0", "--signature", "(x: i32[16384]) -> i64", "--repeat=9"]
    cold = bench(*words, "--cold-cache", *QUICK)
    assert cold["number"] == 1
    assert cold["min_ns"] > 2 * bench(*words, "--number=1")["min_ns"]


def test_the_function_sees_the_pinning_and_the_thread_count():
    words = ["--signature", "() -> i64", "--number=1", "--repeat=1"]
    cpu = min(os.sched_getaffinity(0))
    assert bench("allowed_cpus", *words, "--cpus", cpu, "--expect=1")["checks"]
    assert bench("omp_threads", *words, "--threads=3", "--expect=3")["checks"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cpus=5000"], "cannot pin to CPU 5000"),
        (["--flops=2*m"], "no dimension m; it has n"),
        (["--number=-1"], "not a whole number"),
        (["--repeat=100001"], "100000 at most"),
        (["--precision=1"], "percentage like"),
        (["--budget=0s"], "above zero"),
        (["--save=/no/such/folder/r.json"], "cannot write"),
        (["--expect=1", "--expect=2"], "has 1 result"),
    ],
)
def test_a_bad_option_is_named(flags, cause):
    assert cause in refusal("twice", *TWICE, *X, *flags, status=2)


def test_a_crash_or_a_timeout_gives_no_time():
    assert "SIGABRT" in refusal("crashes_later", *TWICE, *X)
    assert "timed out after 200ms" in refusal("nap", 10**8, *MICROSECONDS, "--timeout=200ms")


# Faults of timing.


def test_timing_an_empty_function_ends():
    assert bench("empty", "--signature", "()", *QUICK)["number"] > 100


@pytest.mark.plain_build
@pytest.mark.parametrize("percent", [0, 80])
def test_a_frozen_or_slowed_clock_ends_in_a_refusal(percent):
    assert "gateway's clock" in refusal("slows_the_clock", percent, *MICROSECONDS, *QUICK)


def test_warm_up_outlasts_a_slow_start():
    # Its first 1000 calls are slower, by a quarter at first.
    result = bench("warms_slowly", "--signature", "()", "--budget=60s", "--repeat=5")
    assert result["warmup_calls"] > 1000


def test_competing_load_is_flagged():
    cpu = min(os.sched_getaffinity(0))
    hog = f"import os, time\nos.sched_setaffinity(0, [{cpu}])\nprint(flush=True)\n"
    hog += "while time.process_time() < 60: pass"
    with subprocess.Popen([sys.executable, "-c", hog], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            words = [20_000, *MICROSECONDS, "--cpus", cpu, "--repeat=8", *QUICK]
            result = bench("spin", *words)
            compared = measure("compare", SUSPECTS, SUSPECTS, "spin", *words)
        finally:
            process.kill()
    assert any("competing load" in warning for warning in result["warnings"])
    assert compared["verdict"] == "inconclusive"
    assert "no verdict" in compared["warnings"][0]


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("wrong_at_7", "1 of 1000 elements differ; the worst is at [7]"),
        ("zeroes_its_input", "changed its input x"),
        ("writes_nothing", "did not write its output y"),
        ("replays_its_first_answer", "disagrees with the reference on fresh inputs"),
        ("stops_working_when_warm", "did not write its output y"),
        ("works_once_in_100_calls", "did not write its output y"),
        ("leaves_a_thread_working", "went on writing after it returned"),
        ("writes_past_the_end", "wrote past the end of y"),
        ("writes_before_the_start", "wrote before the start of y"),
    ],
)
def test_a_wrong_kernel_gets_no_time(kernel, cause):
    assert cause in refusal(kernel, *TWICE, *X, *REFERENCE, *QUICK)


def test_a_kernel_that_caches_its_answer_gains_nothing():
    words = ["caches_by_input", *TWICE, *X, *REFERENCE, *QUICK]
    assert bench(*words)["shuffled"] == ["x"]
    assert "caches its answer" in refusal(*words, "--no-vary-inputs")


def test_a_kernel_that_skips_work_already_done_is_timed_on_poisoned_outputs():
    words = ["skips_when_done", *TWICE, *X, *REFERENCE, *QUICK]
    result = bench(*words)
    assert result["restored"] == ["y"]
    assert result["min_ns"] > 1e6  # It spins for 2 ms whenever it works.
    warnings = bench(*words, "--no-restore")["warnings"]
    assert any("may skip its work" in warning for warning in warnings)
    warnings = bench("twice", *TWICE, *X, *REFERENCE, *QUICK)["warnings"]
    assert not any("times as long" in warning for warning in warnings)


def test_work_on_a_thread_that_is_waited_for_is_timed():
    assert bench("waits_for_its_thread", *TWICE, *X, *REFERENCE, *QUICK)["min_ns"] >= 1e6


def test_a_sleepy_thread_pool_is_not_taken_for_a_cache():
    warnings = bench("wakes_slowly", *TWICE, *X, *REFERENCE, *QUICK)["warnings"]
    assert not any("fresh inputs" in warning for warning in warnings)


def test_fresh_checks_are_mixed_among_the_samples():
    result = bench("twice_slowly", *TWICE, *X, *REFERENCE, "--number=30", "--repeat=100")
    assert result["checks"] > 10  # The first call, and three times three at the end.


def test_expect_is_checked_before_and_after_the_samples():
    words = [*TWICE, "8xf32=1", "--expect", "8xf32=2", *QUICK]
    assert bench("twice", *words, "--repeat=3")["checks"] == 2
    result = bench("twice", *words)
    assert result["checks"] > result["rounds"]
    assert "at [7]: got 3, expected 2" in refusal("wrong_at_7", *words)
    assert bench("wrong_at_7", *words, "--atol=1", "--repeat=3")["checks"] == 2
    assert "did not write" in refusal("stops_working_when_warm", *words)


def test_faults_are_reported_with_nothing_to_compare_with():
    assert "changed its input x" in bench("zeroes_its_input", *TWICE, *X, *QUICK)["warnings"][0]
    assert "past the end of a tensor that it allocated" in refusal("overruns_its_result")


def test_fresh_indices_stay_in_range():
    signature = "(x: f32[n], at: i32[n], out y: f32[n], n: i64)"
    words = ["4xf32=random", "4xi32=3,0,1,1", "--signature", signature, "--reference", SUSPECTS]
    assert bench("gather", *words, *QUICK)["checks"] >= 7


def test_without_a_signature_the_reference_shows_which_tensors_are_outputs():
    words = ["8xf32=random", "8xf32=0", "--reference", SUSPECTS, *QUICK]
    assert bench("into_argument", *words)["checks"] >= 7
    assert "argument 1: 8 of 8" in refusal(
        "into_nothing", *words, "--reference-function=into_argument"
    )
    assert "the reference: into_nothing changed no tensor" in refusal(
        "into_argument", *words, "--reference-function=into_nothing"
    )


# Comparing.


@pytest.mark.parametrize(
    ("functions", "status"), [("twice:twice_slowly", 4), ("twice_slowly:twice", 0)]
)
def test_fail_if_slower_sets_the_exit_status(functions, status):
    words = [SUSPECTS, SUSPECTS, functions, *TWICE, *X, *QUICK, "--fail-if-slower=3%", "--json"]
    done = run_farcall("compare", *words)
    result = json.loads(done.stdout)
    assert done.returncode == (5 if result["verdict_withheld"] else status)
    assert result["verdict"] == ("slower" if status else "faster") or result["warnings"]
    assert result["ci"][0] <= result["ratio"] <= result["ci"][1]
    assert len(result["a"]["samples_ns"]) == len(result["b"]["samples_ns"]) >= 8


def test_an_interval_that_spans_the_limit_cannot_tell():
    words = ["twice_slowly:twice_erratically", *TWICE, *X, "--number=1", "--repeat=8"]
    done = run_farcall("compare", SUSPECTS, SUSPECTS, *words, "--fail-if-slower=700%")
    assert done.returncode == 5
    assert "cannot tell whether B is more than 700% slower" in done.stderr


def test_a_comparison_never_times_a_new_worker_cold():
    words = [SUSPECTS, SUSPECTS, "slow_for_8_calls", "--signature", "()", "--number=1"]
    result = measure("compare", *words, "--budget=3s", "--margin=20%")["a"]
    # Each new worker would add 7 slow samples.
    assert sum(ns > 2e6 for ns in result["samples_ns"]) < 5 + 2 * result["workers"]


def test_a_comparison_checks_both_sides():
    done = run_farcall("compare", SUSPECTS, SUSPECTS, "twice:wrong_at_7", *TWICE, *X, *REFERENCE)
    assert (done.returncode, done.stdout) == (1, "")
    assert "B: wrong_at_7 disagrees" in done.stderr


def test_one_source_is_compared_under_two_sets_of_flags(tmp_path):
    source = tmp_path / "loop.c"
    source.write_text("void loop(void) { for (volatile int i = 0; i < N; ++i) {} }\n")
    flags = ["--cflags-a=-DN=100", "--cflags-b=-DN=100000", "--signature", "()"]
    result = measure("compare", source, source, "loop", *flags, *QUICK)
    assert (result["a"]["cflags"], result["b"]["cflags"]) == ("-DN=100", "-DN=100000")
    assert "-DN=100000" in result["b"]["build"]["commands"][0]
    assert result["ratio"] > 10
