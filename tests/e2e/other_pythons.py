"""Python functions on PyTorch, and on other versions of Python. `./dev test pythons` runs it."""

import functools
import json
import os

import numpy as np
import pytest
import torch
from support import ROOT, run_farcall

import farcall

MAP = "(x: f32[n], out y: f32[n], n: i64)"
KERNELS = """
void relu(const float* x, float* y, long n) { while (n--) y[n] = x[n] > 0 ? x[n] : 0; }
void copy(const float* x, float* y, long n) { while (n--) y[n] = x[n]; }
"""
FUNCTIONS = {
    "numpy": "import numpy as np\ndef relu(x): return np.maximum(x, 0)",
    "torch": "import torch\ndef relu(x): return x.relu()",
}
ONES = np.ones(100, np.float32)


def python(name):
    return str(ROOT / "build-pythons" / name / "bin/python")


@pytest.fixture
def own_cxx_library(monkeypatch):
    """conda's PyTorch needs a newer one than Debian's."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(ROOT / "build-pythons/torch/lib"))


def annotated(x: torch.Tensor, y: torch.Tensor):
    torch.clamp(x, min=0, out=y)


def through_numpy(x):
    return torch.from_numpy(x).double().relu()


@pytest.mark.parametrize(
    "reference",
    [
        torch.relu,
        torch.Tensor.relu,
        torch.nn.functional.relu,
        torch.nn.ReLU(),
        torch.nn.PReLU(init=0),  # Its result has a gradient.
        functools.partial(torch.clamp, min=0),
        lambda x: x.relu(),
        annotated,
        through_numpy,
    ],
)
def test_pytorch_catches_a_wrong_kernel(load, reference):
    module = load(KERNELS)
    assert module.function("relu", signature=MAP).bench(ONES, reference=reference).checks > 3
    with pytest.raises(farcall.WrongResultError, match="disagrees with the reference on fresh"):
        module.function("copy", signature=MAP).bench(ONES, reference=reference, repeat=3)


def test_pytorch_has_bfloat16_without_ml_dtypes(load):
    negate = load("void f(const short* x, short* y, long n) { while (n--) y[n] = x[n] ^ 0x8000; }")
    f = negate.function("f", signature=MAP.replace("f32", "bf16"))
    assert f.bench(torch.ones(9, dtype=torch.bfloat16), reference=torch.neg, repeat=3).checks > 3


@pytest.mark.parametrize(
    ("name", "library", "version"),
    [("oldest", "numpy", "3.8."), ("recent", "numpy", "3.14."), ("torch", "torch", "3.")],
)
def test_a_file_is_a_reference_and_a_module(request, tmp_path, name, library, version):
    if library == "torch":
        request.getfixturevalue("own_cxx_library")
    (tmp_path / "k.c").write_text(KERNELS)
    (tmp_path / "f.py").write_text(FUNCTIONS[library])

    def bench(*words):
        words = ["bench", *words, "--signature", MAP, "--dim", "n=99", "--repeat", 3, "--json"]
        return run_farcall(*words, cwd=tmp_path, env={**os.environ, "FARCALL_PYTHON": python(name)})

    wrong = bench("k.c", "copy", "--reference", "f.py:relu")
    assert wrong.returncode == 1 and "copy disagrees with the reference" in wrong.stderr
    for module, reference in (("k.c", "f.py"), ("f.py", "k.c")):
        ran = bench(module, "relu", "--reference", reference)
        assert ran.returncode == 0, ran.stderr
        assert json.loads(ran.stdout)["checks"] > 3
    assert json.loads(ran.stdout)["conditions"]["runtime"].startswith(f"Python {version}")


def test_a_module_that_needs_another_cxx_library_says_what_to_do(start_server, tmp_path):
    (tmp_path / "m.py").write_text("import torch")
    server = start_server("--python", python("torch"))
    words = "Start the server with LD_LIBRARY_PATH=.*/torch/lib"
    with (
        farcall.connect(server.address) as session,
        pytest.raises(farcall.UnsupportedError, match=words),
    ):
        session.load(tmp_path / "m.py")


@pytest.mark.usefixtures("own_cxx_library")
def test_a_module_shares_its_tensors_with_pytorch(start_server, tmp_path):
    source = "import os, torch\ndef add(x): x.add_(1)\ndef crash(): os.abort()"
    (tmp_path / "m.py").write_text(source)
    with farcall.connect(start_server("--python", python("torch")).address) as session:
        module, x = session.load(tmp_path / "m.py"), session.tensor(ONES)
        module["add"](x)
        with pytest.raises(farcall.CrashedError):
            module["crash"]()
        module["add"](x)
        np.testing.assert_array_equal(x.numpy(), 3 * ONES)
