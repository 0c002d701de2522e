"""Farcall against ONNX Runtime's Python package, in full. Run it as ./dev test onnx."""

import numpy as np
import pytest
from e2e.models.node_cases import check_directly, check_through_farcall, node_cases
from e2e.models.onnx_models import runtime_session
from e2e.models.public_onnx import MODELS

import farcall


def failure_of(check, *args):
    try:
        check(*args)
    except Exception as error:
        return error
    return None


def test_node_tests_pass_wherever_they_pass_on_the_runtime(session, tmp_path):
    cases = node_cases()
    direct = {case.name: failure_of(check_directly, case) for case in cases}
    ours = {case.name: failure_of(check_through_farcall, session, case, tmp_path) for case in cases}
    passed = [sum(error is None for error in side.values()) for side in (direct, ours)]
    print(f"\nOf {len(cases)} node tests, {passed[0]} pass directly, and {passed[1]} in Farcall.")
    assert {name: error for name, error in ours.items() if error and not direct[name]} == {}
    assert [name for name, error in ours.items() if isinstance(error, farcall.CrashedError)] == []
    assert passed[0] > len(cases) / 2


@pytest.mark.parametrize("name", MODELS)
def test_a_public_model_gives_the_runtimes_own_bits(session, name):
    path, feeds = MODELS[name]()
    [expected] = runtime_session(path).run(None, feeds)
    assert np.isfinite(expected).all() and expected.std() > 0
    actual = session.load(path)["main"](*feeds.values())
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_public_model_is_timed_with_no_arguments(session, name):
    path, _ = MODELS[name]()
    [record] = farcall.Workload(path, "main").bench(session, number=1, repeat=3)
    assert record.result.median_ns > 0
