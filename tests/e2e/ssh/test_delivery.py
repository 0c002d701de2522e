"""ssh:// sends the server to a device that lacks it."""

import concurrent.futures
import os
import shutil
import sys

import pytest
from e2e.ssh.archives import RELEASE, pack, stand_in
from support import BUILD, ROOT, run_farcall, wait_until

import farcall

pytestmark = pytest.mark.plain_build

BARE = {"PATH": os.defpath}


@pytest.fixture
def board(start_device, archive, monkeypatch):
    monkeypatch.setenv("FARCALL_ARCHIVES", str(archive.parent))
    return start_device(variables=BARE)


def echo(device):
    return run_farcall("call", "builtin", "echo", 7, "--server", f"ssh://{device.host}")


def servers(device):
    return sorted((device.home / ".farcall/servers").iterdir())


def test_clients_that_come_at_once_install_one_server_and_later_ones_send_nothing(board):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        for ran in threads.map(echo, [board] * 3):
            assert (ran.stdout, ran.stderr) == ("7\n", "")
    (installed,) = servers(board)
    assert installed.name.startswith(f"{RELEASE}-")
    assert (board.home / ".farcall").stat().st_mode & 0o077 == 0
    changed = installed.parent.stat().st_mtime_ns
    assert echo(board).stdout == "7\n"
    assert installed.parent.stat().st_mtime_ns == changed


def test_another_build_goes_beside_one_that_is_running(board, tmp_path, monkeypatch):
    with farcall.connect(f"ssh://{board.host}") as session:
        held = session.tensor([1.0, 2.0])
        names = ["bin/farcall-server", "bin/farcall-worker"]
        pack(tmp_path, {name: BUILD / name for name in names})
        monkeypatch.setenv("FARCALL_ARCHIVES", str(tmp_path))
        assert echo(board).stdout == "7\n"
        assert len(servers(board)) == 2
        assert list(held.numpy()) == [1, 2]
        session.load("builtin")["echo"].bench(1, number=1, repeat=1)  # It needs a new worker.


def test_a_deployed_server_is_used_only_if_there_is_no_archive(board, tmp_path, monkeypatch):
    older = board.home / ".farcall/current/bin/farcall-server"
    older.parent.mkdir(parents=True)
    older.write_text(f'#!/bin/sh\ntouch "$HOME/used"; exec {BUILD}/bin/farcall-server "$@"\n')
    older.chmod(0o755)
    assert echo(board).stdout == "7\n"
    assert servers(board) and not (board.home / "used").exists()
    monkeypatch.setenv("FARCALL_ARCHIVES", str(tmp_path))
    assert echo(board).stdout == "7\n"
    assert (board.home / "used").exists()


def test_a_server_that_is_damaged_or_does_not_run_is_not_kept(
    board, archive, tmp_path, monkeypatch
):
    monkeypatch.setenv("FARCALL_ARCHIVES", str(tmp_path))
    broken = stand_in(tmp_path)
    for words in ("glibc 2.28 or later", "tar: "):
        ran = echo(board)
        assert ran.returncode == 3 and words in ran.stderr, ran.stderr
        assert not servers(board)
        broken.write_bytes(archive.read_bytes()[:1_000_000])


def test_a_device_that_stops_reading_is_an_error_and_keeps_nothing(start_device, board, tmp_path):
    head = tmp_path / "programs/head"
    head.parent.mkdir()
    head.write_text(f"#!/bin/sh\n{shutil.which('head')} -c 100000; echo disk full >&2; exit 1\n")
    head.chmod(0o755)
    device = start_device("full", variables={"PATH": f"{head.parent}:{os.defpath}"})
    ran = echo(device)
    assert ran.returncode == 3 and "disk full" in ran.stderr
    wait_until(lambda: not servers(device))


def test_a_kernel_without_landlock_needs_no_flag(start_device, board, tmp_path):
    launcher = [sys.executable, ROOT / "tests/e2e/sandbox/without_landlock.py"]
    address = f"ssh://{start_device('old', variables=BARE, launcher=launcher).host}"
    with farcall.connect(address) as session:
        assert session.info().sandbox == "seccomp"
    (tmp_path / "k.c").write_text("int f(int x) { return 2 * x; }\nint main() { return f(3); }")
    timed = run_farcall("bench", tmp_path / "k.c", "f", 2, "--repeat=3", "--server", address)
    assert timed.returncode == 0, timed.stderr
    ran = run_farcall("run", "--server", address, "k.c", cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (6, "")
