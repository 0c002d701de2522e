"""Other people's models, from ../shared/models."""

import json

import numpy as np
import pytest
from circle_schema.v0_10.circle.Model import Model as CircleModel
from e2e.models.builder import assert_agrees, interpret
from numpy.lib.stride_tricks import sliding_window_view
from support import run_farcall

import farcall

MLPERF = "pretrainedResnet pretrainedResnet_quant kws_ref_model vww_96_int8 ad01_int8".split()  # noqa: SIM905


def seeded_inputs(model, seed, batch=1):
    random = np.random.default_rng(seed)
    for port in model["__graph__"]("main", False)["inputs"]:
        shape = [batch if size < 0 else size for size in port["shape"]]
        if port["dtype"] == "float32":
            yield random.uniform(0, 255 if len(shape) == 4 else 6, shape).astype("float32")
        else:
            limits = np.iinfo(port["dtype"])
            yield random.integers(limits.min, limits.max, shape, port["dtype"], endpoint=True)


@pytest.mark.parametrize("name", [*MLPERF, "hello_world_float", "hello_world_int8", "sub1"])
def test_a_model_equals_the_interpreter(session, public, name):
    path = public / f"{name}.tflite"
    model = session.load(path)
    main = model["main"]
    for seed, batch in enumerate([1, 1, 3, 1]):
        inputs = list(seeded_inputs(model, seed, batch))
        reference = interpret(path, *inputs)
        [output] = reference.get_output_details()
        assert_agrees(main(*inputs), reference.get_tensor(output["index"]))


def test_sub1_gives_its_published_output(session, public):
    def read(name):
        text = (public / f"sub1_{name}_int16.csv").read_text()
        return np.array(text.replace(",", " ").split(), "int16")

    shape = (1, 2, 22, 32)
    main = session.load(public / "sub1.tflite")["main"]
    assert_agrees(
        main(read("input0").reshape(shape), read("input1")), read("golden").reshape(shape)
    )


@pytest.mark.parametrize("name", ["pretrainedResnet", "hello_world_int8", "ad01_int8"])
def test_every_inner_tensor_equals_the_interpreter(session, public, name):
    path = public / f"{name}.tflite"
    model = session.load(path)
    inputs = list(seeded_inputs(model, 0))
    reference = interpret(path, *inputs, keep_all=True)
    inner = [node for node in model["__graph__"]("main", True)["nodes"] if "version" in node]
    assert len(inner) >= 3
    for node in inner:
        tapped = model.function("main", outputs=node["name"])(*inputs)
        assert_agrees(tapped, reference.get_tensor(node["id"]))


def test_the_quantised_sine_takes_and_gives_real_numbers(session, public):
    sine = session.load(public / "hello_world_int8.tflite")
    x = np.linspace(0.1, 6.2, 32, dtype="float32")[:, None]
    y = sine.function("serving_default", quantize=True, dequantize=True)(x)
    np.testing.assert_allclose(y.numpy(), np.sin(x), atol=0.15)


def test_a_circle_model_equals_numpy(session, public):
    path = public / "test_onnx.circle"
    file = CircleModel.GetRootAs(path.read_bytes())

    def constant(index):
        tensor = file.Subgraphs(0).Tensors(index)
        data = file.Buffers(tensor.Buffer()).DataAsNumpy()
        return data.view("float32").reshape(tensor.ShapeAsNumpy()).astype(float)

    def convolve(x, weights, bias):
        windows = sliding_window_view(x, (3, 3), (2, 3))
        y = np.einsum("nchwij,oijc->nohw", windows, constant(weights), optimize=True)
        return np.maximum(y + constant(bias)[:, None, None], 0)

    x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")
    y = convolve(convolve(x, 3, 5), 4, 6).reshape(1, 3, 110, 2, 110, 2).max((3, 5))
    assert y.std() > 0.01
    assert_agrees(session.load(path)["main"](x), y.astype("float32"))


def test_a_loop_with_a_custom_operator_is_listed_and_refused(session, public):
    listed = run_farcall("functions", public / "while_000.circle")
    assert listed.returncode == 0
    assert listed.stdout.startswith("main(ifm1: i32[], ifm4: f32[2,3]) -> i32[]\n")
    assert "1 WHILE" in listed.stdout and "1 BatchMatMulV2" in listed.stdout
    with pytest.raises(farcall.UnsupportedError, match="custom op: BatchMatMulV2"):
        session.load(public / "while_000.circle")["main"](np.array(0, "i4"), np.ones((2, 3), "f4"))


@pytest.mark.parametrize("name", [f"{name}.tflite" for name in MLPERF] + ["test_onnx.circle"])
def test_bench_needs_no_other_argument(public, name):
    done = run_farcall("bench", public / name, "main", "--budget=100ms", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["conditions"]["runtime"].startswith("LiteRT")
