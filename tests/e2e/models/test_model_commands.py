"""Models on the command line."""

import csv
import json

import numpy as np
import pytest
from e2e.models.builder import Model, assert_agrees, network, network_values, quantized
from support import run_farcall

X = "2x4xf32=1,2,3,4,-1,0,1,0"
VALUES = network_values(np.array([[1, 2, 3, 4], [-1, 0, 1, 0]], "float32"))
QUICK = ["--number=2", "--repeat=8"]


@pytest.fixture
def net(tmp_path):
    return network().save(tmp_path, "net")


def output_of(*words):
    done = run_farcall(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report_of(*words):
    return json.loads(output_of(*words, "--json"))


def assert_results(report, *names):
    for result, name in zip(report["results"], names, strict=True):
        assert_agrees(np.array(result["values"], "f4").reshape(result["shape"]), VALUES[name])


def test_functions_prints_the_ports_the_operators_and_the_nodes(tmp_path):
    path = quantized().save(tmp_path)
    summary = """\
main(x: i8[batch,4]) -> i8[?,4]
  input  0  i8[?,4], scale 0.5, zero point -3  x
  output 0  i8[?,4], scale 1.5, zero point 10  y
  2 operators: 2 ADD
"""
    nodes = """\
  %0 = input  i8[?,4], scale 0.5, zero point -3  x
  %1 = ADD v1 (%0, %0)  i8[?,4], scale 1, zero point 5  twice
  %2 = ADD v1 (%1, %0)  i8[?,4], scale 1.5, zero point 10  y
  %3 = output (%2)  y
"""
    assert output_of("functions", path) == summary
    assert output_of("functions", path, "--nodes") == summary + nodes
    [main] = report_of("functions", path)["functions"]
    assert main["graph"]["outputs"][0]["quantization"]["zero_point"] == [10]


def test_odd_names_stay_text(tmp_path):
    m = Model()
    names = ["\x1b[2J", "batch", "batch", "9 größe", ""]
    path = m.returns(*[m.input(name, [-1]) for name in names]).save(tmp_path)
    assert "\x1b" not in output_of("functions", path, "--nodes")
    assert len(report_of("call", path, "main")["results"]) == 5


def test_call_picks_outputs_and_names_the_runtime(net):
    report = report_of("call", net, "main", X, "--output=net/relu", "--output", "0", "--threads=2")
    assert_results(report, "relu", "scores")
    assert report["runtime"].startswith("LiteRT") and report["threads"] == 2


def test_call_is_quiet_and_takes_real_numbers(tmp_path):
    path = quantized().save(tmp_path)
    done = run_farcall("call", path, "main", "1x4xf32=1,2,3,4", "--quantize", "--dequantize")
    assert (done.stdout, done.stderr) == ("1x4xf32=3,6,9,12\n", "")


def test_dynamic_sizes_are_the_saved_ones_unless_given(tmp_path):
    m = Model()
    inputs = [m.input("a", [-1, 2]), m.input("b", [-1, 2])]
    joined = m.op(
        "CONCATENATION", inputs, m.tensor("c", [-1, 2]), options=m.new("ConcatenationOptions")
    )
    path = m.returns(joined).save(tmp_path)
    for dims, rows in [([], 2), (["--dim=batch=3"], 6), (["--dim=b_0=4"], 5)]:
        assert report_of("call", path, "main", *dims)["results"][0]["shape"] == [rows, 2]


def test_an_output_spec_file_names_outputs_and_inner_tensors(net, tmp_path):
    def spec(logging_name, name, port, shape=(2, 3)):
        fields = {"name": name, "port": port, "type": "float", "shape": shape}
        return {"logging_name": logging_name, "tensor_spec": fields}

    file = tmp_path / "output_spec.json"
    specs = [spec("a", "Call", 0), spec("b", "net/relu", 0), spec("c", "Call", 1)]
    file.write_text(json.dumps([*specs, spec("negated", "other", 0)]))
    report = report_of("call", net, "main", X, "--output-specs", file)
    assert_results(report, "negated", "relu", "scores", "negated")
    assert report["result_names"] == ["a", "b", "c", "negated"]

    file.write_text(json.dumps([spec("scores", "net/relu", 0)]))
    assert_results(report_of("call", net, "main", X, "--output-specs", file), "relu")

    file.write_text(json.dumps([spec("a", "scores", 0, [2, 9])]))
    wrong = run_farcall("call", net, "main", X, "--output-specs", file)
    assert wrong.returncode == 1 and "must be f32[2,9], but is f32[2,3]" in wrong.stderr


def test_the_specs_that_functions_gives_can_be_given_back(tmp_path):
    path = network(batch=2).save(tmp_path)
    main = report_of("functions", path)["functions"][0]
    flags = []
    for side in ("input", "output"):
        (tmp_path / side).write_text(json.dumps(main[f"{side}_specs"]))
        flags += [f"--{side}-specs", tmp_path / side]
    assert (
        report_of("call", path, "main", *flags)["results"]
        == report_of("call", path, "main")["results"]
    )


def test_bench_names_the_runtime_in_every_format(net):
    assert "with XNNPACK, 1 thread\n" in output_of("bench", net, "main", *QUICK)
    sweep = ["bench", net, "main", "--dim=batch=1,8", "--threads=2", *QUICK]
    assert "with XNNPACK, 2 threads" in output_of(*sweep)
    rows = list(csv.DictReader(output_of(*sweep, "--format=csv").splitlines()))
    assert [(row["dim_batch"], row["threads"]) for row in rows] == [("1", "2"), ("8", "2")]


def test_compare_gives_both_sides_the_options(net, tmp_path):
    other = network("circle").save(tmp_path)
    expected = tmp_path / "relu.npy"
    np.save(expected, VALUES["relu"])
    flags = ["--output=net/relu", f"--expect=@{expected}", "--reference", net, "--threads=2"]
    report = report_of("compare", net, other, "main", X, *flags, *QUICK)
    for side in (report["a"], report["b"]):
        assert side["checks"] > 0 and side["conditions"]["threads"] == 2


def test_code_can_be_a_models_reference(tmp_path):
    source = tmp_path / "twice.c"
    source.write_text(
        "void twice(const float* x, float* y) { for (int i = 0; i < 4; ++i) y[i] = 2 * x[i]; }"
    )
    words = ["bench", quantized().save(tmp_path), "main", "--quantize", "--dequantize", *QUICK]
    words += ["--reference", source, "--reference-function=twice", "--atol=0.6"]
    words += ["--signature=(x: f32[1,4], out y: f32[1,4])", "1x4xf32=-20,1,2,20"]
    assert report_of(*words, "--output=twice")["checks"] > 0
    assert "disagrees with the reference" in run_farcall(*words).stderr


def test_a_registered_model(start_server, net):
    server = start_server(f"--module=net={net}")
    report = report_of("call", "net", "main", "--output=scores", "--server", server.address)
    assert report["results"][0]["shape"] == [1, 3]


def test_bad_files_and_flags_exit_with_2(net):
    assert run_farcall("call", "builtin", "echo", "1", "--dequantize").returncode == 2
    assert run_farcall("call", net, "main", "--output=absent").returncode == 2
    net.write_bytes(net.read_bytes()[:200])
    done = run_farcall("bench", net, "main")
    assert done.returncode == 2 and "net.tflite: the model is truncated or damaged" in done.stderr
