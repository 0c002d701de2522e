"""A .py file as a module, in the device's own Python."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from support import BUILD, ROOT, Server, run_farcall

import farcall

pytestmark = pytest.mark.plain_build

MAP = "(x: f32[n], out y: f32[n], n: i64)"
SOURCE = """
import ctypes, os, socket, sys, time
import numpy as np

def echo(*values): return values
def returns(x): return 2 * x.astype(np.float64)
def fills(x, y): np.multiply(x, 2, out=y)
fills.signature = "(x: f32[n], out y: f32[n])"
def overruns(x, y): ctypes.memset(y.ctypes.data, 0, y.nbytes + 4)
def raises(): return {}["absent"]
def exits(): sys.exit(3)
def crashes(): ctypes.string_at(8)
def hangs(): time.sleep(600)
def reads(path): return open(path).read()
def opens_a_socket(): socket.socket()
def place_of(x): return x.__dlpack_device__(), x.shape, x.dtype, repr(x.__dlpack__())[:26]
def _hidden(): pass
"""
X = np.arange(5, dtype=np.float32)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    command = [BUILD / "bin/farcall-server", "--python", sys.executable]
    with Server(command, tmp_path_factory.mktemp("python")) as running:
        yield running


@pytest.fixture
def module(load):
    return load(SOURCE, "m.py")


def test_values_and_tensors_go_both_ways(session, module):
    values = (None, True, -3, 2**63, 0.5, 1j, "é", b"\0", [1, (2,)], {"k": "v"})
    assert module["echo"](*values) == values
    for array in (X, np.zeros((0, 3), np.int8), np.array(True), X.astype(np.complex64)):
        (back,) = module["echo"](array)
        np.testing.assert_array_equal(back.numpy(), array, strict=True)
    assert "fills" in list(module) and not {"np", "_hidden"} & set(module)

    np.testing.assert_array_equal(module["fills"](X).numpy(), 2 * X)
    twice = module.function("returns", signature=MAP)(X).numpy()
    np.testing.assert_array_equal(twice, 2 * X, strict=True)
    y = session.empty(5)
    module.function("fills", signature="(x: f32[n], y: tensor)")(X, y)
    np.testing.assert_array_equal(y.numpy(), 2 * X)
    placed = session.tensor(X, device="opencl:0")
    assert module["place_of"](placed) == ((4, 0), (5,), "float32", '<capsule object "dltensor"')


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("raises", farcall.RaisedError, r"(?s)KeyError: 'absent'.*m\.py\", line 10.*def raises"),
        ("exits", farcall.RaisedError, "SystemExit: 3"),
        ("crashes", farcall.CrashedError, "SIGSEGV"),
        ("hangs", farcall.TimedOutError, "hangs timed out"),
    ],
)
def test_a_fault_costs_one_call(session, module, name, error, words):
    x = session.tensor(X)
    fills = module["fills"]
    faulty = module.function(name, timeout=1).submit()
    following = fills.submit(x)
    with pytest.raises(error, match=words):
        faulty.result()
    np.testing.assert_array_equal(following.result().numpy(), 2 * X)


def test_it_is_confined_and_guarded_as_compiled_code_is(session, module, tmp_path):
    with pytest.raises(farcall.WrongResultError, match="overruns wrote past the end of y"):
        module.function("overruns", signature=MAP)(X)
    with pytest.raises(farcall.RaisedError, match="PermissionError"):
        module["opens_a_socket"]()
    if session.info().sandbox == "full":
        with pytest.raises(farcall.RaisedError, match="PermissionError"):
            module["reads"](str(tmp_path / "m.py"))


@pytest.mark.parametrize("change", ["global n; n += 1", "seen.append(1)"])
def test_a_module_with_state_does_not_restart_unannounced(load, change):
    module = load(f"import os\nn, seen = 0, []\ndef step(): {change}\nend = os.abort", "s.py")
    step = module["step"]
    step()
    with pytest.raises(farcall.CrashedError):
        module["end"]()
    with pytest.raises(farcall.LostError):
        step()


def test_a_comparison_imports_once_for_each_side(server, tmp_path):
    source = 'print("importing")\ndef twice(x): return 2 * x'
    (tmp_path / "a.py").write_text(source, "utf-8-sig", newline="\r\n")
    (tmp_path / "b.c").write_text(
        "void twice(const float* x, float* y, long n) { while (n--) y[n] = 2 * x[n]; }"
    )
    words = ["compare", "a.py", "b.c", "twice", "--signature", MAP, "--dim", "n=1000", "--json"]
    words += ["--reference", "b.c", "--budget", "5s", "--server", server.address]
    ran = run_farcall(*words, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    a = json.loads(ran.stdout)["a"]
    assert a["checks"] > 3 and a["conditions"]["runtime"].startswith("Python 3.")
    assert a["workers"] == 1 and a["rounds"] > 1
    assert ran.stderr.count("importing") == 2  # In the session's worker, and in the side's.


def test_it_imports_from_the_sessions_folder(session, load, tmp_path):
    with pytest.raises(farcall.UnsupportedError, match=r"(?s)No module named 'helper'.*Install"):
        load("import helper", "user.py")
    (tmp_path / "helper.py").write_text("ANSWER = 42")
    session.put_file(tmp_path / "helper.py")
    assert load("import helper\ndef f(): return helper.ANSWER", "user.py")["f"]() == 42
    with pytest.raises(farcall.BadModuleError, match=r"(?s)bad\.py.*line 2.*SyntaxError"):
        load("\ndef f(:", "bad.py")


def test_a_python_without_numpy_gets_memoryviews(start_server, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "m.py").write_text("def f(x, y):\n  for i, one in enumerate(x): y[i] = 2 * one")
    server = start_server("--python", tmp_path / "bare/bin/python")
    with farcall.connect(server.address) as session:
        f = session.load(tmp_path / "m.py").function("f", signature=MAP)
        np.testing.assert_array_equal(f(X).numpy(), 2 * X)


def test_a_device_without_python_says_what_to_install(start_server):
    with farcall.connect(start_server("--python", "/absent/python3").address) as session:
        with pytest.raises(farcall.UnsupportedError, match=r"/absent/python3.*install Python 3\.8"):
            session.load(ROOT / "examples/reference.py")
        assert session.load("builtin")["echo"](1) == 1


def test_the_manuals_commands_run(server):
    page = (ROOT / "docs/python-functions.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^farcall (.*)", page, re.MULTILINE)
    assert len(commands) == 2
    for command in commands:
        words = [*shlex.split(command), "--repeat", 8, "--server", server.address]
        ran = run_farcall(*words, cwd=ROOT, env={**os.environ, "FARCALL_PYTHON": sys.executable})
        assert ran.returncode == 0, ran.stderr
