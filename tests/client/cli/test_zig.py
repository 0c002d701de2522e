"""Zig's cc builds for a target that has no other compiler."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import ziglang

pytestmark = pytest.mark.plain_build

ZIG = Path(ziglang.__file__).with_name("zig")
SOURCE = """#include <assert.h>
#include <features.h>
#include <math.h>
#include <stdio.h>
static int glibc(void) { return __GLIBC_MINOR__; }
int twice(int x) { assert(x >= 0); return 2 * x; }
void exps(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = expf(x[i]); }
int has_fast_math(void) { return __FINITE_MATH_ONLY__; }
int dot_product(void) { return __ARM_FEATURE_DOTPROD; }
int main(void) { return printf("%d\\n", twice(21)) < 0; }
"""


@pytest.fixture
def bare(cli, arm_server, tmp_path):
    """The CLI, with Zig and a clang that has no libraries for the server."""
    (tmp_path / "k.c").write_text(SOURCE)
    (tmp_path / "bin").mkdir()
    for program in (ZIG, Path(shutil.which("clang"))):
        (tmp_path / "bin" / program.name).symlink_to(program)
    cli.environment |= {"PATH": str(tmp_path / "bin"), "FARCALL_SERVER": arm_server.address}
    return cli


def test_it_builds_for_the_server_s_glibc_and_cpu_and_the_result_says_so(bare):
    minor = bare.json("info")["libc"].removeprefix("glibc 2.")
    called = bare.json("call k.c glibc")
    assert called["results"] == [int(minor)]
    assert bare("call k.c dot_product").stdout == "1\n"

    signature = "(x: f32[n], out y: f32[n], n: i64)"
    timed = bare.json("bench k.c exps --dim n=8 --repeat 3 --signature", signature)
    version = subprocess.check_output([ZIG, "version"], text=True).strip()
    assert timed["build"]["compiler"].startswith(f"zig {version}, clang version ")
    assert f"--target=aarch64-linux-gnu.2.{minor}" in timed["build"]["commands"][0]


def test_assertions_stay_and_programs_run(bare):
    failed = bare("call k.c twice -1", status=1).stderr
    assert "x >= 0" in failed and "k.c:6" in failed
    assert bare("run k.c").stdout == "42\n"


def test_the_optimisation_level_means_what_it_does_to_clang(bare, tmp_path):
    compile_ = bare.json("call k.c twice 2")["build"]["commands"][0]
    shown = subprocess.run(
        [*compile_[:-1], tmp_path / "k.o", "-###"],
        env=bare.environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert re.findall(r'"(-O\w)"', shown.stderr)[-1] == "-O3"
    assert bare("call k.c has_fast_math --cflags=-Ofast").stdout == "1\n"
    assert bare("call k.c twice 2000000000 --cflags=-O0").stderr == ""  # No sanitizer objects.


def test_it_can_be_chosen_over_an_installed_compiler(cli, arm_server, tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)
    words = f"call k.c twice 2 --server {arm_server.address}"
    assert "gcc" in cli.json(words)["build"]["compiler"]
    assert cli.json(words, "--cc", ZIG)["build"]["compiler"].startswith("zig ")
    cli.environment["PATH"] = str(tmp_path)
    for more in ([], ["--cc", "zig"]):
        assert "pip install ziglang" in cli(words, *more, status=2).stderr
