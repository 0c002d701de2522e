"""Calling a model's functions, with each of their options."""

from pathlib import Path

import numpy as np
import pytest
from e2e.models.builder import (
    WEIGHTS,
    Model,
    assert_agrees,
    interpret,
    network,
    network_values,
    quantized,
)
from flatbuffers import flexbuffers
from support import module_path

import farcall

X = np.random.default_rng(1).standard_normal((5, 4), "float32")
VALUES = network_values(X)
QUICK = {"number": 2, "repeat": 8}


def assert_results(results, *names):
    for result, name in zip(results, names, strict=True):
        assert_agrees(result, VALUES[name])


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_several_outputs_come_in_index_order(load, format):
    model = load(network(format))
    signature = "(x: f32[batch,4]) -> (f32[?,3], f32[?,3])"
    assert model.functions() == {"main": signature, "serving_default": signature}
    for name in model:
        assert_results(model[name](X), "scores", "negated")


def test_the_batch_may_change_between_calls(load):
    main = load(network())["main"]
    results = [(rows, main(X[:rows])) for rows in (1, 5, 5, 2, 1)]
    for rows, (scores, _) in results:
        assert_agrees(scores, VALUES["scores"][:rows])


def test_arguments_are_checked_against_the_graph(load):
    main = load(network(batch=5))["main"]
    with pytest.raises(
        farcall.BadArgumentError, match=r"0 \(x\) must be f32\[5,4\], but is f32\[2"
    ):
        main(X[:2])
    with pytest.raises(farcall.BadArgumentError, match="but is f64"):
        main(X.astype("float64"))


def test_a_signature_may_narrow_the_models_own(load):
    model = load(network())
    even = model.function("main", signature="(x: f32[n,4]) -> (f32[n,3], f32[n,3]) where n%2 == 0")
    assert even(X[:4])[0].shape == (4, 3)
    with pytest.raises(farcall.BadArgumentError, match="n is 5"):
        even(X)
    with pytest.raises(farcall.BadArgumentError, match=r"must be f32\[batch,4\]"):
        model.function("main", signature="(tensor)")(X.T)
    with pytest.raises(farcall.BadArgumentError, match="its inputs and no other parameter"):
        model.function("main", signature="(x: f32[n,4], out y: f32[n,3])")(X)


@pytest.mark.parametrize("wanted", [1, "1", "negated", "Call:0", "%4"])
def test_an_output_is_picked_by_index_name_or_id(load, wanted):
    assert_agrees(load(network()).function("main", outputs=wanted)(X), VALUES["negated"])


def test_picked_outputs_come_in_the_order_asked(load):
    wanted = ["net/relu", "negated", 0, "net/dense", "negated"]
    results = load(network()).function("main", outputs=wanted)(X)
    assert_results(results, "relu", "negated", "scores", "dense", "negated")


def test_a_tapped_tensor_equals_the_interpreters(session, tmp_path):
    path = quantized().save(tmp_path)
    x = np.arange(-40, 40, 5, "int8").reshape(4, 4)
    expected = interpret(path, x, keep_all=True).get_tensor(1)
    assert_agrees(session.load(path).function("main", outputs="twice")(x), expected)


def test_inputs_and_constants_can_be_returned(session, load):
    x = session.tensor(X)
    same, weights = load(network()).function("main", outputs=["%0", "w"])(x)
    x.copy_from(np.zeros_like(X))
    np.testing.assert_array_equal(same.numpy(), X)
    np.testing.assert_array_equal(weights.numpy(), WEIGHTS)
    assert load(network()).function("main", outputs="%0")(X).shape == X.shape


def test_one_result_of_an_operator_with_several(load):
    m = Model()
    x = m.input("x", [5, 4])
    halves = [m.tensor(name, [5, 2]) for name in ("left", "right")]
    axis = m.constant("axis", np.array(1, "int32"))
    m.op("SPLIT", [axis, x], *halves, options=m.new("SplitOptions", numSplits=2))
    model = load(m.returns(m.op("ADD", halves, m.tensor("sum", [5, 2]))))
    assert_agrees(model.function("main", outputs="right")(X), X[:, 2:])
    assert_agrees(model["main"](X), X[:, :2] + X[:, 2:])


def test_an_unknown_or_ambiguous_output_is_refused(load):
    m = network()
    m.graph.tensors[3].name = "net/dense"
    model = load(m)
    for wanted in ("absent", 2, "%6", ""):
        with pytest.raises(farcall.NotFoundError, match=r"outputs, from index 0, are %5 \(Call:1"):
            model.function("main", outputs=[wanted])(X)
    with pytest.raises(farcall.BadArgumentError, match=r"2 tensors .* %2 \(net/dense\), %3 "):
        model.function("main", outputs="net/dense")(X)


def test_quantising_and_dequantising(load):
    model = load(quantized())
    real = np.array([[-2, 0.6, 3.5, 1000]], "float32")
    stored = np.array([[-7, -2, 4, 127]], "int8")
    y = model["main"](stored).numpy()
    np.testing.assert_array_equal(model.function("main", quantize=True)(real).numpy(), y)
    assert_agrees(model.function("main", dequantize=True)(stored), (y.astype("f4") - 10) * 1.5)

    both = model.function("main", outputs=["x", "twice"], quantize=True, dequantize=True)
    assert both.signature == "(x: f32[batch,4]) -> (f32[?,4], f32[?,4])"
    rounded, twice = both(real)
    np.testing.assert_array_equal(rounded.numpy(), [[-2, 0.5, 3.5, 65]])
    np.testing.assert_array_equal(twice.numpy(), [[-4, 1, 7, 122]])


def test_floats_are_left_as_they_are(load):
    main = load(network()).function("main", quantize=True, dequantize=True)
    assert_results(main(X), "scores", "negated")


def test_each_signature_runs_its_own_subgraph(load):
    m = network()
    m.subgraph()
    a, b = m.input("a:0", [2]), m.input("b:0", [2])
    difference = m.op("SUB", [a, b], m.tensor("difference:0", [2]))
    m.returns(difference).signature("subtract", {"b": b, "a": a}, {"difference": difference})
    model = load(m)
    assert model.functions()["subtract"] == "(a: f32[2], b: f32[2]) -> f32[2]"
    assert_agrees(model["subtract"](X[0, :2], X[1, :2]), X[0, :2] - X[1, :2])
    with pytest.raises(farcall.NotFoundError, match="it has main, serving_default, subtract"):
        model["absent"](X)


def test_inputs_and_outputs_need_no_distinct_names(load):
    m = Model()
    a, b = m.input("same", [-1]), m.input("same", [-1])
    negated = m.op("NEG", [a], m.tensor(None, [-1])), m.op("NEG", [b], m.tensor(None, [-1]))
    first, second = load(m.returns(*negated))["main"](X[0], X[1, :2])
    assert_agrees(first, -X[0])
    assert_agrees(second, -X[1, :2])


def test_a_variable_lasts_from_call_to_call(load):
    m = Model()
    x = m.input("x", [4])
    options = m.new("VarHandleOptions", container="", sharedName="last")
    handle = m.op("VAR_HANDLE", [], m.tensor("handle", [], "resource"), options=options)
    m.op("CALL_ONCE", [], options=m.new("CallOnceOptions", initSubgraphIndex=1))
    m.returns(m.op("READ_VARIABLE", [handle], m.tensor("previous", [4])))
    m.op("ASSIGN_VARIABLE", [handle, x])
    m.subgraph()
    handle = m.op("VAR_HANDLE", [], m.tensor("handle", [], "resource"), options=options)
    m.op("ASSIGN_VARIABLE", [handle, m.constant("first", X[0])])
    delay = load(m).function("main", outputs="previous")
    for step in range(1, 4):
        assert_agrees(delay(X[step]), X[step - 1])


def test_an_empty_batch(load):
    assert load(network())["main"](X[:0])[0].shape == (0, 3)


def test_a_detector_whose_file_gives_no_output_shapes(session, tmp_path):
    m = Model()
    inputs = [m.input("boxes", [1, 5, 4]), m.input("classes", [1, 5, 4])]
    anchors = m.constant("anchors", np.abs(X))
    outputs = [m.tensor(f"detections:{port}", []) for port in range(4)]
    m.op("CUSTOM", [*inputs, anchors], *outputs, custom="TFLite_Detection_PostProcess")
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 10.0 for axis in "xywh"}
    m.graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
    for tensor in m.graph.tensors:
        tensor.hasRank = False
    path = m.returns(*outputs).save(tmp_path)
    main = session.load(path)["main"]
    assert main.signature.endswith("-> (tensor, tensor, tensor, tensor)")
    reference = interpret(path, X[None], X[None])
    for result, index in zip(main(X[None], X[None]), outputs, strict=True):
        assert_agrees(result, reference.get_tensor(index))


def test_a_loop_runs(load):
    m = Model()
    loop = m.new("WhileOptions", condSubgraphIndex=2, bodySubgraphIndex=3)
    m.returns(m.op("WHILE", [m.input("x", [])], m.tensor("y", []), options=loop))
    m.subgraph()  # Nothing calls this one, so its operator is not missed.
    m.returns(m.op("CUSTOM", [m.input("x", [])], m.tensor("y", []), custom="Absent"))
    m.subgraph()
    limit = m.constant("limit", np.array(100, "float32"))
    m.returns(m.op("LESS", [m.input("x", []), limit], m.tensor("go", [], "bool")))
    m.subgraph()
    x = m.input("x", [])
    model = load(m.returns(m.op("ADD", [x, x], m.tensor("twice", []))))
    assert model["main"](np.array(3, "float32")).numpy() == 192
    assert model["__graph__"]("main", False)["operators"] == {"ADD": 1, "LESS": 1, "WHILE": 1}


def test_a_scalar_differs_from_an_unknown_shape(load):
    m = Model()
    inputs = [m.input("scalar", []), m.input("unknown", None)]
    model = load(m.returns(m.op("ADD", inputs, m.tensor("sum", None))))
    assert model.functions() == {"main": "(scalar: f32[], unknown: tensor) -> tensor"}
    assert_agrees(model["main"](np.array(2, "float32"), X), X + 2)
    with pytest.raises(farcall.BadArgumentError, match=r"\(unknown\) must be a tensor of f32"):
        model["main"](np.array(2, "float32"), X.astype("int32"))


def test_weights_after_the_flatbuffer_are_found(session, tmp_path):
    m = network()
    m.root.buffers[1] = m.new("Buffer", offset=4096, size=WEIGHTS.nbytes)
    path = tmp_path / "large.tflite"
    path.write_bytes(m.bytes().ljust(4096, b"\0") + WEIGHTS.tobytes())
    assert_results(session.load(path)["main"](X), "scores", "negated")


def test_options_survive_a_crash(session, load):
    tapped = load(quantized()).function("main", outputs="twice", quantize=True, dequantize=True)
    x = np.array([[1, 2, 3, 4]], "float32")
    assert_agrees(tapped(x), 2 * x)
    with pytest.raises(farcall.CrashedError):
        session.load(module_path("faults"))["aborts"]()
    assert_agrees(tapped(x), 2 * x)


def test_options_reach_the_workers_of_a_comparison_and_a_reference(load):
    model = load(network())
    one, two = (model.function("main", outputs="net/relu", threads=n) for n in (1, 2))
    result = farcall.compare(one, two, X, expect=VALUES["relu"], reference=two, **QUICK)
    assert (result.a.conditions.threads, result.b.conditions.threads) == (1, 2)
    assert result.a.checks > 0 and result.a.dimensions == {"batch": 5}
    with pytest.raises(farcall.WrongResultError, match="disagrees with the reference"):
        one.bench(X, reference=model.function("main", outputs="net/dense"), **QUICK)


def test_a_result_names_its_runtime_and_threads(session, load):
    main = load(network())["main"]
    conditions = main.bench(X, **QUICK).conditions
    assert conditions.runtime.startswith("LiteRT") and conditions.threads == 1
    assert main.bench(X, threads=2, **QUICK).conditions.threads == 2
    assert session.load("builtin")["echo"].bench(1, **QUICK).conditions.runtime is None


def test_the_runtime_starts_as_many_threads_as_are_reported(start_server, tmp_path):
    server = start_server()

    def most_threads():
        return max(len(list(Path(f"/proc/{pid}/task").iterdir())) for pid in server.workers())

    with farcall.connect(server.address) as session:
        model = session.load(network().save(tmp_path))
        model["main"](X)
        before = most_threads()
        main = model.function("main", threads=4)
        main(X)
        assert most_threads() == before + 3


def test_other_modules_refuse_a_models_options(session, load):
    with pytest.raises(farcall.BadArgumentError, match="echo is not a model's function"):
        session.load("builtin").function("echo", dequantize=True)(1)
    for threads in (-1, 5000):
        with pytest.raises(farcall.BadArgumentError, match="threads m"):
            load(network()).function("main", threads=threads)(X)
