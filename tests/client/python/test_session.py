"""Sessions: modules, pipelining, errors, files, output and threads."""

import concurrent.futures
import contextlib
import gc
import io
import math
import os
import pickle
import platform
import re
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import wait_until

import farcall

# In the order of their numbers in farcall/abi.h, which start at 1.
ERRORS = """BadArgument NotFound Raised Crashed TimedOut Cancelled OverQuota Lost BadModule
    Unsupported WrongResult Refused Unavailable Internal""".split()  # noqa: SIM905

STOPS = [("cancel", farcall.CancelledError), ("close", farcall.UnavailableError)]


def test_info_describes_the_server(session):
    info = session.info()
    assert info.version == farcall.__version__
    assert info.triple.startswith(platform.machine())
    assert "builtin" in info.modules
    assert session.devices()[0].device == "cpu" and session.devices()[0].cores > 0


def test_a_module_lists_its_functions(kernels):
    assert kernels.functions()["add"] == kernels["add"].signature == "(i64, i64) -> i64"
    assert "add" in kernels and "subtract" not in kernels


def test_source_is_compiled_for_the_server(session, tmp_path, capsys):
    (tmp_path / "main.c").write_text(
        "#include <farcall/abi.h>\n#warning mind the gap\n"
        "long helper(void);\nlong answer(long x) { return x + helper(); }\n"
    )
    (tmp_path / "my helper.c").write_text("long helper(void) { return EXTRA; }\n")
    module = session.load(tmp_path / "main.c", tmp_path / "my helper.c", cflags="'-DEXTRA=1 + 1'")
    assert module.function("answer", signature="(x: i64) -> i64")(40) == 42
    assert "mind the gap" in capsys.readouterr().err
    with pytest.raises(farcall.BadModuleError, match="EXTRA"):
        session.load(tmp_path / "my helper.c")
    with pytest.raises(farcall.BadArgumentError, match="not compiled"):
        session.load("builtin", cflags="-O2")


def test_a_pipeline_gives_its_result_at_the_end(session, kernels_file):
    twice = session.load(kernels_file, wait=False)["twice"]
    y = twice.submit(twice.submit(session.full(3, 1)))
    assert y.numpy().tolist() == y.result().numpy().tolist() == [4, 4, 4]


def test_a_pipeline_inherits_its_first_error(session, kernels, tmp_path):
    failed = kernels["fail"].submit(3, "first")
    with pytest.raises(farcall.RaisedError, match="first"):
        kernels["twice"].submit(failed).numpy()
    (tmp_path / "text.so").write_text("not a library")
    function = session.load(tmp_path / "text.so", wait=False)["f"]
    with pytest.raises(farcall.BadModuleError, match=r"text\.so"):
        function()


@pytest.mark.parametrize(("number", "name"), list(enumerate(ERRORS, 1)))
def test_each_kind_of_error_has_its_class(kernels, number, name):
    with pytest.raises(farcall.Error, match=r"not text: \\xff") as caught:
        kernels["fail"](number, b"not text: \xff")
    assert caught.type is getattr(farcall, name + "Error")
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)


def test_the_session_outlives_a_crash_and_a_timeout(session, kernels):
    x, adder = session.full(1, 3), kernels["make_adder"](1)
    with pytest.raises(farcall.CrashedError, match="SIGABRT"):
        kernels["crash"]()
    with pytest.raises(farcall.LostError):
        adder(1)
    with pytest.raises(TimeoutError):
        kernels.function("hang", timeout=0.05)()
    assert kernels.function("twice", timeout=math.inf)(x).numpy() == 6


def test_a_sessions_timeout_limits_each_call(open_session, kernels_file):
    with pytest.raises(farcall.TimedOutError):
        open_session(timeout=0.3).load(kernels_file)["hang"]()
    for timeout in (0, -1, math.nan):
        with pytest.raises(farcall.BadArgumentError, match="positive number of seconds"):
            open_session(timeout=timeout)


def test_an_absent_server_is_unavailable(tmp_path):
    with farcall.connect(f"unix:{tmp_path}/absent") as session:
        with pytest.raises(farcall.UnavailableError, match="absent"):
            session.info()
        assert repr(session) == f"<farcall.Session unix:{tmp_path}/absent>"


def test_values_keep_their_session_until_it_is_closed(open_session):
    x = open_session().full(1, 3)
    gc.collect()
    assert x.numpy() == 3
    x.session.close()
    x.session.close()
    assert repr(x.session) == "<farcall.Session local (closed)>"
    with pytest.raises(farcall.UnavailableError):
        x.numpy()


def test_a_session_in_a_cycle_is_collected(open_session):
    class Tuner:
        def __init__(self):
            self.tensor = open_session(progress=self.report).empty(1)

        def report(self, done, total): ...

    session = weakref.ref(Tuner().tensor.session)
    gc.collect()
    assert session() is None


def test_files_go_to_the_sessions_folder_and_back(session, kernels_file, tmp_path):
    odd = "not UTF-8 \udcff"
    session.put_file(kernels_file)
    session.put_file(kernels_file, odd)
    assert session.list_files() == dict.fromkeys(
        [kernels_file.name, odd], kernels_file.stat().st_size
    )
    assert session.load_from_folder(kernels_file.name)["add"](1, 2) == 3
    session.get_file(odd, tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == kernels_file.read_bytes()
    for name in session.list_files():
        session.remove_file(name)
    with pytest.raises(farcall.NotFoundError):
        session.remove_file(odd)


def test_a_long_transfer_reports_progress(open_session):
    reports = []
    session = open_session(progress=lambda *report: reports.append(report))
    session.tensor(np.zeros(5 << 20, np.uint8))
    session.sync()
    assert reports[-1] == (5 << 20, 5 << 20)


def test_output_goes_to_pythons_streams(kernels, capsys):
    first, second = "é".encode()[:1], "é".encode()[1:]
    kernels["say"](b"caf" + first, b"bad \xff\n")
    kernels["say"](second, b"")
    assert capsys.readouterr() == ("café", "bad \\xff\n")
    with contextlib.redirect_stdout(None):
        kernels["say"](b"to nobody", b"")


def test_output_that_nobody_collects_is_bounded(kernels, capsys):
    size = 128 << 20
    future = kernels["flood"].submit(size, "flooded")
    sessions = Path(os.environ["XDG_CACHE_HOME"], "farcall/server/sessions")
    wait_until(lambda: any(sessions.glob("*/*/files/flooded")))
    future.result()
    output, note = capsys.readouterr()
    dropped = int(re.search(r"(\d+) bytes of output were dropped", note)[1])
    assert len(output) + dropped == size


@pytest.mark.parametrize(("stop", "error"), STOPS)
def test_code_that_interrupts_a_call_can_use_the_session(open_session, kernels_file, stop, error):
    session = open_session()

    class Impatient(io.StringIO):
        def write(self, text):
            getattr(session, stop)()

    with contextlib.redirect_stdout(Impatient()), pytest.raises(error):
        session.load(kernels_file)["hang"]()


@pytest.mark.parametrize(("stop", "error"), STOPS)
def test_another_thread_runs_during_a_call_and_can_stop_it(open_session, kernels_file, stop, error):
    started = threading.Event()

    class Watcher(io.StringIO):
        def write(self, text):
            started.set()

    session = open_session()
    with contextlib.redirect_stdout(Watcher()), concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(session.load(kernels_file)["hang"])
        started.wait()
        getattr(session, stop)()
        assert isinstance(call.exception(), error)


def test_threads_share_a_session(kernels):
    def double(i):
        return kernels["twice"](np.full(4, i, np.float32)).numpy()[3]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(double, range(400))) == list(range(0, 800, 2))
