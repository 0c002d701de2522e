"""An installation works wherever it is put, and a separate project builds against it."""

import re
import subprocess

import pytest
from support import BUILD, ROOT


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.plain_build
def test_a_separate_cmake_project_uses_the_installed_package(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    example, build = ROOT / "examples/client", tmp_path / "build"
    run("cmake", "-S", example, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "client", build / "libscale.so").split() == ["20", "40", "60"]

    # A C program finds every function of the C API.
    names = re.findall(r"FARCALL_API int (\w+)", (prefix / "include/farcall/c_api.h").read_text())
    assert names and set(names) <= set(run("nm", "-D", prefix / "lib/libfarcall.so").split())

    call = ["call", example / "scale.cc", "scale", "2xf32=1,2", "3"]
    assert run(prefix / "bin/farcall", *call) == "2xf32=3,6\n"
    assert "grpc" not in run("ldd", prefix / "bin/farcall-worker")
