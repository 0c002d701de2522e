"""Nothing waits for ever, no error is lost, and nothing is sent twice."""

import contextlib
import os
import signal
import stat
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from support import wait_until

import farcall

RAISED = 3  # kFarcallRaised


@contextlib.contextmanager
def ctrl_c_soon():
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        yield
    timer.join()


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: ") T" in Path(f"/proc/{pid}/stat").read_text())
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(stat.S_IRWXU)
    return path


@pytest.mark.parametrize(
    ("listen", "size"), [("unix:{}/s", 64 << 20), ("127.0.0.1:0", 64 << 20), ("unix:{}/s", 1)]
)
def test_ctrl_c_ends_a_wait_for_a_stopped_server(start_server, tmp_path_factory, listen, size):
    server = start_server("--listen", listen.format(tmp_path_factory.mktemp("s")))
    with farcall.connect(server.address) as session, contextlib.ExitStack() as stack:
        session.sync()
        stack.enter_context(stopped(server.process.pid))
        with ctrl_c_soon():
            session.tensor(np.zeros(size, np.uint8)).numpy()
        with pytest.raises(farcall.UnavailableError, match="does not answer"):
            session.sync()


def test_a_private_server_that_is_stopped_still_ends_with_its_session(open_session, tmp_path):
    real = open_session.keywords["server"]
    session = farcall.local(server=script(tmp_path / "s", f'echo $$ >"$0.pid"; exec "{real}" "$@"'))
    session.sync()
    pid = int((tmp_path / "s.pid").read_text())
    with stopped(pid):
        session.close()
        assert not Path(f"/proc/{pid}").exists()


def test_ctrl_c_ends_the_wait_for_a_private_server_that_never_starts(tmp_path):
    with ctrl_c_soon():
        farcall.local(server=script(tmp_path / "s", "exec sleep 100"))


def test_a_copy_that_fails_on_the_device_is_raised_by_the_next_wait(open_session, kernels_file):
    with open_session() as session:
        add = session.load(kernels_file)["add"]
        nowhere = session.empty(2, device="cuda:99")
        nowhere.copy_from(np.ones(2, np.float32))
        with pytest.raises(farcall.Error, match=r"(?s)cuda.*nobody waited for"):
            add(1, 2)
        assert add(1, 2) == 3
        session.sync()


def test_a_dropped_future_raises_at_the_next_wait_and_a_kept_one_when_it_is_read(session, kernels):
    kept = kernels["fail"].submit(RAISED, "kept")
    kernels["fail"].submit(RAISED, "dropped")
    with pytest.raises(farcall.RaisedError, match="dropped"):
        session.full(1, 3).numpy()
    session.sync()
    with pytest.raises(farcall.RaisedError, match="kept"):
        kept.result()


def test_an_error_that_a_call_inherits_is_raised_once(session, kernels, echo):
    last = echo.submit(echo.submit(kernels["fail"].submit(RAISED, "first")))
    session.sync()
    with pytest.raises(farcall.RaisedError, match="first"):
        last.result()
    del last
    session.sync()


def test_a_value_that_was_never_used_fails_only_sync(session, kernels):
    kernels["missing"]
    assert kernels["add"](1, 2) == 3
    with pytest.raises(farcall.NotFoundError, match="missing"):
        session.sync()


def test_an_error_that_no_wait_follows_is_printed(open_session, kernels_file, capfd):
    with open_session() as session:
        unread = session.load(kernels_file)["fail"].submit(RAISED, "never read")
        session.sync()
    del unread
    assert "never read" in capfd.readouterr().err


def test_a_large_module_starts_once_whether_or_not_it_is_cached(start_server, tmp_path, capsys):
    source = tmp_path / "large.c"
    source.write_text(
        "#include <stdio.h>\n"
        "const char ballast[2 << 20] = {1};\n"
        '__attribute__((constructor)) static void start(void) { puts("up"); fflush(stdout); }\n'
    )
    library = tmp_path / "large.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    server = start_server()
    for sent in (library.stat().st_size, 0):
        with farcall.connect(server.address) as session:
            session.load(library)
            assert session.usage().data_bytes == sent
        assert capsys.readouterr().out == "up\n"
