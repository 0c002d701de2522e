"""What a benchmark varies from round to round, and when a comparison has its verdict."""

import json
import subprocess

import numpy as np
import pytest
from support import run_farcall

import farcall

KERNELS = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void spin(long us) {
  struct timespec a, b;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &a);
  do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &b);
  while ((b.tv_sec - a.tv_sec) * 1000000 + (b.tv_nsec - a.tv_nsec) / 1000 < us);
}
void short_spin(void) { spin(100); }
void long_spin(void) { spin(200); }
void longer_spin(void) { spin(220); }
void stalls(void) { static int calls; spin(++calls % 400 ? 100 : 30000); }

// Says where it is whenever its tensors have moved.
void locates(const float* x, float* y, long n) {
  static const void *last_x, *last_y;
  char local;
  if (x != last_x || y != last_y) {
    fprintf(stderr, "at %d %lu %lu %lu %lu\n", getpid(), (uintptr_t)locates,
            (uintptr_t)x % (1 << 28), (uintptr_t)y % (1 << 28), (uintptr_t)&local % 4096);
  }
  last_x = x, last_y = y, y[0] = 0;
}
void minds_its_place(const float* x) { spin((uintptr_t)x % 128 ? 300 : 100); }
void ignores_its_place(const float* x) { spin(100); }

static int is_ready;
void prepare(void) { is_ready = 1; }
void needs_preparing(void) { if (!is_ready) abort(); }

// As a branch predictor does, it is quicker on inputs that it has just seen.
void learns(const float* x, long n) {
  static float seen[2];
  spin(x[0] == seen[0] && x[1] == seen[1] ? 20 : 200);
  seen[0] = x[0], seen[1] = x[1];
}
void ignores_its_input(const float* x, long n) { spin(100); }
void fill_rising(float* x, long n) { for (long i = 0; i < n; ++i) x[i] = i; }
void needs_rising(const float* x, long n) {
  for (long i = 0; i < n; ++i) if (x[i] != i) abort();
}
// It aborts unless each call has the same elements. It clears them, and says which came first.
void takes_the_same_elements(int32_t* x, long n) {
  static int64_t first_sum = -1;
  int64_t sum = 0;
  for (long i = 0; i < n; ++i) sum += x[i] * x[i];
  if (first_sum < 0) first_sum = sum;
  if (sum != first_sum) abort();
  fprintf(stderr, "first %d\n", x[0]);
  for (long i = 0; i < n; ++i) x[i] = 0;
}
"""
VECTOR = "(x: f32[n], n: i64)"
IN_PLACE = "(inout x: f32[n], n: i64)"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.c"
    path.write_text(KERNELS)
    return path


@pytest.fixture
def session(server):
    with farcall.connect(server.address) as opened:
        yield opened


@pytest.fixture
def find(session, source):
    module = session.load(source)
    return lambda name, signature="()": module.function(name, signature=signature)


@pytest.fixture
def cli(server):
    return lambda *words: run_farcall(*words, "--server", server.address)


def places(stderr):
    lines = (line.split()[1:] for line in stderr.splitlines() if line.startswith("at "))
    return list(zip(*(map(int, line) for line in lines), strict=True))


LOCATES = ["locates", "--signature=(x: f32[n], out y: f32[n], n: i64)", "--dim=n=1", "--json"]


def test_rounds_move_the_process_the_code_the_tensors_and_the_stack(cli, source):
    done = cli("bench", source, *LOCATES, "--budget=5s")
    result = json.loads(done.stdout)
    process, code, x, y, stack = places(done.stderr)
    assert len(set(process)) == result["workers"] > 3
    assert result["rounds"] >= result["workers"]
    gaps = [(b - a) % 4096 for a, b in zip(x, y, strict=True)]
    assert all(len(set(seen)) > 2 for seen in (code, x, gaps, stack))
    assert all(offset % 64 == 0 for offset in x + y)


def test_the_sides_of_a_round_have_the_same_placement(cli, source):
    done = cli("compare", source, source, *LOCATES, "--budget=3s")
    process, code, x, y, stack = places(done.stderr)
    assert len(set(x)) > 2
    # On a slow machine the budget may allow only one pair of workers.
    assert len(set(code)) >= min(3, len(set(process)) // 2)
    if subprocess.run(["setarch", "-R", "true"]).returncode == 0:  # A container may refuse that.
        assert code[::2] == code[1::2]
    assert all(seen[::2] == seen[1::2] for seen in (x, y, stack))
    assert process[0] != process[1]


def test_a_count_of_samples_makes_one_round(find):
    result = find("short_spin").bench(repeat=20, warmup=0)
    assert (result.rounds, result.workers, len(result.samples_ns)) == (1, 1, 20)


def test_a_module_that_was_set_up_keeps_its_worker(find):
    find("prepare")()
    result = find("needs_preparing").bench(budget=4)
    assert result.workers == 1
    assert result.rounds > 1


def test_a_cost_that_recurs_keeps_the_worker_and_counts(find):
    result = find("stalls").bench()
    assert result.workers == 1
    assert result.net_mean_ns > 1.4 * result.median_ns


def test_a_dependence_on_placement_is_reported(session, find):
    x, options = session.random(1), {"precision": 1e-9, "vary_inputs": False}
    result = find("minds_its_place", "(x: f32[1])").bench(x, budget=3, **options)
    assert result.placement_effect > 1
    assert any("depends on placement" in warning for warning in result.warnings)
    result = find("ignores_its_place", "(x: f32[1])").bench(x, budget=0.5, **options)
    assert result.placement_effect is None


def test_the_warm_up_lasts_as_long_as_was_asked(find):
    spin = find("short_spin")
    assert spin.bench(number=10, repeat=1).warmup_calls == 1
    assert spin.bench(number=10, repeat=1, warmup=0).warmup_calls == 1
    assert 100 < spin.bench(number=10, repeat=1, warmup=0.2).warmup_calls <= 2011


def test_random_inputs_vary_if_the_function_learns_them(session, find):
    x, learns = session.random(5000), find("learns", VECTOR)
    before = x.numpy()
    result = learns.bench(x, budget=0.3)
    assert result.shuffled == ["x"]
    assert result.median_ns > 190e3  # It spins for 200 µs on inputs that it has not just seen.
    assert np.array_equal(x.numpy(), before)
    assert learns.bench(x, budget=0.1, vary_inputs=False).shuffled == []
    assert find("ignores_its_input", VECTOR).bench(x, budget=0.3).shuffled == []


def test_if_one_side_learns_its_inputs_both_get_varied_ones(session, find):
    sides = find("ignores_its_input", VECTOR), find("learns", VECTOR)
    result = farcall.compare(*sides, session.random(5000), budget=0.5)
    assert result.a.shuffled == result.b.shuffled == ["x"]
    assert result.ratio > 1


def test_data_that_the_server_did_not_make_up_never_varies(session, find):
    overwritten, filled = session.random(100), session.random(100)
    overwritten.copy_from(np.arange(100, dtype=np.float32))
    find("fill_rising", IN_PLACE)(filled)
    for x in (np.arange(100, dtype=np.float32), overwritten, filled):
        result = find("needs_rising", VECTOR).bench(x, vary_inputs=True, number=9, repeat=2)
        assert result.shuffled == []


# The sizes get many copies, and none.
@pytest.mark.parametrize("size", [20, 10_000])
def test_a_tensor_is_restored_and_then_shuffled(cli, source, size):
    words = ["--signature=(inout x: i32[n], n: i64)", f"--dim=n={size}", "--vary-inputs"]
    done = cli("bench", source, "takes_the_same_elements", *words, "--number=80", "--repeat=2")
    assert "restored  x\n  shuffled  x" in done.stdout
    assert len({line for line in done.stderr.splitlines() if line.startswith("first ")}) > 5


def test_a_comparison_stops_at_its_verdict_within_the_margin(find):
    a, b = find("long_spin"), find("longer_spin")
    for margin, verdict in [(0.01, "slower"), (0.3, "same")]:
        result = farcall.compare(a, b, margin=margin)
        assert (result.verdict, result.margin) == (verdict, margin)
        assert result.a.stop_reason == "precision"


def test_a_gate_goes_on_until_it_can_tell(cli, source):
    words = [source, source, "long_spin:longer_spin", "--signature=()"]
    assert cli("compare", *words, "--fail-if-slower=7%").returncode == 4
    assert cli("compare", *words, "--fail-if-slower=13%").returncode == 0


def test_each_of_many_sides_is_compared_with_the_first(session, find, source):
    names = ["long_spin", "short_spin", "longer_spin", "long_spin"]
    results = farcall.compare_all([find(name) for name in names], margin=0.05, confidence=0.999)
    assert [result.verdict for result in results] == ["faster", "slower", "same"]
    assert all(len(result.b.samples_ns) == len(result.a.samples_ns) for result in results)
    assert "99.9%" in repr(results[0])

    others = [farcall.Side(function=name) for name in names[1:3]]
    records = farcall.Workload(source, names[0], signature="()").compare_all(
        session, others, repeat=8, warmup=0
    )
    assert [[side.function for side in record.sides] for record in records] == [
        ["long_spin", "short_spin"],
        ["long_spin", "longer_spin"],
    ]


def test_the_command_line_takes_many_sides_and_saves_them(cli, source, tmp_path):
    other, saved = tmp_path / "other.c", tmp_path / "saved.json"
    other.write_text(KERNELS)
    words = [source, source, "long_spin:short_spin", "--also", other, "--signature=()"]
    done = cli("compare", *words, "--repeat=8", "--confidence=95%", "--margin=2%", "--save", saved)
    assert "95% interval" in done.stdout
    assert f"short_spin in {other}" in done.stdout
    assert run_farcall("report", saved, "--format=table").stdout == done.stdout
    assert [each["margin"] for each in json.loads(saved.read_text())["results"]] == [0.02, 0.02]


def test_an_error_names_its_side(find):
    with pytest.raises(farcall.CrashedError, match=r"^side 3: needs_preparing"):
        farcall.compare_all([find("short_spin"), find("long_spin"), find("needs_preparing")])


@pytest.mark.parametrize(
    ("sides", "options", "cause"),
    [
        (1, {}, "two sides or more"),
        (65, {}, "64 sides at most"),
        (4, {"repeat": 60_000}, "50000 at most"),
        (2, {"margin": 0}, "margin must be above zero"),
        (2, {"margin": float("nan")}, "margin must be a fraction"),
        (2, {"confidence": 1}, "confidence must be a fraction"),
        (2, {"gate": -0.1}, "gate must be a fraction"),
        (2, {"warmup": -1}, "warmup must be"),
        (2, {"devices": ["cpu"]}, "one entry for each"),
    ],
)
def test_a_bad_comparison_is_refused(find, sides, options, cause):
    with pytest.raises(farcall.BadArgumentError, match=cause):
        farcall.compare_all([find("short_spin")] * sides, **options)
