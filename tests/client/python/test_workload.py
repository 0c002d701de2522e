"""Workloads and results in Python. tests/client/one_job shows that they agree with the CLI."""

import dataclasses
import pickle

import numpy as np
import pytest
from support import ROOT, run_farcall

import farcall

CONV = farcall.Workload(
    ROOT / "examples/conv.c",
    "conv",
    signature="(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64)",
)
QUICK = {"number": 1, "repeat": 8}


def conv(**changes):
    return dataclasses.replace(CONV, **changes)


def test_a_call_takes_arrays_recipes_and_tensors_and_checks_the_result(session):
    x = np.arange(8, dtype="f4")[::2]
    for w in (farcall.Argument("2xf32=1"), session.full(2, 1)):
        y = conv(args=[x, w], expect=np.array([2.0, 6, 10])).call(session)
        np.testing.assert_array_equal(y, np.array([2, 6, 10], "f4"), strict=True)
    with pytest.raises(farcall.WrongResultError):
        conv(args=[x, w], expect=np.zeros(3)).call(session)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dims": {"n": 8}}, "give it with dims"),
        ({"dims": {"n": 8, "k": 2, "q": 1}}, "dims: conv has no dimension q"),
        ({"dims": {"n": [8, 9], "k": 2}}, "only bench and compare sweep"),
        ({"dims": {"n": 8, "k": 2}, "reference": "other.c"}, "only bench and compare check"),
        ({"args": np.ones(2)}, "args must be a list"),
        ({"args": [object()]}, r"args\[0\]"),
        ({"rtol": "small"}, "rtol cannot be 'small'"),
    ],
)
def test_a_bad_workload_is_refused_in_pythons_words(session, changes, words):
    with pytest.raises(farcall.BadArgumentError, match=words):
        conv(**changes).call(session)


def test_a_sweep_that_fails_has_given_its_earlier_records(session):
    kept = []
    sweep = conv(dims={"k": 4, "n": [8, 16, 2]})
    with pytest.raises(farcall.BadArgumentError, match="n=2"):
        sweep.bench(session, on_record=kept.append, **QUICK)
    assert [record.point for record in kept] == [{"n": 8}, {"n": 16}]
    with pytest.raises(ZeroDivisionError):
        sweep.bench(session, on_record=lambda _: 1 / 0, **QUICK)


def test_results_are_saved_read_and_reported_as_the_cli_does_it(session, tmp_path):
    results = conv(dims={"n": range(8, 10), "k": 2}).compare(session, cflags_b="-O0", **QUICK)
    assert [side.cflags for side in results[0].sides] == ["", "-O0"]
    assert results[0].comparison.b == results[0].sides[1].result
    assert "B/A" in str(results)
    assert pickle.loads(pickle.dumps(results)).format("csv") == results.format("csv")

    saved = tmp_path / "r.json"
    results.save(saved)
    assert farcall.Results.read(saved) == results
    assert farcall.report(saved, saved) == run_farcall("report", saved, saved).stdout
    with pytest.raises(farcall.BadArgumentError, match="is not table"):
        results.format("xml")


def test_describe_gives_signatures_and_specs(session):
    (matmul,) = farcall.describe(
        session, ROOT / "examples/matmul.cc", dims={"m": 2, "k": 3, "n": 4}
    )
    assert matmul.signature == "(a: f32[m,k], b: f32[k,n], out c: f32[m,n])"
    assert [spec["shape"] for spec in matmul.input_specs] == [[2, 3], [3, 4]]
    assert [spec["shape"] for spec in matmul.output_specs] == [[2, 4]]
    assert matmul.graph is None
