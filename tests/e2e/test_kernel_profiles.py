"""What `farcall profile` says of a kernel for an accelerator."""

import json
import shutil

import pytest
from support import BUILD, ROOT, run_farcall

pytestmark = pytest.mark.plain_build

SUMS = "(x: f32[n], out sums: f32[(n+63)/64], local t: f32[{}], n: i32)"
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")


def profile(server, module, *flags, local=64):
    words = ["profile", module, "block_sums", "--signature", SUMS.format(local), "--dim", "n=6400"]
    words += ["--grid", "n", "--block", 64, "--repeat", 3, "--server", server.address]
    ran = run_farcall(*words, *flags)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_opencl_tells_local_memory_and_transfers(server):
    told = json.loads(profile(server, ROOT / "examples/kernels.cl", "--json"))
    kernel = told["kernel"]
    assert (kernel["local_bytes"], kernel["block_threads"]) == (256, 64)
    assert (kernel["upload_bytes"], kernel["download_bytes"]) == (25600, 400)
    assert min(kernel["upload_ns"], kernel["download_ns"], told["median_ns"]) > 0
    assert kernel["registers"] is None and kernel["occupancy"] is None
    text = profile(server, ROOT / "examples/kernels.cl")
    assert "of local memory" in text and "to upload" in text
    assert "does not tell a kernel's registers, spills or occupancy" in text


# The stand-in has an A100's limits, and gives each thread 64 registers.
@needs_nvcc
@pytest.mark.parametrize(
    ("local", "occupancy", "limit"), [(64, 0.5, "registers"), (10000, 0.125, "shared memory")]
)
def test_cuda_tells_occupancy_and_what_limits_it(start_server, local, occupancy, limit):
    server = start_server("--runtime-dir", BUILD / "tests/fake_driver")
    module = BUILD / "tests/modules/device_kernels.ptx"
    kernel = json.loads(profile(server, module, "--json", local=local))["kernel"]
    assert (kernel["registers"], kernel["spill_bytes"], kernel["local_bytes"]) == (64, 0, 4 * local)
    assert (kernel["occupancy"], kernel["occupancy_limit"]) == (occupancy, limit)
