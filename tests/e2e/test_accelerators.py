"""OpenCL on PoCL, and CUDA on a stand-in for its driver, through the CLI and Python.

tests/devices has what every device must do.
"""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from support import BUILD, ROOT, module_path, run_farcall

import farcall

pytestmark = pytest.mark.plain_build

KERNELS = ROOT / "examples/kernels.cl"
SUM = "(a: f32[n], b: f32[n], out c: f32[n], n: i32)"
PRODUCT = (ROOT / "examples/matmul.sig").read_text()
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")


@pytest.fixture(scope="module")
def session(server):
    """One session, because PoCL compiles each kernel again for a new one."""
    with farcall.connect(server.address) as opened:
        yield opened


@pytest.fixture
def stand_in(start_server):
    return start_server("--runtime-dir", BUILD / "tests/fake_driver")


def on_opencl(session, *arrays):
    return [session.tensor(array, device="opencl:0") for array in arrays]


def test_kernels_equal_numpy_inside_the_sandbox(session):
    assert session.info().sandbox != "off"
    assert "opencl:0" in [each.device for each in session.devices()]
    kernels = session.load(KERNELS)
    assert sorted(kernels) == ["block_sums", "matmul", "vector_sum"]
    random = np.random.default_rng(0)
    x, y = random.random((2, 1001), dtype=np.float32)
    total = kernels.function("vector_sum", signature=SUM, grid="n")(*on_opencl(session, x, y))
    assert total.device == "opencl:0"
    np.testing.assert_array_equal(total.numpy(), x + y)

    a, b = random.random((70, 33), dtype=np.float32), random.random((33, 45), dtype=np.float32)
    matmul = kernels.function("matmul", signature=PRODUCT, grid=("n", "m"), block=(16, 16))
    np.testing.assert_allclose(matmul(*on_opencl(session, a, b)).numpy(), a @ b, rtol=1e-5)
    timed = matmul.bench(*on_opencl(session, a, b), expect=a @ b, budget=0.1)
    assert timed.checks > 0 and timed.conditions.accelerator


@pytest.mark.parametrize(
    ("function", "shapes", "sizes", "operation"),
    [
        ("vector_sum", [1001, 1001], [SUM, "--grid", "n", "--block", 64], np.add),
        ("matmul", [(9, 40), (40, 21)], [PRODUCT, "--grid", "n,m", "--block", "16,16"], np.matmul),
    ],
    ids=["sum", "product"],
)
def test_the_cli_gives_what_numpy_does(server, tmp_path, function, shapes, sizes, operation):
    a, b = (np.random.default_rng(1).random(shape, dtype=np.float32) for shape in shapes)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    words = ["call", KERNELS, function, "@a.npy", "@b.npy", "--save", "c.npy", "--signature"]
    ran = run_farcall(*words, *sizes, "--server", server.address, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), operation(a, b), rtol=1e-5)


def test_the_manuals_commands_run(server):
    page = (ROOT / "docs/accelerators.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^farcall (\w+ examples/kernels\.cl .*)", page, re.MULTILINE)
    assert len(commands) == 3
    printed = []
    for command in commands:
        ran = run_farcall(*shlex.split(command), "--server", server.address, cwd=ROOT)
        assert ran.returncode == 0, ran.stderr
        printed.append(ran.stdout)
    assert "right in" in printed[1] and "pthread" in printed[1]  # PoCL's name for the CPU.
    assert printed[2] == "2xf32=64,36\n"


def test_compare_times_two_kernels_against_a_third(server, tmp_path):
    (tmp_path / "slow.cl").write_text("""
    kernel void vector_sum(global const float* a, global const float* b, global float* c, int n) {
      volatile float sum;
      for (int i = 0; i < 20; ++i) sum = a[get_global_id(0)] + b[get_global_id(0)];
      c[get_global_id(0)] = sum;
    }""")
    words = ["compare", KERNELS, tmp_path / "slow.cl", "vector_sum", "--reference", KERNELS]
    sizes = ["--signature", SUM, "--grid", "n", "--dim", "n=65536", "--repeat", 8]
    ran = run_farcall(*words, *sizes, "--json", "--server", server.address)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert result["device"] == "opencl:0" and result["ratio"] > 0
    assert result["a"]["checks"] > 3 and result["b"]["checks"] > 3


def test_a_chain_of_calls_needs_no_host_memory_and_has_a_quota(start_server):
    server = start_server("--max-memory", "1MiB", "--max-device-memory", "64MiB")
    with farcall.connect(server.address) as session, farcall.connect(server.address) as other:
        add = session.load(KERNELS).function("vector_sum", signature=SUM, grid="n")
        x = session.empty(4 << 20, device="opencl:0")
        for _ in range(8):
            x = add.submit(x, x)
        assert x.result().shape == (4 << 20,)
        with pytest.raises(farcall.OverQuotaError, match="--max-memory"):
            x.numpy()

        echo = other.load("builtin")["echo"]
        with pytest.raises(farcall.OverQuotaError, match=r"opencl:0.*--max-device-memory"):
            echo(other.empty(13 << 20, device="opencl:0"))
        del x
        session.sync()
        assert echo(other.empty(13 << 20, device="opencl:0")).device == "opencl:0"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            b"kernel void f(global int* x) {\n  x[0] = missing;\n}",
            r"(?s)k.cl does not.*2:10.*missing",
        ),
        (KERNELS.read_text().encode("utf-16"), "k.cl is not UTF-8 text"),
        (b"", "k.cl is empty"),
    ],
    ids=["log", "utf-16", "empty"],
)
def test_bad_source_is_explained(session, tmp_path, text, words):
    (tmp_path / "k.cl").write_bytes(text)
    with pytest.raises(farcall.BadModuleError, match=words):
        session.load(tmp_path / "k.cl")


def test_an_empty_grid_is_not_timed(session):
    kernel = session.load(KERNELS).function("vector_sum", signature=SUM, grid="n")
    with pytest.raises(farcall.BadArgumentError, match="nothing to time"):
        kernel.bench(*on_opencl(session, *np.ones((2, 0), np.float32)))


def test_source_from_windows_builds(session, tmp_path):
    (tmp_path / "k.cl").write_text(KERNELS.read_text(), "utf-8-sig", newline="\r\n")
    assert "matmul" in list(session.load(tmp_path / "k.cl"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": ()}, "needs a signature and a grid"),
        ({"grid": "q"}, "the grid: .*q"),
        ({"grid": "n-9"}, "the grid has the size -5"),
        ({"block": (2, 2)}, "the block has as many"),
        ({"block": 0}, "the block has the size 0"),
        ({"block": 1 << 20}, "the block is too large"),
        ({"signature": "(a: f32[n], b: f32[n])"}, "has 4 parameters, but the signature has 2"),
        ({"signature": "(a: f32[n], b: f32[n], c: i64 = 1, n: i32)"}, r"c\) is a number"),
        ({"signature": SUM.replace("i32", "i64")}, r"\(int n\) is given i64"),
        ({"signature": SUM.replace("c: f32", "c: i32")}, r"\(float\* c\) is given i32"),
        ({"signature": SUM.replace("(a", "(inout a")}, r"a\) is const, but the signature"),
        ({"signature": SUM.replace("out c", "local c")}, r"c\) is local in the signature"),
        ({"signature": SUM.replace("n: i32", "s: str")}, "a kernel cannot take str"),
        ({"signature": ""}, r"this one takes \(float\* a, float\* b, float\* c, int n\)"),
        ({"signature": SUM + " -> i32"}, "returns nothing"),
    ],
)
def test_a_wrong_launch_is_explained(session, options, words):
    kernel = session.load(KERNELS).function(
        "vector_sum", **{"signature": SUM, "grid": "n", **options}
    )
    with pytest.raises(farcall.BadArgumentError, match=words):
        kernel(*on_opencl(session, *np.ones((2, 4), np.float32)))


def test_tensors_in_the_wrong_place_are_explained(session):
    x = np.ones(4, np.float32)
    kernel = session.load(KERNELS).function("vector_sum", signature=SUM, grid="n")
    with pytest.raises(farcall.BadArgumentError, match=r"\(a\) is on cpu, but the kernel runs on"):
        kernel(session.tensor(x), x)
    plain = session.load(module_path("device_kernels"))
    with pytest.raises(farcall.BadArgumentError, match="no address"):
        plain.function("vector_sum", signature=SUM)(*on_opencl(session, x, x))
    with pytest.raises(farcall.BadArgumentError, match="takes no grid"):
        plain.function("vector_sum", signature=SUM, grid="n")(x, x)


def test_a_missing_device_is_explained(server, session, start_server):
    def refusal(address, device):
        ran = run_farcall("info", "--device", device, "--server", address)
        assert ran.returncode == 2
        return ran.stderr

    assert "no device opencl:99: its last of that kind is" in refusal(server.address, "opencl:99")
    assert "--no-accelerators" in refusal(start_server("--no-accelerators").address, "opencl:0")
    if "cuda:0" not in [each.device for each in session.devices()]:
        assert re.search("no device cuda:0: .*NVIDIA driver", refusal(server.address, "cuda:0"))


@needs_nvcc
def test_cuda_source_is_compiled_for_the_gpu_and_its_sensors_are_read(stand_in):
    source = [
        ROOT / "examples/kernels.cu",
        "vector_sum",
        "3xf32=1",
        "3xf32=2",
        "--expect",
        "3xf32=3",
    ]
    sizes = ["--signature", SUM, "--grid", "n", "--block", 64, "--budget", "50ms"]
    ran = run_farcall("bench", *source, *sizes, "--json", "--server", stand_in.address)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert "-arch=sm_80" in result["build"]["commands"][0]
    assert result["conditions"]["accelerator_frequency_hz"] == 1.4e9
    assert result["conditions"]["accelerator_temperature_c"] == 88
    assert "the accelerator's clocks were held down by heat" in result["warnings"]


def test_a_cuda_module_that_does_not_fit_is_explained(stand_in, tmp_path):
    (tmp_path / "bad.ptx").write_text(".entry add_to")
    (tmp_path / "good.ptx").write_text(".version 7.0\n.entry add_to")
    with farcall.connect(stand_in.address) as session:
        with pytest.raises(farcall.BadModuleError, match=r"missing \.version"):
            session.load(tmp_path / "bad.ptx")
        signature = "(inout x: f32[n], step: f64, n: i32)"
        add_to = session.load(tmp_path / "good.ptx").function(
            "add_to", signature=signature, grid="n", block=1
        )
        with pytest.raises(farcall.BadArgumentError, match="parameter 1 takes 4 bytes, but 8"):
            add_to(session.empty(1, device="cuda:0"), 1)


@needs_nvcc
def test_a_gpu_in_exclusive_mode_is_shared_with_the_sessions_worker(stand_in, tmp_path):
    (tmp_path / "exclusive_mode").touch()  # See fake_driver.cc.
    with farcall.connect(stand_in.address) as session:
        session.put_file(tmp_path / "exclusive_mode")
        kernels = session.load(BUILD / "tests/modules/device_kernels.ptx")
        right, wrong = (
            kernels.function(name, signature=SUM, grid="n", block=64)
            for name in ("vector_sum", "skip_last")
        )
        x = session.random(100, device="cuda:0")
        result = farcall.compare(right, right, x, x, reference=right, budget=0.1)
        assert result.b.checks > 3
        assert any("admits only one process" in warning for warning in result.b.warnings)
        with pytest.raises(farcall.WrongResultError, match="disagrees with the reference"):
            wrong.bench(x, x, reference=right, budget=0.1)
        with pytest.raises(farcall.UnsupportedError, match="exclusive mode"):
            right.bench(x, x, fresh_worker=True)


@pytest.mark.parametrize("kernel_first", [False, True])
def test_a_kernel_is_compared_with_code_for_the_cpu(server, tmp_path, kernel_first):
    host = tmp_path / "host.c"
    host.write_text("""
    void vector_sum(const float* a, const float* b, float* c, int n) {
      for (int i = 0; i < n; ++i) c[i] = a[i] + b[i];
    }""")
    sides = [KERNELS, host, "--side-devices=opencl:0,cpu"] if kernel_first else [host, KERNELS]
    words = ["vector_sum", "--signature", SUM, "--grid", "n", "--dim", "n=1000", "--repeat", 8]
    words += ["--reference", host, "--json", "--server", server.address]
    ran = run_farcall("compare", *sides, *words)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    kernel, loop = (result[side] for side in ("ab" if kernel_first else "ba"))
    assert "accelerator" in kernel["conditions"] and "accelerator" not in loop["conditions"]
    assert kernel["checks"] > 3 and loop["checks"] > 3
