"""What `profile` says of a model: its operators, and the costs of starting it."""

import numpy as np
import pytest
from e2e.models import builder, onnx_models
from e2e.models.test_awkward_models import MODELS
from support import run_farcall

import farcall


def profile_of(session, path, **fields):
    workload = farcall.Workload(path, "main", **fields)
    [result] = farcall.profile(session, workload, duration=0.02, roofs="off", number=2, repeat=3)
    return result.sides[0]


def in_order(profile):
    return sorted(profile.operators, key=lambda op: op.index)


def rows_of(profile):
    return [(op.type, op.inputs, op.outputs) for op in in_order(profile)]


def with_a_fallback():
    """XNNPACK has no CUMSUM."""
    m = builder.Model()
    x = m.input("x", [-1, 4])
    twice = m.op("ADD", [x, x], m.tensor("twice", [-1, 4]))
    operands = [twice, m.constant("axis", np.array(1, "int32"))]
    sums = m.op("CUMSUM", operands, m.tensor("sums", [-1, 4]), options=m.new("CumsumOptions"))
    return m.returns(m.op("MUL", [sums, x], m.tensor("y", [-1, 4])))


def test_a_tflite_models_operators_have_shapes_and_say_what_ran_them(session, tmp_path):
    profile = profile_of(session, with_a_fallback().save(tmp_path), dims={"batch": 64})
    x = "f32[64,4]"
    assert rows_of(profile) == [
        ("ADD", [x, x], [x]),
        ("CUMSUM", [x, "i32[]"], [x]),
        ("MUL", [x, x], [x]),
    ]
    assert [(op.name, op.backend, op.fell_back) for op in in_order(profile)] == [
        ("twice", "XNNPACK", False),
        ("sums", "LiteRT", True),
        ("y", "XNNPACK", False),
    ]


def test_an_onnx_models_operators_have_shapes(session, tmp_path):
    text = """g (float[n,4] x, bool c) => (float[n,3] y) {
        dense = MatMul(x, w)
        y = If(c) <then_branch = a () => (float[n,3] t) { t = Abs(dense) },
                   else_branch = b () => (float[n,3] e) { e = Neg(dense) }>
    }"""
    model = onnx_models.parse(text, w=np.ones((4, 3), "float32"))
    profile = profile_of(session, onnx_models.save(model, tmp_path / "g.onnx"), dims={"n": 64})
    matmul, branch = rows_of(profile)
    assert (matmul[0], matmul[1][0], matmul[2]) == ("MatMul", "f32[64,4]", ["f32[64,3]"])
    assert branch == ("If", ["bool[]"], ["f32[64,3]"])
    assert not any(op.fell_back for op in profile.operators)
    assert not session.list_files()


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_the_costs_of_starting_are_reported(session, tmp_path, format):
    if format == "onnx":
        path = onnx_models.save(onnx_models.network(), tmp_path / "net.onnx")
    else:
        path = builder.network().save(tmp_path)
    profile = profile_of(session, path, dims={"batch": 500_000})
    assert profile.model.load_ns > 0 and profile.model.first_inference_ns > 0
    assert profile.model.peak_memory_bytes > 500_000 * 3 * 4  # One inner tensor.
    assert len(profile.operators) >= 3
    assert all(op.time_ns > 0 and op.share > 0 for op in profile.operators)


@pytest.mark.parametrize("make", MODELS)
def test_awkward_models_have_a_row_for_each_operator(session, tmp_path, make):
    model, _ = make()
    profile = profile_of(session, model.save(tmp_path))
    assert len(profile.operators) == len(model.root.subgraphs[0].operators)


def test_the_table_names_what_fell_off_the_delegate(server, tmp_path):
    words = ["main", "--duration=20ms", "--number=2", "--repeat=3", "--server", server.address]
    done = run_farcall("profile", with_a_fallback().save(tmp_path), *words)
    assert done.returncode == 0, done.stderr
    [row] = [line for line in done.stdout.splitlines() if "sums" in line]
    assert "CUMSUM" in row and "LiteRT" in row
