"""A reference that runs on the client: any callable in Python, or a .py file."""

import json
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from support import ROOT, run_farcall

import farcall

pytestmark = pytest.mark.plain_build

PRODUCT = (ROOT / "examples/matmul.sig").read_text()
MAP = "(x: f32[n], out y: f32[n], n: i64)"
SOURCE = """
#include <stdint.h>
void twice(const float* x, float* y, int64_t n) { while (n--) y[n] = 2 * x[n]; }
/* Right for the ones that it is timed on, and for nothing else. */
void learnt(const float* x, float* y, int64_t n) { while (n--) y[n] = 2; }
float bump(float* x, int32_t* count, float step, int64_t n) {
  for (int i = 0; i < n; ++i) x[i] += step;
  *count = n;
  return x[0];
}
"""
ONES = np.ones(100, np.float32)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("references") / "k.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def twice(session, source):
    return session.load(source).function("twice", signature=MAP)


@pytest.fixture
def cli(server, tmp_path):
    def ran(*words, python=sys.executable):
        environment = {**os.environ, "FARCALL_PYTHON": python}
        return run_farcall(*words, "--server", server.address, cwd=tmp_path, env=environment)

    return ran


def fills(x, y):
    y[:] = 2 * x


def takes_a_size(n, x):
    return 2 * x[:n]


@pytest.mark.parametrize(
    "reference",
    [lambda x: 2 * x, lambda x: 2 * x.astype(np.float64), fills, takes_a_size],
    ids=["returns", "float64", "fills", "by_name"],
)
def test_numpy_catches_a_wrong_kernel_on_fresh_inputs(session, source, twice, reference):
    assert twice.bench(ONES, reference=reference, repeat=3).checks > 3
    learnt = session.load(source).function("learnt", signature=MAP)
    assert learnt.bench(ONES, expect=2 * ONES, repeat=3).checks > 0
    with pytest.raises(farcall.WrongResultError, match="disagrees with the reference on fresh"):
        learnt.bench(ONES, reference=reference, repeat=3)


def test_large_tensors_travel_in_chunks(twice):
    x = np.random.default_rng(0).random(700_000, np.float32)
    assert twice.bench(x, reference=lambda x: x + x, repeat=3, number=1).checks > 3


def test_results_of_every_kind_are_compared(session, source):
    signature = "(inout x: f32[n], out count: i32, step: f32, n: i64) -> f32"
    bump = session.load(source).function("bump", signature=signature)

    def in_place(x, step):
        x += step
        return x[0], len(x)

    for reference in (in_place, lambda x, step: (x[0] + step, x + step, len(x))):
        assert bump.bench(ONES, 0.5, reference=reference, repeat=3).checks > 3
    with pytest.raises(farcall.WrongResultError, match="got 100, expected 99"):
        bump.bench(ONES, 0.5, reference=lambda x, step: (x[0] + step, x + step, 99), repeat=3)


def test_a_function_with_only_a_prototype_is_checked_by_what_it_changes(session, source):
    def reference(x, y, n):
        y[:] = 2 * x

    module = session.load(source)
    assert module["twice"].bench(ONES, 0 * ONES, 100, reference=reference, repeat=3).checks > 3
    with pytest.raises(farcall.WrongResultError, match="disagrees"):
        module["learnt"].bench(ONES, 0 * ONES, 100, reference=reference, repeat=3)


@pytest.mark.parametrize(
    ("reference", "error", "words"),
    [
        (lambda x: 1 / 0, farcall.RaisedError, r"(?s)the reference: .*ZeroDivisionError.*line"),
        (lambda x: x[1:], farcall.WrongResultError, r"y must be f32\[100\], but is f32\[99\]"),
        (lambda x: None, farcall.WrongResultError, "returned 0 values, but must return y"),
        (lambda x: object(), farcall.BadArgumentError, "object cannot be a result"),
        (lambda x, y: None, farcall.WrongResultError, "the reference: .* did not write 100"),
        (lambda a, b, c, d: 0, farcall.BadArgumentError, r"must take \(x\), or some of \(x, y, n"),
    ],
)
def test_a_faulty_reference_is_blamed(twice, reference, error, words):
    with pytest.raises(error, match=words):
        twice.bench(ONES, reference=reference, repeat=3)
    assert twice(ONES).numpy()[0] == 2


def test_a_reference_cannot_use_its_own_session_but_other_threads_can(session, twice):
    with pytest.raises(farcall.RaisedError, match="cannot use the session whose benchmark"):
        twice.bench(ONES, reference=lambda x: twice(x).numpy(), repeat=3)
    echoed = []
    other = threading.Thread(target=lambda: echoed.append(session.load("builtin")["echo"](7)))

    def reference(x):
        if other.ident is None:
            other.start()
            time.sleep(0.05)
        return 2 * x

    assert twice.bench(ONES, reference=reference, repeat=3).checks > 3
    other.join()
    assert echoed == [7]


def test_other_sessions_have_the_device_while_the_reference_runs(server, twice):
    with farcall.connect(server.address, timeout=20) as other:
        echo = other.load("builtin")["echo"]
        assert twice.bench(ONES, reference=lambda x: echo(2) * x, repeat=3).checks > 3


def test_a_benchmark_can_be_stopped_during_its_reference(session, twice):
    def cancels(x):
        session.cancel()
        return 2 * x

    with pytest.raises(farcall.CancelledError):
        twice.bench(np.ones(700_000, np.float32), reference=cancels, repeat=3)
    with pytest.raises(KeyboardInterrupt):
        twice.bench(ONES, reference=lambda x: signal.raise_signal(signal.SIGINT), repeat=3)
    assert twice(ONES).numpy()[0] == 2


def test_the_cli_checks_an_opencl_kernel_against_a_file(cli, tmp_path):
    (tmp_path / "helper.py").write_text("from numpy import matmul")
    text = """
import helper
print("loaded")
def matmul(a, b): return helper.matmul(a, b)
def swapped(a, b): return b @ a
if __name__ == "__main__": raise SystemExit(1)
"""
    (tmp_path / "my ref.py").write_text(text, "utf-8-sig", newline="\r\n")
    words = ["bench", ROOT / "examples/kernels.cl", "matmul", "--signature", PRODUCT, "--repeat", 3]
    words += [
        "--grid",
        "n,m",
        "--block",
        "16,16",
        "--dim",
        "m=20",
        "--dim",
        "k=20",
        "--dim",
        "n=20",
    ]
    ran = cli(*words, "--reference", "my ref.py", "--json")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["checks"] > 3 and "loaded" in ran.stderr
    ran = cli(*words, "--reference", "my ref.py:swapped")
    assert ran.returncode == 1 and "matmul disagrees with the reference" in ran.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "ref.py: No such file"),
        ("def other(x): pass", "ref.py has no function 'twice'; it has other"),
        ("def twice(x:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("import os\ndef twice(x): os.abort()", "Python ended on this machine, with the signal"),
        ("import time\ndef twice(x): time.sleep(60)", "it was stopped after 1s"),
    ],
)
def test_a_faulty_file_is_explained(cli, tmp_path, source, text, words):
    if text is not None:
        (tmp_path / "ref.py").write_text(text)
    job = [source, "twice", "--signature", MAP, "--dim", "n=9", "--timeout", "1s"]
    ran = cli("bench", *job, "--reference", "ref.py")
    assert ran.returncode != 0 and "the reference: " in ran.stderr and words in ran.stderr


def test_a_client_without_python_is_told_what_to_install(cli, tmp_path, source):
    (tmp_path / "ref.py").touch()
    job = [source, "twice", "--signature", MAP, "--dim", "n=9", "--reference", "ref.py"]
    assert "install Python 3.8 or later" in cli("bench", *job, python="absent").stderr


def test_tuning_drops_the_candidates_that_the_reference_refutes(cli, tmp_path):
    (tmp_path / "k.cl").write_text("""
    kernel void total(global const int* x, global int* y, local int* t) {
      t[get_local_id(0)] = x[get_global_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      y[get_global_id(0)] = t[get_local_id(0)] + (B == 4);
    }""")
    (tmp_path / "ref.py").write_text("def total(x): return x")
    signature = "(x: i32[n], out y: i32[n], local t: i32[B])"
    words = ["tune", "k.cl", "total", "--signature", signature, "--grid", "n", "--block", "B"]
    ran = cli(*words, "--dim", "n=64", "--define", "B=4,8", "--reference", "ref.py", "--json")
    assert ran.returncode == 0, ran.stderr
    found = {one["defines"]["B"]: one["status"] for one in json.loads(ran.stdout)["candidates"]}
    assert found == {"4": "wrong_result", "8": "ok"}


def test_a_workload_takes_a_callable(session, source):
    job = {"signature": MAP, "dims": {"n": [5, 50]}, "reference": lambda x: 2 * x}
    assert len(farcall.Workload(source, "twice", **job).bench(session, repeat=3)) == 2
    with pytest.raises(farcall.WrongResultError):
        farcall.Workload(source, "learnt", **job).bench(session, repeat=3)
