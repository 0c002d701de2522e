"""ONNX models, on ONNX Runtime."""

import json
import shutil

import numpy as np
import onnx
import pytest
from e2e.models import builder
from e2e.models.builder import WEIGHTS, assert_agrees, network_values
from e2e.models.onnx_models import RUNTIME_FOLDER, network, parse, runtime_session, save
from support import BUILD, Server, module_path, run_farcall

import farcall

X = np.random.default_rng(1).standard_normal((5, 4), "float32")
VALUES = network_values(X)
QUICK = ["--number=2", "--repeat=8"]


@pytest.fixture
def load(session, tmp_path):
    return lambda model: session.load(save(model, tmp_path / "model.onnx"))


@pytest.fixture
def net(tmp_path):
    return save(network(), tmp_path / "NET.ONNX")


@pytest.fixture
def report_of(server):
    def report(*words):
        done = run_farcall(*words, "--json", "--server", server.address)
        assert (done.returncode, done.stderr.count("onnxruntime")) == (0, 0), done.stderr
        return json.loads(done.stdout)

    return report


def test_functions_prints_the_ports_the_operators_and_the_nodes(net):
    assert run_farcall("functions", net, "--nodes").stdout == """\
main(x: f32[batch,4]) -> (f32[batch,3], f32[batch,3])
  input  0  f32[?,4]  x
  output 0  f32[?,3]  scores
  output 1  f32[?,3]  negated
  4 operators: 1 MatMul, 1 Neg, 1 Relu, 1 Softmax
  %1 = input  f32[?,4]  x
  %0 = constant  f32[4,3]  w
  %2 = MatMul v21 (%1, %0)  unknown[...]  dense
  %3 = Relu v21 (%2)  unknown[...]  relu
  %4 = Neg v21 (%2)  f32[?,3]  negated
  %5 = Softmax v21 (%3)  f32[?,3]  scores
  %6 = output (%5)  scores
  %7 = output (%4)  negated
"""  # fmt: skip


def test_the_results_are_the_runtimes_own_for_any_batch(session, net):
    main, runtime = session.load(net)["main"], runtime_session(net)
    for x in (X, X[:1], X[:0], X):
        for actual, expected in zip(main(x), runtime.run(None, {"x": x}), strict=True):
            np.testing.assert_array_equal(actual.numpy(), expected, strict=True)
    with pytest.raises(farcall.BadArgumentError, match=r"\(x\) must be f32\[batch,4\]"):
        main(X.astype("float64"))


def test_outputs_and_inner_tensors_can_be_picked(session, net):
    results = session.load(net).function("main", outputs=["relu", 1, "%2", "relu", "x", "w"])(X)
    wanted = [*(VALUES[name] for name in ("relu", "negated", "dense", "relu")), X, WEIGHTS.T]
    for actual, expected in zip(results, wanted, strict=True):
        assert_agrees(actual, expected)


def test_what_comes_before_a_missing_operator_can_be_tapped(load):
    model = load(
        parse("""g (float[5,4] x, bool c) => (float[5,4] y) {
            outer = Neg(x)
            chosen = If(c) <then_branch = a () => (float[5,4] t) { t = Abs(outer) },
                            else_branch = b () => (float[5,4] e) { e = Identity(outer) }>
            y = Mine(chosen)
        }""")
    )
    assert model["__graph__"]("main", False)["operators"].keys() >= {"If", "Abs", "Mine"}
    with pytest.raises(farcall.UnsupportedError, match=r"ONNX Runtime cannot load.*Mine"):
        model["main"](X, np.array(True))
    assert_agrees(model.function("main", outputs="chosen")(X, np.array(False)), -X)


def test_named_axes_are_dimensions_and_made_up_inputs_are_valid(tmp_path, report_of):
    text = """g (int64[batch, "seq len"] ids, int64[batch, "seq len"] mask, string[2] note)
            => (float[batch, "seq len", 4] y) {
        rows = Gather(table, ids)
        real = Cast<to = 1>(mask)
        last = Constant<value = int64[1] {2}>()
        weight = Unsqueeze(real, last)
        y = Mul(rows, weight)
    }"""
    path = save(parse(text, table=X), tmp_path / "embed.onnx")
    [main] = report_of("functions", path)["functions"]
    assert main["signature"] == (
        "(ids: i64[batch,seq_len] in [0, 5), mask: i64[batch,seq_len] in [0, 1], note: List[str])"
        " -> f32[batch,seq_len,4]"
    )
    assert report_of("call", path, "main")["results"][0]["shape"] == [1, 1, 4]
    report = report_of("bench", path, "main", "--dim=seq_len=64", "--reference", path, *QUICK)
    assert report["checks"] > 0 and report["conditions"]["runtime"].startswith("ONNX Runtime 1.")


def test_axes_of_one_name_may_differ_as_the_runtime_allows(load):
    text = "g (float[n,4] a, float[n,4] b) => (float[n,4] y) { y = Concat<axis = 0>(a, b) }"
    assert_agrees(load(parse(text))["main"](X[:2], X[2:]), X)


def test_a_comparison_with_a_tflite_model(net, tmp_path, report_of):
    lite = builder.network().save(tmp_path)
    flags = ["--dim=batch=8", "--threads=2", "--output=scores", "--reference", net, *QUICK]
    report = report_of("compare", net, lite, "main", *flags)
    for side, runtime in ((report["a"], "ONNX Runtime"), (report["b"], "LiteRT")):
        assert side["checks"] > 0 and side["conditions"]["threads"] == 2
        assert side["conditions"]["runtime"].startswith(runtime)


def test_inputs_and_outputs_go_by_name_in_archives(tmp_path, report_of):
    text = """g (float[5,4] "a.1", float[5,4] b) => (float[5,4] "less/0", float[5,4] more) {
        "less/0" = Sub("a.1", b)
        more = Add("a.1", b)
    }"""
    path = save(parse(text), tmp_path / "two.onnx")
    np.savez(tmp_path / "in.npz", **{"b": X, "a.1": 3 * X})
    np.savez(tmp_path / "wanted.npz", **{"more": 4 * X, "less/0": 2 * X})
    words = [path, "main", f"@{tmp_path}/in.npz", f"--expect=@{tmp_path}/wanted.npz"]
    report_of("call", *words, "--save", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        assert list(saved) == ["less/0", "more"]
    assert report_of("bench", *words, "--output=1", *QUICK)["checks"] > 0


def with_external_weights(folder, weights, location="data/weights.bin"):
    (folder / "data").mkdir(parents=True)
    options = {"save_as_external_data": True, "size_threshold": 0, "location": location}
    return save(network(weights), folder / "model.onnx", **options)


def test_external_weights_go_with_their_own_model(session, tmp_path):
    paths = [
        with_external_weights(tmp_path / name, k * WEIGHTS) for name, k in (("a", 1), ("b", 2))
    ]
    a, b = (session.load(path).function("main", outputs="negated") for path in paths)
    for _ in range(2):
        assert_agrees(a(X), VALUES["negated"])
        assert_agrees(b(X), 2 * VALUES["negated"])
        with pytest.raises(farcall.CrashedError):
            session.load(module_path("faults"))["aborts"]()
    assert b.bench(X, expect=2 * VALUES["negated"], number=1, repeat=3).checks > 0


def test_a_registered_model_finds_its_weights_beside_it(start_server, tmp_path):
    path = with_external_weights(tmp_path / "a", WEIGHTS)
    server = start_server(f"--module=net={path}", f"--allow-read={path.parent}")
    with farcall.connect(server.address) as session:
        assert_agrees(session.load("net")["main"](X)[0], VALUES["scores"])


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("gone.bin", r"its weights are in another file: .*gone\.bin"),
        ("../a/data/weights.bin", "must be in the model's own folder"),
        ("/absolute.bin", "must be in the model's own folder"),
    ],
)
def test_weights_that_are_not_in_the_models_folder_are_refused(
    session, tmp_path, location, message
):
    path = with_external_weights(tmp_path / "a", WEIGHTS)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    with pytest.raises(farcall.BadModuleError, match=rf"model\.onnx: .*{message}"):
        session.load(path)
    assert not session.list_files()


def test_strings_and_maps(load):
    text = """g (string[n, 2] text, map(string, float) counts, float[1, 2] p)
            => (string[n, 2] twice, float[1, 2] vector, seq(map(int64, float)) classes) {
        twice = StringConcat(text, text)
        vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(counts)
        classes = ai.onnx.ml.ZipMap<classlabels_int64s = [3, -4]>(p)
    }"""
    main, p = load(parse(text))["main"], np.array([[0.25, 0.75]], "f4")
    twice, vector, classes = main([["größe", ""], ["a\0", "b"]], {"b": 2}, p)
    assert twice == [["größegröße", ""], ["a\0a\0", "bb"]]
    assert (vector.numpy().tolist(), classes) == ([[0, 2]], [{"3": 0.25, "-4": 0.75}])
    assert main([], {"b": 2}, p)[0] == []
    with pytest.raises(farcall.BadArgumentError, match=r"\(text\) must be .* lengths agree"):
        main([["a", "b"], ["c"]], {}, p)
    with pytest.raises(
        farcall.BadArgumentError, match=r"\(counts\) needs float32 where it has str"
    ):
        main([], {"a": "b"}, p)


def test_a_run_that_fails_is_raised_and_the_next_works(load):
    text = "g (int64[1] at) => (float[1,4] y) { y = Gather(table, at) }"
    main = load(parse(text, table=X))["main"]
    with pytest.raises(farcall.RaisedError, match=r"main: ONNX Runtime .*out of data bounds"):
        main(np.array([9]))
    assert_agrees(main(np.array([2])), X[2:3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html>", "truncated or damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (onnx.numpy_helper.from_array(X).SerializeToString(), "it has no graph"),
        (parse("g () => (float y) { y = Neg(x) }").SerializeToString(), r"gives %0 \(x\) a value"),
    ],
    ids=["empty", "html", "pointer", "tensor", "undefined"],
)
def test_a_file_that_is_no_model(session, tmp_path, data, message):
    (tmp_path / "bad.onnx").write_bytes(data)
    with pytest.raises(farcall.BadModuleError, match=rf"bad\.onnx: .*{message}"):
        session.load(tmp_path / "bad.onnx")


def test_no_truncation_or_changed_byte_crashes_the_reader(session, tmp_path):
    data = network().SerializeToString()
    outcomes = set()
    for place in range(len(data)):
        changed = bytes([data[place] ^ (0x80, 0x04, 0xFF)[place % 3]])
        for damaged in (data[:place], data[:place] + changed + data[place + 1 :]):
            (tmp_path / "bad.onnx").write_bytes(damaged)
            try:
                model = session.load(tmp_path / "bad.onnx")
                model.functions()
                model["__graph__"]("main", True)
                outcomes.add("listed")
            except farcall.BadModuleError:
                outcomes.add("refused")
    assert outcomes == {"listed", "refused"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], r"lacks the plug-in lib/farcall/onnx\.so"),
        (["lib/farcall/onnx.so"], r"libonnxruntime\.so.*Install onnxruntime .*--runtime-dir"),
    ],
)
def test_a_server_without_the_runtime_still_lists(tmp_path, net, monkeypatch, files, message):
    monkeypatch.delenv("FARCALL_RUNTIME_PATH", raising=False)
    for name in ("bin/farcall-server", "bin/farcall-worker", *files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / name, tmp_path / name)
    command = [tmp_path / "bin/farcall-server"]
    with Server(command, tmp_path / "cache") as server, farcall.connect(server.address) as session:
        model = session.load(net)
        assert model["__graph__"]("main", False)["runtime"] is None
        with pytest.raises(farcall.UnsupportedError, match=message):
            model["main"](X)
    if not files:
        return
    # The advice, followed to the letter.
    command += ["--runtime-dir", RUNTIME_FOLDER]
    with Server(command, tmp_path / "cache") as server, farcall.connect(server.address) as session:
        assert_agrees(session.load(net)["main"](X)[0], VALUES["scores"])
