"""Python functions on PyTorch, and on other versions of Python. `./dev test pythons` runs it."""

import functools
import json
import os
import runpy
import struct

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
def test_a_file_is_a_reference_and_a_module(tmp_path, name, library, version):
    (tmp_path / "k.c").write_text(KERNELS)
    (tmp_path / "f.py").write_text(FUNCTIONS[library])

    def bench(*words):
        words = ["bench", *words, "--signature", MAP, "--dim", "n=99", "--repeat", 3, "--json"]
        return run_farcall(*words, cwd=tmp_path, env={**os.environ, "FARCALL_PYTHON": python(name)})

    wrong = bench("k.c", "copy", "--reference", "f.py:relu")
    assert wrong.returncode == 1 and "copy disagrees with the reference" in wrong.stderr
    ran = bench("k.c", "relu", "--reference", "f.py")
    assert ran.returncode == 0 and json.loads(ran.stdout)["checks"] > 3, ran.stderr
    ran = bench("f.py", "relu", "--reference", "k.c")
    if library == "torch":  # conda's build cannot share a process with the worker.
        assert ran.returncode == 2 and "libstdc++" in ran.stderr
        return
    assert ran.returncode == 0 and json.loads(ran.stdout)["checks"] > 3, ran.stderr
    assert json.loads(ran.stdout)["conditions"]["runtime"].startswith(f"Python {version}")


def test_the_bridge_shares_a_tensor_with_pytorch_through_dlpack():
    bridge = runpy.run_path(str(ROOT / "common/python/bridge.py"))
    x = np.float32([-1, 2])
    # One shared tensor, in the format of bridge.h.
    data = struct.pack("<cQ7sqqqqQQ", b"r", 7, b"float32", 1, 2, 1, 0, x.ctypes.data, x.nbytes)
    bridge["share_arguments"](annotated, data, (x.__dlpack__,)).add_(1)
    assert list(x) == [0, 3]
