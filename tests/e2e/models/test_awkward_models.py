"""Models with state, strings, shapes that depend on the data, and indices: each gives the
interpreter's outputs over a sequence of calls, and can be timed with no arguments."""

import json
import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from e2e.models.builder import Model, assert_agrees
from flatbuffers import flexbuffers
from support import run_farcall

import farcall

RANDOM = np.random.default_rng(2)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("float32")


def weights(m, *shapes):
    return [m.constant("w", floats(*shape)) for shape in shapes]


def state(m, *shape):
    return m.tensor("state", list(shape), isVariable=True)


def tanh(m, table, **fields):
    return m.new(table, fusedActivationFunction=m.code("ActivationFunctionType", "TANH"), **fields)


def lstm():
    m = Model()
    gates = weights(m, *[(4, 3)] * 4, *[(4, 4)] * 4)
    biases = weights(m, *[(4,)] * 4)
    operands = [m.input("x", [1, 5, 3]), *gates, -1, -1, -1, *biases, -1, -1]
    operands += [state(m, 1, 4), state(m, 1, 4), -1, -1, -1, -1]
    options = tanh(m, "UnidirectionalSequenceLSTMOptions")
    y = m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, m.tensor("h", [1, 5, 4]), options=options)
    m.graph.operators[0].mutatingVariableInputs = [i in (18, 19) for i in range(24)]
    m.returns(m.op("ADD", [y, y], m.tensor("y", [1, 5, 4])))
    return m, lambda step: [floats(1, 5, 3)]


def rnn():
    m = Model()
    operands = [m.input("x", [2, 3]), *weights(m, (4, 3), (4, 4), (4,)), state(m, 2, 4)]
    m.returns(m.op("RNN", operands, m.tensor("y", [2, 4]), options=tanh(m, "RNNOptions")))
    return m, lambda step: [floats(2, 3)]


def svdf():
    m = Model()
    operands = [m.input("x", [1, 3]), *weights(m, (4, 3), (4, 5), (4,)), state(m, 1, 20)]
    m.returns(m.op("SVDF", operands, m.tensor("y", [1, 4]), options=tanh(m, "SVDFOptions", rank=1)))
    return m, lambda step: [floats(1, 3)]


def gather(m, table, indices, shape, dtype="float32", axis=0):
    options = m.new("GatherOptions", axis=axis)
    return m.op("GATHER", [table, indices], m.tensor("picked", shape, dtype), options=options)


def strings():
    m = Model()
    text = m.input("text", [-1], "string")
    picked = gather(m, text, m.constant("at", np.array([[0], [0]], "i4")), [2, 1], "string")
    same = m.op("EQUAL", [text, m.input("word", [], "string")], m.tensor("same", [-1], "bool"))
    m.returns(picked, same)
    words = ["größe" * 1000, "", "a\0b", "c"]
    return m, lambda step: [np.array(words[step % 4 :], object), np.array(b"c")]


def vocabulary():
    """A table that is filled once, and turns words into their numbers."""
    m = Model()

    def table():
        string, number = m.code("TensorType", "STRING"), m.code("TensorType", "INT64")
        options = m.new("HashtableOptions", tableId=1, keyDtype=string, valueDtype=number)
        return m.op("HASHTABLE", [], m.tensor("table", [1], "resource"), options=options)

    m.op("CALL_ONCE", [], options=m.new("CallOnceOptions", initSubgraphIndex=1))
    operands = [table(), m.input("words", [3], "string"), m.constant("none", np.array([-1]))]
    m.returns(m.op("HASHTABLE_FIND", operands, m.tensor("ids", [3], "int64")))
    m.subgraph()
    keys = m.constant("keys", np.frombuffer(struct.pack("4i", 2, 16, 17, 19) + b"abb", "uint8"))
    vars(m.graph.tensors[keys]).update(type=m.code("TensorType", "STRING"), shape=[2])
    m.op("HASHTABLE_IMPORT", [table(), keys, m.constant("values", np.array([10, 20]))])
    return m, lambda step: [np.roll(np.array(["a", "bb", "x" * step], object), step)]


def where():
    m = Model()
    x = m.input("x", [6])
    above = m.op("GREATER", [x, m.constant("zero", np.zeros(1, "f4"))], m.tensor("m", [6], "bool"))
    places = m.op("WHERE", [above], m.tensor("places", [-1, 1], "int64"))
    picked = m.op("GATHER_ND", [x, places], m.tensor("picked", [-1]))
    doubled = m.op("ADD", [picked, picked], m.tensor("doubled", [-1]))
    small = m.op("QUANTIZE", [picked], m.tensor("small", [-1], "int8", scale=0.1, zero=3))
    m.returns(places, doubled, small, above)
    return m, lambda step: [floats(6) + (0, -1, 1, 0)[step % 4]]


def unique_with_state():
    m, _ = rnn()
    ids = m.input("ids", [5], "int32")
    results = [m.tensor("unique", [-1], "int32"), m.tensor("at", [5], "int32")]
    m.op("UNIQUE", [ids], *results, options=m.new("UniqueOptions"))
    m.returns(*m.graph.outputs, *results)
    return m, lambda step: [floats(2, 3), RANDOM.integers(0, step + 1, 5, "int32")]


def strings_with_state():
    m, _ = rnn()
    words = [m.input("a", [2], "string"), m.input("b", [2], "string")]
    m.returns(*m.graph.outputs, m.op("EQUAL", words, m.tensor("same", [2], "bool")))
    return m, lambda step: [floats(2, 3), *(np.array(["a", "b" * n], object) for n in (step, 1))]


def returned_state():
    m, inputs_at = svdf()
    return m.returns(*m.graph.outputs, m.graph.operators[0].inputs[-1]), inputs_at


def integer_lstm():
    """As a converter quantises one: it has five tensors that only hold scales."""
    m = Model()

    def constants(shape, dtype, scale):
        arrays = [RANDOM.integers(-100, 100, shape, dtype) for _ in range(4)]
        return [m.constant("w", array, scale=scale) for array in arrays]

    hidden = {"dtype": "int8", "scale": 2**-7, "zero": 5}
    operands = [m.input("x", [1, 5, 3], "int8", scale=0.01)]
    operands += [*constants((4, 3), "int8", 0.01), *constants((4, 4), "int8", 0.01), -1, -1, -1]
    operands += [*constants(4, "int32", 1e-4), -1, -1]
    operands += [m.tensor("h", [1, 4], isVariable=True, **hidden)]
    operands += [m.tensor("c", [1, 4], "int16", scale=2**-12, isVariable=True), -1, -1, -1, -1]
    options = tanh(m, "UnidirectionalSequenceLSTMOptions")
    y = m.tensor("y", [1, 5, 4], **hidden)
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, y, options=options)
    gates = [m.tensor("gate", [0]) for _ in range(4)]
    m.graph.operators[0].intermediates = [*gates, m.tensor("hidden", [0], **hidden)]
    return m.returns(y), lambda step: [RANDOM.integers(-100, 100, (1, 5, 3), "int8")]


def detector():
    """The end of an SSD model. Its outputs have no shapes in the file."""
    m = Model()
    anchors = m.constant("anchors", floats(6, 4) / 4 + 0.5)
    operands = [m.input("boxes", [1, 6, 4]), m.input("scores", [1, 6, 3]), anchors]
    results = [m.tensor(name, None) for name in ("found", "classes", "confidence", "count")]
    m.op("CUSTOM", operands, *results, custom="TFLite_Detection_PostProcess")
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": -1.0, "nms_iou_threshold": 1.0}
    options |= {f"{axis}_scale": 10.0 for axis in "xyhw"}
    m.graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
    return m.returns(*results), lambda step: [floats(1, 6, 4), floats(1, 6, 3)]


def growing_loop():
    """It doubles the length of x, n times."""
    m = Model()

    def ports():
        return [m.input("n", [1], "int32"), m.input("x", [-1])]

    def one():
        return m.constant("one", np.ones(1, "i4"))

    n, x = ports()
    few = m.op(
        "MINIMUM", [n, m.constant("most", np.array([5], "i4"))], m.tensor("few", [1], "int32")
    )
    results = [m.tensor("left", [1], "int32"), m.tensor("y", [-1])]
    m.op(
        "WHILE",
        [few, x],
        *results,
        options=m.new("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2),
    )
    m.returns(results[1])
    m.subgraph()
    m.returns(m.op("GREATER_EQUAL", [ports()[0], one()], m.tensor("more", [1], "bool")))
    m.subgraph()
    n, x = ports()
    twice = m.op(
        "CONCATENATION", [x, x], m.tensor("twice", [-1]), options=m.new("ConcatenationOptions")
    )
    m.returns(m.op("SUB", [n, one()], m.tensor("less", [1], "int32")), twice)
    return m, lambda step: [np.array([step * 3 % 5], "i4"), floats(1)]


def embedding(dtype="int32"):
    """As Keras writes one. Its table is smaller than the integers that Farcall usually makes."""
    m = Model()
    flat = [m.input("ids", [2, 20], dtype), m.constant("shape", np.array([40], "i4"))]
    ids = m.op("RESHAPE", flat, m.tensor("flat", [40], dtype))
    ids = m.op("CAST", [ids], m.tensor("cast", [40], "int64"))
    m.returns(gather(m, m.constant("table", floats(3, 7)), ids, [3, 40], axis=-1))
    return m, lambda step: [RANDOM.integers(0, 7, (2, 20)).astype(dtype)]


def float_embedding():
    return embedding("float32")


def rows_of_an_input():
    m = Model()
    table, ids = m.input("table", [-1, 2]), m.input("ids", [30], "int32")
    m.returns(gather(m, table, ids, [30, 2]))
    return m, lambda step: [floats(step + 1, 2), RANDOM.integers(0, step + 1, 30, "int32")]


def divisor():
    m = Model()
    operands = [m.input("a", [2000], "int32"), m.input("b", [2000], "int32")]
    m.returns(m.op("FLOOR_DIV", operands, m.tensor("y", [2000], "int32")))
    return m, lambda step: [RANDOM.integers(1, 9, 2000, "int32") for _ in operands]


STATEFUL = [lstm, integer_lstm, rnn, svdf, unique_with_state, strings_with_state, returned_state]
MODELS = [*STATEFUL, strings, vocabulary, where, detector, growing_loop]
MODELS += [embedding, float_embedding, rows_of_an_input, divisor]


def invoke(interpreter, inputs):
    ports = interpreter.get_input_details()
    if any(tuple(port["shape"]) != array.shape for port, array in zip(ports, inputs, strict=True)):
        for port, array in zip(ports, inputs, strict=True):
            interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
    for port, array in zip(ports, inputs, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    # `get_tensor` refuses some empty tensors.
    return [
        np.empty(port["shape"], port["dtype"])
        if 0 in port["shape"]
        else interpreter.get_tensor(port["index"])
        for port in interpreter.get_output_details()
    ]


@pytest.mark.parametrize("make", MODELS)
def test_a_sequence_of_calls_equals_the_interpreters(session, tmp_path, make):
    model, inputs_at = make()
    path = model.save(tmp_path)
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    main = session.load(path)["main"]
    for step in range(8):
        inputs = inputs_at(step)
        results = main(*inputs)
        results = results if isinstance(results, tuple) else [results]
        for actual, expected in zip(results, invoke(interpreter, inputs), strict=True):
            if expected.dtype.kind in "OS":
                assert actual == np.vectorize(bytes.decode, [object])(expected).tolist()
            elif expected.dtype.kind == "f":
                assert_agrees(actual, expected)
            else:
                np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.mark.parametrize("make", MODELS)
def test_it_is_timed_and_checked_with_no_arguments(tmp_path, server, make):
    path = make()[0].save(tmp_path)
    words = ["bench", path, "main", "--number=2", "--repeat=3", "--server", server.address]
    done = run_farcall(*words, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["median_ns"] > 0
    if make is not rows_of_an_input:  # With one row, every index is the same.
        done = run_farcall(*words, "--reference", path)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("make", STATEFUL)
def test_variable_tensors_belong_to_the_function(load, make):
    model, inputs_at = make()
    loaded, inputs = load(model), inputs_at(0)

    def first_result(function):
        results = function(*inputs)
        return (results[0] if isinstance(results, tuple) else results).numpy()

    used, other = loaded["main"], loaded["main"]
    first = first_result(used)
    other.bench(*inputs, number=2, repeat=3)
    assert not np.allclose(first_result(used), first)
    np.testing.assert_array_equal(first_result(other), first)


@pytest.mark.parametrize(
    ("make", "parameters"),
    [
        (embedding, "(ids: i32[2,20] in [0, 7))"),
        (rows_of_an_input, "(table: f32[batch,2], ids: i32[30] in [0, batch))"),
        (divisor, "(a: i32[2000], b: i32[2000] in [1, 100))"),
        (strings, "(text: List[str], word: str)"),
    ],
)
def test_the_signature_says_what_is_valid(load, make, parameters):
    assert load(make()[0])["main"].signature.startswith(parameters)


def test_a_variable_tensor_can_be_tapped(load):
    model, inputs_at = rnn()
    loaded = load(model)
    main, tapped = loaded["main"], loaded.function("main", outputs="state")
    for inputs in map(inputs_at, range(3)):
        assert_agrees(tapped(*inputs), main(*inputs).numpy())


def test_strings_of_the_wrong_shape_are_refused(load):
    main = load(vocabulary()[0])["main"]
    assert main(np.array(["bb", "a", "?"])).numpy().tolist() == [20, 10, -1]
    with pytest.raises(
        farcall.BadArgumentError, match=r"must be string\[3\], but its shape is \[2\]"
    ):
        main(["a", "b"])
