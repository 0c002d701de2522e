"""A check that passes has checked something, and a right kernel passes it."""

import json

import numpy as np
import pytest
from support import module_path, run_farcall

import farcall

SUSPECTS = module_path("suspects")
TWICE = "(x: f32[n], out y: f32[n], n: i64)"
MEAN = "(x: f32[n], n: i64) -> f32"
DOT = "(a: f32[n], b: f32[n], n: i64) -> f32"
BRIEF = {"number": 1, "repeat": 1}


@pytest.fixture
def session(server):
    with farcall.connect(server.address) as opened:
        yield opened


@pytest.fixture
def find(session):
    module = session.load(SUSPECTS)
    return lambda name, signature: module.function(name, signature=signature)


@pytest.fixture
def cli(server):
    return lambda *words: run_farcall(*words, "--server", server.address)


def against(reference):
    return ["--reference", SUSPECTS, "--reference-function", reference, "--number=1", "--repeat=1"]


def test_the_tolerance_follows_the_declared_type(cli, find):
    assert cli("call", "builtin", "echo", "100000.0", "--expect", "100005.0").returncode == 1
    words = [SUSPECTS, "dot", "1xf32=100000", "1xf32=1", "--signature", DOT, "--expect"]
    assert cli("call", *words, "100005.0").returncode == 0
    assert cli("call", *words, "100050.0").returncode == 1
    assert cli("bench", *words, "100005.0", "--repeat=1", "--number=1").returncode == 0
    with pytest.raises(farcall.WrongResultError, match="rtol 1e-09"):
        find("same_double", "(f64) -> f64").bench(100000.0, expect=100005.0, **BRIEF)


def test_a_float64_is_expected_by_value(find):
    x = np.linspace(0, 1, 9)
    twice = find("twice", TWICE)
    assert twice.bench(x.astype(np.float32), expect=2 * x, **BRIEF).checks == 2
    with pytest.raises(farcall.WrongResultError, match="8 of 9 elements differ"):
        twice.bench(x.astype(np.float32), expect=2.01 * x, **BRIEF)


def test_inputs_that_give_numbers_are_found(cli):
    words = ["--signature", MEAN, "--dim", "n=1000", *against("geometric_mean")]
    wrong = cli("bench", SUSPECTS, "wrong_geometric_mean", *words)
    assert (wrong.returncode, wrong.stdout) == (1, "")
    assert "disagrees with the reference on fresh inputs from 0.01 to 1" in wrong.stderr
    right = json.loads(cli("bench", SUSPECTS, "geometric_mean", *words, "--json").stdout)
    assert right["checks"] == 3  # The calls that gave NaN do not count.
    assert any("only NaN" in warning for warning in right["warnings"])


def test_a_product_that_underflows_to_zero_is_no_check(session, find):
    x = session.random(1000)
    with pytest.raises(farcall.WrongResultError, match=r"from 0\.5 to 1\.5"):
        find("zero", MEAN).bench(x, reference=find("product", MEAN), **BRIEF)


@pytest.mark.parametrize(
    ("name", "signature", "cause"),
    [
        ("geometric_mean", "(x: f32[n] in [-2, -1], n: i64) -> f32", "only NaN or infinity"),
        ("empty", "(inout x: f32[n], n: i64)", "changed no tensor"),
    ],
)
def test_a_check_with_nothing_to_compare_is_refused(cli, name, signature, cause):
    done = cli("bench", SUSPECTS, name, "--signature", signature, "--dim", "n=9", *against(name))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_range_reaches_generated_and_fresh_inputs(cli, session, find):
    signature = "(x: f32[n] in (5, 6], at: i32[n] in [0, n), out y: f32[n], n: i64)"
    done = cli("call", SUSPECTS, "gather", "--signature", signature, "--dim", "n=7", "--json")
    assert done.returncode == 0, done.stderr  # It aborts on an index that is out of range.
    drawn = np.asarray(session.uniform(1000, 5, 6, seed=3).numpy())
    assert 5 <= drawn.min() < 5.1 < 5.9 < drawn.max() <= 6
    # The two agree on the numbers given, and differ only in the rest of the range.
    x = np.array([1, 2, 3], np.float32)
    for high, is_right in [(3, True), (1e6, False)]:
        ranged = f"(x: f32[n] in [1, {high}], out y: f32[n], n: i64)"
        function, reference = find("twice_up_to_10", ranged), find("twice", ranged)
        if is_right:
            assert function.bench(x, reference=reference, **BRIEF).checks > 3
        else:
            with pytest.raises(farcall.WrongResultError, match="on fresh inputs"):
                function.bench(x, reference=reference, **BRIEF)


@pytest.mark.parametrize(
    ("reference", "signature", "cause"),
    [
        ("writes_nothing", TWICE, "did not write its output y"),
        ("writes_nothing", "(x: i32[n], out y: i32[n], n: i64)", "did not write its output y"),
        ("writes_half", TWICE, "did not write 4 of the elements that twice wrote"),
        ("writes_nothing", "(x: f32[n], inout y: f32[n], n: i64)", "changed no tensor"),
    ],
)
def test_a_reference_that_does_not_write_is_blamed(cli, reference, signature, cause):
    words = ["twice", "--signature", signature, "--dim", "n=8", *against(reference)]
    done = cli("bench", SUSPECTS, *words)
    assert done.returncode == 1
    assert f"the reference: {reference} {cause}" in done.stderr


def test_an_integer_output_may_look_like_poison(find):
    fill = find("minus_ones", "(out y: i32[n], n: i64)")
    assert fill.bench(5, reference=fill, **BRIEF).checks > 0


def test_an_unwritten_output_gets_no_time_even_with_nothing_to_compare(session, find):
    with pytest.raises(farcall.WrongResultError, match="did not write its output y"):
        find("writes_nothing", TWICE).bench(session.random(8), **BRIEF)


def test_a_long_sum_may_be_taken_in_another_order_but_not_cut_short(session, find):
    random = np.random.default_rng(0)
    a, b = random.uniform(-1, 1, (2, 1 << 20)).astype(np.float32)
    # The hardest case: the terms cancel, so the sum is far smaller than its partial sums.
    a[-1], b[-1] = 1, 0
    b[-1000:] -= np.float32(a.astype(float) @ b / (a[-1000:] @ a[-1000:])) * a[-1000:]
    exact = a.astype(float) @ b
    assert abs(exact) < 1
    a, b = session.tensor(a), session.tensor(b)
    for check in [{"reference": find("dot", DOT)}, {"expect": exact}]:
        assert find("dot_by_eights", DOT).bench(a, b, **check, **BRIEF).checks >= 2
        with pytest.raises(farcall.WrongResultError):
            find("dot_without_its_last_eight", DOT).bench(a, b, **check, **BRIEF)
