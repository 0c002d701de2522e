"""Faults that a benchmark could overlook: rare stalls, constant answers, and a few lost terms."""

import json

import numpy as np
import pytest
from support import run_farcall

import farcall

KERNELS = r"""
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void spin(long us) {
  struct timespec a, b;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &a);
  do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &b);
  while ((b.tv_sec - a.tv_sec) * 1000000 + (b.tv_nsec - a.tv_nsec) / 1000 < us);
}
void steady(void) { spin(200); }
void stalls_rarely(void) { static int calls; spin(++calls % 1000 ? 100 : 300000); }
void stalls_early(void) { static int calls; spin(++calls == 200 ? 300000 : 100); }

static double logs(const float* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; ++i) sum += log(x[i]);
  return sum;
}
static int rounded(double x) { return isnan(x) ? -1 : x; }
int mean(const float* x, long n) { return rounded(1000 * exp(logs(x, n) / n)); }
int wrong_mean(const float* x, long n) { return rounded(1000 * exp(logs(x, n) / (n + 50))); }
int count(const float* x, long n) {
  int found = 0;
  for (long i = 0; i < n; ++i) found += x[i] > 5;
  return found;
}
int zero(const float* x, long n) { return 0; }
void gate(const float* x, float* y, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] * (x[i] > 5);
}
void zeros(const float* x, float* y, long n) { memset(y, 0, 4 * n); }
void clear(float* x, long n) { memset(x, 0, 4 * n); }

float squares(const float* x, long n) {
  float sum = 0;
  for (long i = 0; i < n; ++i) sum += x[i] * x[i];
  return sum;
}
float in_double(const float* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; ++i) sum += (double)x[i] * x[i];
  return sum;
}
float by_eights(const float* x, long n) {
  float sums[8] = {0};
  for (long i = 0; i < n; ++i) sums[i % 8] += x[i] * x[i];
  for (int i = 1; i < 8; ++i) sums[0] += sums[i];
  return sums[0];
}
float drops_256(const float* x, long n) { return in_double(x, n - 256); }
float drops_4096(const float* x, long n) { return in_double(x, n - 4096); }
float a_little_high(const float* x, long n) { return 1.001f * in_double(x, n); }

// It aborts if an element that it changes was not restored, or if another one was.
void marks_unseen(float* x, long n) {
  static int calls;
  if (x[5] != 0 || x[n - 1] != 0) abort();
  x[5] = x[n - 1] = 1;
  // The first few calls are watched. The server checks the rest of the tensor only between batches.
  ++calls;
  if (calls == 20) x[n / 2] = 1;
  if (calls == 21 && x[n / 2] != 1) abort();
  if (calls == 21) x[n / 2] = 0;
}
// From its 20th call on, it changes another element. Gives how many calls in a row found it clean.
long strays(float* x, long n) {
  static long calls, clean;
  clean = x[n / 2] == 0 ? clean + 1 : 0;
  x[5] = 1;
  if (++calls >= 20) x[n / 2] = 1;
  return clean;
}
"""
INTEGER = "(x: f32[n], n: i64) -> i32"
SUM = "(x: f32[n], n: i64) -> f32"
IN_PLACE = "(inout x: f32[n], n: i64)"
BRIEF = {"number": 1, "repeat": 1}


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
    return lambda name, signature: module.function(name, signature=signature)


@pytest.fixture
def gate(server, source):
    def run(functions, *flags):
        words = [source, source, functions, "--signature=()", "--fail-if-slower=3%", "--json"]
        done = run_farcall("compare", *words, *flags, "--server", server.address)
        return done.returncode, json.loads(done.stdout)

    return run


def test_a_stall_that_no_short_lived_worker_meets_does_not_pass_the_gate(gate):
    status, result = gate("steady:stalls_rarely", "--budget=2s")
    assert status in (4, 5)
    assert result["verdict"] != "faster"


def test_a_stall_in_the_warm_up_widens_the_interval(gate):
    status, result = gate("steady:stalls_early", "--number=20", "--budget=400ms")
    assert (status, result["verdict"]) == (5, "inconclusive")
    assert any("outside the samples" in warning for warning in result["b"]["warnings"])


@pytest.mark.parametrize(
    ("wrong", "right", "signature", "inputs"),
    [
        ("wrong_mean", "mean", INTEGER, "0.01 to 1"),
        ("zero", "count", INTEGER, "-10 to 10"),
        ("zeros", "gate", "(x: f32[n], out y: f32[n], n: i64)", "-10 to 10"),
    ],
)
def test_inputs_are_found_on_which_the_answer_varies(
    session, find, wrong, right, signature, inputs
):
    x, wrong, right = session.random(1000), find(wrong, signature), find(right, signature)
    assert right.bench(x, reference=right, **BRIEF).checks > 0
    with pytest.raises(farcall.WrongResultError, match=f"fresh inputs from {inputs}"):
        wrong.bench(x, reference=right, **BRIEF)
    for sides in [(right, wrong), (wrong, right)]:
        with pytest.raises(farcall.WrongResultError):
            farcall.compare(*sides, x, reference=right, number=1, repeat=8)


def test_an_answer_that_never_varies_is_no_check(session, find):
    signature = "(x: f32[n] in [-1, 1], n: i64) -> i32"
    x, zero, count = session.random(100), find("zero", signature), find("count", signature)
    with pytest.raises(farcall.Error, match="same answer on every input"):
        zero.bench(x, reference=count, **BRIEF)
    assert count.bench(x, reference=count, expect=0, **BRIEF).checks > 0


def test_a_function_that_only_fills_its_tensor_may_have_one_answer(session, find):
    clear = find("clear", IN_PLACE)
    result = clear.bench(session.random(100), reference=clear, **BRIEF)
    assert any("same answer" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("function", "reference", "size"),
    [("by_eights", "squares", 1 << 22), ("squares", "in_double", 1 << 21)],
)
def test_a_sum_passes_though_rounding_sets_it_apart(session, find, function, reference, size):
    x, function, reference = session.random(size), find(function, SUM), find(reference, SUM)
    assert function(x) != pytest.approx(reference(x), rel=2e-4)
    assert function.bench(x, reference=reference, **BRIEF).checks > 0


@pytest.mark.parametrize(
    ("function", "reference", "size", "low"),
    [
        ("drops_256", "in_double", 1 << 20, -1),
        ("drops_256", "in_double", 1 << 20, 0.5),
        ("drops_4096", "squares", 1 << 22, -1),
        ("a_little_high", "in_double", 1 << 20, -1),
    ],
)
def test_a_fault_no_larger_than_rounding_is_caught(session, find, function, reference, size, low):
    signature = f"(x: f32[n] in [{low}, 1], n: i64) -> f32"
    x = session.uniform(size, low, 1)
    with pytest.raises(farcall.WrongResultError, match="shorter sums"):
        find(function, signature).bench(x, reference=find(reference, signature), **BRIEF)


def test_only_the_changed_parts_of_a_large_tensor_are_restored(find):
    x = np.zeros(100_001, np.float32)
    assert find("marks_unseen", IN_PLACE).bench(x, number=50, repeat=3).restored == ["x"]


def test_a_batch_that_changed_other_parts_is_timed_again(find):
    strays, x = find("strays", IN_PLACE + " -> i64"), np.zeros(100_000, np.float32)
    strays.bench(x, number=50, repeat=2)
    assert strays(x)[0] == 2 * 50 + 1
