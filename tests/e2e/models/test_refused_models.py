"""What cannot be run is refused by name, and a damaged file is never misread."""

import shutil

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite
from circle_schema.v0_10.circle.BuiltinOperator import BuiltinOperator as CircleOperator
from circle_schema.v0_10.circle.TensorType import TensorType as CircleDtype
from e2e.models.builder import Model, assert_agrees, network, network_values
from support import BUILD, Server

import farcall

X = np.random.default_rng(1).standard_normal((5, 4), "float32")


def cases(enumeration):
    return [name for name in vars(enumeration) if name.isupper()]


@pytest.mark.parametrize(
    ("format", "operators", "dtypes"),
    [
        ("tflite", tflite.BuiltinOperator, tflite.TensorType),
        ("circle", CircleOperator, CircleDtype),
    ],
)
def test_every_code_has_its_schemas_name(load, format, operators, dtypes):
    m = Model(format)
    for dtype in cases(dtypes):
        m.input(dtype, [1], dtype)
    calls = m.new("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=1)
    for name in cases(operators):
        m.op(name, [], m.tensor(name, [1]), options=calls, custom="CUSTOM")
    m.subgraph()
    graph = load(m)["__graph__"]("main", False)
    assert graph["operators"] == dict.fromkeys(cases(operators), 1)
    assert [port["dtype"].upper() for port in graph["inputs"]] == cases(dtypes)


def with_last_operator(format, name, **options):
    m = network(format)
    return m.returns(m.op(name, [5], m.tensor("last", [-1, 3]), **options))


def with_weights(format, **fields):
    m = network(format)
    vars(m.graph.tensors[1]).update(fields)
    return m


def mx_weights():
    m = Model("circle")
    details = m.new("MXQuantization", axis=1)
    mx = m.new("QuantizationParameters", detailsType=2, details=details)
    return with_weights("circle", quantization=mx)


def shuffled_weights():
    m = network("circle")
    m.graph.operators[0].builtinOptions.weightsFormat = 127
    return m


def channels_first():
    # Circle's newer schema leaves this field out, so it is written as TFLite's of the same id.
    m = network()
    m.graph.debugMetadataIndex = 1
    data = m.bytes().replace(b"TFL3", b"CIR0", 1)
    m.format, m.bytes = "circle", lambda: data
    return m


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (with_last_operator("circle", "RMS_NORM"), r"Circle's own operator RMS_NORM, in %6 \(last"),
        (with_last_operator("tflite", "CUSTOM", custom="Mine"), "unresolved custom op: Mine"),
        (with_last_operator("tflite", "ABS", version=99), "'ABS' version '99'"),
        (with_weights("circle", type=CircleDtype.MXFP4), r"Circle's own dtype mxfp4, in %1 \(w\)"),
        (with_weights("circle", compressionType=1), "Circle's compressed weights"),
        (with_weights("tflite", externalBuffer=1), "weights in another file"),
        (with_weights("tflite", isVariable=True), "a variable tensor that has first values"),
        (mx_weights(), "Circle's mx quantisation"),
        (shuffled_weights(), "SHUFFLED16x1FLOAT32"),
        (channels_first(), "CHANNELS_FIRST"),
    ],
)
def test_it_is_listed_and_running_it_names_the_cause(load, model, message):
    loaded = load(model)
    assert "main" in loaded.functions()
    with pytest.raises(farcall.UnsupportedError, match=message):
        loaded["main"](X)


@pytest.mark.parametrize(("name", "custom"), [("RMS_NORM", None), ("CUSTOM", "Mine")])
def test_what_comes_before_a_missing_operator_can_be_tapped(load, name, custom):
    model = load(with_last_operator("circle", name, custom=custom))
    assert_agrees(model.function("main", outputs="net/relu")(X), network_values(X)["relu"])


def test_mx_quantisation_and_sparsity_are_reported(load):
    m = mx_weights()
    m.graph.tensors[1].sparsity = m.new("SparsityParameters", traversalOrder=[0, 1])
    weights = load(m)["__graph__"]("main", True)["nodes"][1]
    assert (weights["name"], weights["opcode"], weights["sparse"]) == ("w", "constant", True)
    assert (weights["quantization"]["scheme"], weights["quantization"]["axis"]) == ("mx", 1)


def test_unpacked_weights_cannot_be_tapped(load):
    m = Model()
    weights = m.op("DEQUANTIZE", [m.constant("w", X.astype("float16"))], m.tensor("w32", [5, 4]))
    model = load(m.returns(m.op("ADD", [m.input("x", [5, 4]), weights], m.tensor("y", [5, 4]))))
    assert_agrees(model["main"](X), X + X.astype("float16"))
    with pytest.raises(
        farcall.UnsupportedError, match=r"\(w32\) cannot be returned: it is weights"
    ):
        model.function("main", outputs="w32")(X)


def test_a_run_that_fails_is_raised_and_the_next_works(load):
    m = Model()
    inputs = [m.constant("table", X[0]), m.input("index", [1], "int32")]
    main = load(
        m.returns(m.op("GATHER", inputs, m.tensor("y", [1]), options=m.new("GatherOptions")))
    )["main"]
    with pytest.raises(farcall.RaisedError, match=r"main: LiteRT .*index out of bounds"):
        main(np.array([9], "int32"))
    assert_agrees(main(np.array([2], "int32")), X[0, 2:3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"PK\3\4 an archive", "neither the identifier TFL3 nor CIR0"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_file_that_is_no_model(session, tmp_path, data, message):
    (tmp_path / "bad.tflite").write_bytes(data)
    with pytest.raises(farcall.BadModuleError, match=rf"bad\.tflite: .*{message}"):
        session.load(tmp_path / "bad.tflite")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.graph.outputs.append(99), "refers to tensor 99, but has 6"),
        (lambda m: m.graph.operators[0].inputs.append(-2), "refers to tensor -2"),
        (lambda m: m.root.operatorCodes.pop(), "refers to operator code 3"),
        (lambda m: m.root.buffers.pop(), "refers to buffer 1"),
        (lambda m: m.root.buffers.append(m.new("Buffer", offset=8, size=10**6)), "past the end"),
        (lambda m: m.root.subgraphs.clear(), "0 subgraphs"),
        (lambda m: m.op("NEG", [0], 2), r"%2 \(net/dense\) gets its value twice"),
        (lambda m: m.op("WHILE", [0], options=m.new("WhileOptions")), "calls the main subgraph"),
        (lambda m: setattr(m.root, "version", 2), "schema version is 2"),
    ],
)
def test_a_graph_that_does_not_hold_together(load, damage, message):
    m = network()
    damage(m)
    with pytest.raises(farcall.BadModuleError, match=message):
        load(m)


def test_weights_of_the_wrong_size(load):
    m = network()
    m.root.buffers[1].data = m.root.buffers[1].data[:8]
    with pytest.raises(farcall.UnsupportedError, match="Tensor 1 is invalid"):
        load(m)["main"](X)


def test_every_truncation_is_refused(session, tmp_path):
    data = network().bytes()
    # The last string's terminator and padding say nothing.
    for size in range(8, len(data.rstrip(b"\0")), 3):
        (tmp_path / "cut.tflite").write_bytes(data[:size])
        with pytest.raises(farcall.BadModuleError, match="truncated or damaged"):
            session.load(tmp_path / "cut.tflite")


def test_no_changed_byte_crashes_the_reader(session, tmp_path):
    data = network().bytes()
    outcomes = set()
    for place in range(len(data)):
        changed = bytes([data[place] ^ (0x80, 0x04, 0xFF)[place % 3]])
        (tmp_path / "bad.tflite").write_bytes(data[:place] + changed + data[place + 1 :])
        try:
            model = session.load(tmp_path / "bad.tflite")
            model.functions()
            model["__graph__"]("main", True)
            outcomes.add("listed")
        except farcall.BadModuleError:
            outcomes.add("refused")
    assert outcomes == {"listed", "refused"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], r"lacks the plug-in lib/farcall/litert\.so"),
        (["lib/farcall/litert.so"], r"libLiteRt\.so.*Install ai-edge-litert .*--runtime-dir"),
    ],
)
def test_a_server_without_the_runtime_still_lists(tmp_path, monkeypatch, files, message):
    monkeypatch.delenv("FARCALL_RUNTIME_PATH", raising=False)
    for name in ("bin/farcall-server", "bin/farcall-worker", *files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / name, tmp_path / name)
    with (
        Server([tmp_path / "bin/farcall-server"], tmp_path / "cache") as server,
        farcall.connect(server.address) as session,
    ):
        model = session.load(network().save(tmp_path))
        assert model["__graph__"]("main", False)["runtime"] is None
        with pytest.raises(farcall.UnsupportedError, match=message):
            model["main"](X)


def test_a_signature_that_leaves_state_for_another_is_refused(load):
    m = Model()

    def handle():
        options = m.new("VarHandleOptions", sharedName="v", container="")
        return m.op("VAR_HANDLE", [], m.tensor("h", [], "resource"), options=options)

    x = m.input("x", [4])
    m.op("ASSIGN_VARIABLE", [handle(), x])
    y = m.op("NEG", [x], m.tensor("y", [4]))
    m.returns(y)
    m.signature("set", {"x": x}, {"y": y})
    m.subgraph()
    v = m.op("READ_VARIABLE", [handle()], m.tensor("v", [4]))
    m.returns(v)
    m.signature("get", {}, {"v": v})
    with pytest.raises(farcall.UnsupportedError, match="'get' may read"):
        load(m)["set"](X[0])
