"""The servers for armv7 and riscv64, under qemu's emulation of a process: `./dev test targets`.

The tests of calling conventions are those of the other servers.
"""

import shlex
from pathlib import Path

import numpy as np
import pytest
import ziglang
from e2e.prototypes import test_generated as generated
from e2e.prototypes.test_generated import (  # noqa: F401
    prototypes,
    test_a_call_passes_the_same_bits_as_one_from_c,
    test_a_timed_loop_passes_them_too,
)
from support import ROOT, Server, run_farcall

import farcall

del generated.NUMBERS["f16"]  # GCC 12 has it for neither.

ZIG = str(Path(ziglang.__file__).with_name("zig"))
EMULATORS = {"armv7": "qemu-arm", "riscv64": "qemu-riscv64"}
SOURCE = """#include <stdint.h>
#include <stdlib.h>
#include <string.h>
void crowd(float a, int8_t b, double c, int64_t d, float e, uint32_t f, float g, uint64_t h,
           const float* i, int16_t j, double k, int64_t l) {
  if (a != 1.5f || b != -2 || c != 3.25 || d != -(1LL << 40) || e != 5.5f || f != 0xfffffff0u ||
      g != 7.5f || h != ~0ULL || i[1] != 9 || j != -10 || k != 11.75 || l != 1LL << 50) abort();
}
struct Named { char tag; const char* name; long count; };
long length(struct Named named) { return strlen(named.name) + named.count + named.tag; }
long total(const char* const* words) { return *words ? strlen(*words) + total(words + 1) : 0; }
union Either { float real; int32_t whole; };
int32_t whole(union Either either) { return either.whole; }
static int hidden(int x) { return x + 1; }
float step = 0.5f;
float scaled(float x) { return x * step; }
__attribute__((noinline)) int inner(volatile int* p) { return *p; }
int outer(void) { return inner(0) + 1; }
void overrun(float* y, int n) { for (int i = 0; i <= n; ++i) y[i] = 0; }
int main(int count, char** words) { return atoi(words[count - 1]); }
"""
CXX_SOURCE = """#include <numeric>
#include <stdexcept>
#include <vector>
int sum(int n) {
  if (n < 0) throw std::runtime_error("it is negative");
  const std::vector<int> ones(n, 1);
  return std::accumulate(ones.begin(), ones.end(), 0);
}
int caught(int n) try { return sum(n); } catch (const std::exception&) { return -1; }
"""


@pytest.fixture(scope="module", params=EMULATORS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def emulated(target, tmp_path_factory):
    build = ROOT / f"build-{target}"
    qemu = [EMULATORS[target], "-L", str((build / "sysroot").resolve())]
    flags = ["--max-memory", "256MiB", "--worker-launcher", shlex.join(qemu)]
    command = [*qemu, build / "bin/farcall-server", *flags]
    with Server(command, tmp_path_factory.mktemp("cache")) as server:
        yield server


@pytest.fixture(scope="module")
def session(emulated):
    with farcall.connect(emulated.address) as opened:
        yield opened


@pytest.fixture(scope="module")
def library(session, prototypes, tmp_path_factory):  # noqa: F811
    source = tmp_path_factory.mktemp("generated") / "generated.c"
    functions = (generated.c_source(name, *rest) for name, rest in prototypes.items())
    source.write_text(generated.PRELUDE + "\n".join(functions))
    return session.load(source, cflags="-O1 -w")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "k.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module", params=["gcc", "zig"])
def module(request, session, source):
    return session.load(source, functions="hidden", cc=[ZIG] if request.param == "zig" else ())


def test_values_keep_64_bits(session):
    echo = session.load("builtin")["echo"]
    for value in (-(2**63), 2**63 - 1, 2**64 - 1, 2**32, 1e300, [2**40, {"a": -(2**33)}]):
        assert echo(value) == value
    wide = np.array([2**62, -(2**35)])
    np.testing.assert_array_equal(session.tensor(wide).numpy(), wide)


def test_a_size_is_not_cut_to_32_bits(session):
    with pytest.raises(farcall.OverQuotaError):
        session.empty([2**32 + 16], "uint8").numpy()


def test_every_call_of_a_timed_loop_gets_its_arguments(module):
    numbers = np.array([8, 9], "float32")
    arguments = (
        1.5,
        -2,
        3.25,
        -(2**40),
        5.5,
        2**32 - 16,
        7.5,
        2**64 - 1,
        numbers,
        -10,
        11.75,
        2**50,
    )
    assert module["crowd"].bench(*arguments, number=5, repeat=2).median_ns > 0


def test_pointers_in_structs_and_lists_have_the_device_s_width(module):
    assert module["length"]({"tag": 1, "name": "four", "count": -20}) == -15
    assert module["total"](["a", "bc", "def"]) == 6
    assert module["whole"]({"real": 1.0}) == 0x3F800000


def test_static_functions_and_a_module_s_own_variables(module):
    assert module["hidden"](1) == 2
    assert module["scaled"](4.0) == 2


def test_a_crash_has_its_backtrace_and_an_overrun_is_caught(module):
    with pytest.raises(farcall.CrashedError, match=r"(?s)SIGSEGV.*at inner .*k.c:\d+.*at outer"):
        module["outer"]()
    with pytest.raises(farcall.Error, match="past the end of y"):
        module.function("overrun", signature="(out y: f32[n], n: i32)")(4)


def test_zig_builds_cxx(arm_server, tmp_path):
    (tmp_path / "k.cc").write_text(CXX_SOURCE)

    def call(*words):
        flags = ["--server", arm_server.address, "--cc", ZIG]
        return run_farcall("call", *flags, *words, cwd=tmp_path, timeout=600)

    for words, result in [(["sum", 4], "4\n"), (["caught", -1], "-1\n")]:
        ran = call("k.cc", *words)
        assert (ran.stdout, ran.stderr) == (result, "")
    ran = call("k.cc", "sum", -1)
    assert ran.returncode == 1 and "at __cxa_throw" in ran.stderr, ran.stderr  # See docs/cli.md.
    ran = call(ROOT / "examples/matmul.cc", "matmul", "--dim=m=2", "--dim=k=2", "--dim=n=2")
    assert (ran.returncode, ran.stderr) == (0, "")


def test_an_exception_of_cxx_is_caught(session):
    with pytest.raises(farcall.RaisedError, match="the matrix is singular"):
        session.load(ROOT / "tests/modules/faults.cc", cflags="-O0")["throws"]()


def test_a_program_runs(emulated, source):
    ran = run_farcall("run", "--server", emulated.address, source.name, 7, cwd=source.parent)
    assert (ran.returncode, ran.stderr) == (7, "")
