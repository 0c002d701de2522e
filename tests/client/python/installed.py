"""The package as pip installs it, in a new environment outside the checkout.

This is a whole build, so only `./dev test wheel` runs it. The git test installs the last commit.
"""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture
def run(tmp_path):
    """Runs a command as a user with a new environment would."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("FARCALL_", "PYTHON"))
    }
    environment["PATH"] = f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}"

    def run(*command, **more):
        return subprocess.check_output(command, cwd=tmp_path, env=environment | more, text=True)

    return run


def check_installation(run, readme_example):
    assert "<farcall.BenchResult " in run("python", "-c", readme_example)
    assert run("farcall", "call", "builtin", "echo", "42").strip() == "42"
    assert "--listen" in run("farcall-server", "--help")
    exported = """if True:
        import farcall, pathlib
        source = pathlib.Path("one.cc")
        source.write_text('#include <farcall/module.h>\\nFARCALL_EXPORT(one, [] { return 1; });')
        print(farcall.local().load(source)["one"]())
    """
    assert run("python", "-c", exported) == "1\n"
    assert run("farcall", "call", "one.cc", "one").strip() == "1"

    # The TVM loader is there. It says what to install, and then finds it with no setting.
    probe = """if True:
        import farcall
        try:
            print(farcall.local().load("tvm")["ffi.ArraySize"]([1, 2]))
        except farcall.UnsupportedError as error:
            print(error)
    """
    assert re.search("cannot open libtvm_ffi.*Install apache-tvm-ffi", run("python", "-c", probe))
    run("pip", "install", "-q", "apache-tvm-ffi")
    assert run("python", "-c", probe) == "2\n"
    assert "ffi.ArraySize" in run("farcall", "functions", "tvm")


def test_the_wheel_runs_the_readme_with_its_own_libraries(run, readme_example, tmp_path):
    (wheel,) = (ROOT / "dist").glob("*.whl")
    run("pip", "install", "-q", wheel)
    check_installation(run, readme_example)

    (package,) = tmp_path.glob("env/lib/*/site-packages/farcall")
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    (licences,) = package.parent.glob("farcall-*.dist-info/licenses/bundled")
    assert "Redistribution" in (licences / "libprotobuf").read_text()
    for program in (*package.glob("bin/*"), *package.glob("_core.*.so")):
        from_system = {
            line.split(".so")[0].strip()
            for line in run("ldd", program).splitlines()
            if "=>" in line and str(tmp_path) not in line
        }
        assert from_system <= {"libatomic", "libc", "libgcc_s", "libm", "libstdc++", "libz"}


def test_an_install_from_git_runs_the_readme(run, readme_example, tmp_path):
    # pip clones into TMPDIR, and ccache shares entries between folders under its base.
    folder = str(tmp_path)
    run("pip", "install", "-q", f"git+{ROOT.as_uri()}", TMPDIR=folder, CCACHE_BASEDIR=folder)
    check_installation(run, readme_example)
