"""What TVM compiles for CUDA, on TVM's real runtime and NVRTC, over a stand-in for the driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import BUILD, ROOT

import farcall

NVCC = shutil.which("nvcc")
pytestmark = [pytest.mark.plain_build, pytest.mark.skipif(not NVCC, reason="there is no nvcc")]

DRIVER = BUILD / "tests/fake_driver"
CUDART = DRIVER / "runtime"
TOOLKIT = (BUILD / "tests/cuda_toolkit").resolve()
NVRTC, HEADERS = TOOLKIT / "lib64", TOOLKIT / "include"
ADD_ONE = "(a: f32[n], out b: f32[n])"


@pytest.fixture(scope="module")
def modules(runtime_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tvm_cuda")
    environment = {**os.environ, "LD_LIBRARY_PATH": f"{DRIVER}:{CUDART}"}
    command = [sys.executable, ROOT / "tests/devices/tvm_modules.py", folder]
    subprocess.run(command, env=environment, check=True)
    return folder


@pytest.fixture
def connect(start_server, runtime_folders):
    def connected(*folders):
        flags = [f"--runtime-dir={folder}" for folder in (*runtime_folders.values(), *folders)]
        return farcall.connect(start_server(*flags).address)

    return connected


@pytest.mark.parametrize(
    ("name", "further"), [("tvm_compiled.so", []), ("tvm_source.so", [NVRTC, HEADERS])]
)
def test_both_kinds_of_module_run_and_are_timed(modules, connect, name, further):
    with connect(DRIVER, CUDART, *further) as session:
        add_one = session.load(modules / name).function("add_one", signature=ADD_ONE)
        x = np.arange(1024, dtype=np.float32)
        a = session.tensor(x, device="cuda:0")
        np.testing.assert_array_equal(add_one(a).numpy(), x + 1)
        timed = add_one.bench(a, reference=lambda a: a + 1, repeat=3)
        assert timed.checks > 3 and timed.conditions.accelerator == "Stand-in"


def test_half_precision_source_compiles(modules, connect):
    with connect(DRIVER, CUDART, NVRTC, HEADERS) as session:
        assert "add_one" in list(session.load(modules / "tvm_source_f16.so"))


@pytest.mark.parametrize(
    ("folders", "hidden", "words"),
    [
        ([], None, "is for CUDA: the server has no device cuda:0: no NVIDIA driver"),
        ([DRIVER], "libcudart.so.13", "cannot open libcudart.so.13.*Install nvidia-cuda-runtime"),
        ([DRIVER, CUDART], "libnvrtc.so.13", "holds CUDA source.*Install nvidia-cuda-nvrtc"),
        ([DRIVER, CUDART, NVRTC], None, "holds CUDA source.*headers.*nvidia-cuda-cccl"),
    ],
    ids=["driver", "cudart", "nvrtc", "headers"],
)
def test_what_is_missing_is_named(modules, connect, tmp_path, monkeypatch, folders, hidden, words):
    if hidden:  # An empty file stands before any that the system has.
        (tmp_path / "first").mkdir()
        (tmp_path / "first" / hidden).touch()
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "first"))
    with connect(*folders) as session:
        if session.info().sandbox != "full" or list(Path("/dev").glob("nvidia*")):
            pytest.skip("a worker can read this machine's toolkit")
        with pytest.raises(farcall.UnsupportedError, match=words):
            session.load(modules / "tvm_source.so")
