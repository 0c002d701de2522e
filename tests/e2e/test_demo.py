"""The demo and its kernel, natively and on the aarch64 server."""

import json
import platform
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, run_farcall

MATMUL = ROOT / "examples/matmul.cc"


def run_demo(*flags):
    command = [sys.executable, ROOT / "examples/demo.py", *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_demo_compiles_checks_and_times_a_product():
    output = run_demo()
    assert f"{platform.machine()}-linux" in output
    assert "512x512xf32=" in output
    assert "emulated" not in output


@pytest.mark.plain_build
def test_the_arm_demo_does_the_same_and_says_that_times_mean_nothing():
    output = run_demo("--arm")
    assert "aarch64-linux-gnu" in output
    assert "96x96xf32=" in output
    assert "emulated times mean nothing" in output


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (13, 515, 37), (3, 0, 2), (0, 2, 2)])
def test_the_product_is_right_at_the_edges_of_its_tiles(server, tmp_path, m, k, n):
    rng = np.random.default_rng(0)
    # Small whole numbers, so that the sums are exact in any order.
    a, b = (rng.integers(-9, 10, shape).astype("f4") for shape in [(m, k), (k, n)])
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    words = ["matmul", "@a.npy", "@b.npy", "--save", "c.npy", "--server", server.address]
    done = run_farcall("call", MATMUL, *words, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), a @ b, strict=True)


@pytest.mark.plain_build
@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang"])
def test_c_is_cross_compiled_with_the_arm_servers_features(arm_server, tmp_path, compiler):
    (tmp_path / "k.c").write_text("int f(void) { return __ARM_FEATURE_CRC32; }")
    words = ["k.c", "f", "--signature", "() -> i32", "--cc", compiler, "--json"]
    done = run_farcall("call", *words, "--server", arm_server.address, cwd=tmp_path)
    assert json.loads(done.stdout).get("results") == [1], done.stderr
