"""ssh://user@host starts a private server there, and leaves nothing on either side."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import BUILD, ROOT, run_farcall, wait_until

import farcall


def install(device):
    (device.home / ".farcall").mkdir()
    (device.home / ".farcall/current").symlink_to(BUILD)
    return f"ssh://{device.destination}"


@pytest.fixture
def address(device):
    return install(device)


def processes_with(*texts):
    """The ids and arguments of the processes whose command lines hold all of these."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            line = path.read_text(errors="replace")
        except OSError:
            continue
        if all(text in line for text in texts):
            found[int(path.parent.name)] = line.split("\0")
    return found


class Tunnel:
    """The parts of the one open session of a test."""

    def __init__(self, tmp_path):
        (self.here,) = (tmp_path / "tmp").iterdir()
        ((self.ssh, words),) = processes_with(f"[{self.here}/socket]:").items()
        self.there = Path(words[words.index("-L") + 1].split("]:")[1]).parent
        (self.server,) = processes_with("--private\0", f"unix:{self.there}/socket")

    def is_gone(self):
        folders = (self.here, self.there)
        return not any(path.exists() or processes_with(str(path)) for path in folders)


def listens_on_tcp(pid):
    rows = [
        row.split()
        for path in Path("/proc/net").glob("tcp*")
        for row in path.read_text().splitlines()
    ]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    return any(os.readlink(fd) in listening for fd in Path(f"/proc/{pid}/fd").iterdir())


def test_the_cli_compiles_and_calls_through_a_shell_that_prints(device, address, tmp_path):
    (device.home / ".bashrc").write_text("echo listening on the radio; printf welcome")
    (tmp_path / "twice.c").write_text("int twice(int x) { return 2 * x; }")
    call = ["call", tmp_path / "twice.c", "twice", "21", "--signature", "(x: i32) -> i32"]
    ran = run_farcall(*call, "--server", address)
    assert (ran.stdout, ran.stderr, ran.returncode) == ("42\n", "", 0)
    assert not list((tmp_path / "tmp").iterdir())


def test_a_session_has_private_sockets_and_no_port(device, address, tmp_path, monkeypatch):
    monkeypatch.setenv("FARCALL_CREDENTIALS", "/meant/for/another/server")
    with farcall.connect(address) as session:
        x = np.arange(1 << 21, dtype="float32")
        np.testing.assert_array_equal(session.tensor(x).numpy(), x)
        tunnel = Tunnel(tmp_path)
        for folder in (tunnel.here, tunnel.there):
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            assert (folder / "socket").is_socket()
        assert listens_on_tcp(device.process.pid)
        assert not listens_on_tcp(tunnel.ssh) and not listens_on_tcp(tunnel.server)
    wait_until(tunnel.is_gone)


def test_ctrl_c_spares_the_session_and_a_killed_client_leaves_nothing(address, tmp_path):
    script = """if True:
        import sys, time, farcall
        echo = farcall.connect(sys.argv[1]).load("builtin")["echo"]
        try:
            print(echo(1), flush=True)
            time.sleep(60)
        except KeyboardInterrupt:
            time.sleep(0.2)
            print(echo(2), flush=True)
            time.sleep(60)
    """
    command = [sys.executable, "-c", script, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as client:
        try:
            assert client.stdout.readline() == "1\n"
            tunnel = Tunnel(tmp_path)
            os.killpg(client.pid, signal.SIGINT)
            assert client.stdout.readline() == "2\n"
        finally:
            client.kill()
    wait_until(tunnel.is_gone)


def test_a_lost_connection_is_named_and_stops_the_server(address, tmp_path):
    with farcall.connect(address) as session:
        session.sync()
        tunnel = Tunnel(tmp_path)
        os.kill(tunnel.ssh, signal.SIGKILL)
        with pytest.raises(farcall.UnavailableError, match=f"session with {address} has ended"):
            session.sync()
    wait_until(tunnel.is_gone)


@pytest.mark.plain_build
def test_the_c_api_takes_the_address(address, tmp_path):
    source = """#include <farcall/c_api.h>
        int main(int argc, char** argv) {
          FarcallValue session = {0}, module = {0};
          if (argc != 2 || FarcallConnect(argv[1], NULL, 0, &session)) return 1;
          const int code = FarcallFind(session, "builtin", &module);
          FarcallRelease(&module);
          FarcallRelease(&session);
          return code;
        }"""
    flags = [f"-I{ROOT}/{part}/include" for part in ("client", "common")]
    flags += [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lfarcall", "-o", tmp_path / "client"]
    subprocess.run(["cc", "-xc", "-", *flags], input=source, text=True, check=True)
    assert subprocess.call([tmp_path / "client", address]) == 0


def test_a_port_and_a_jump_host_are_used(start_device):
    device = start_device("board")  # For a jump, ssh puts the path of -F in a command, unquoted.
    install(device)
    jump = f"Host behind\nProxyJump {device.host}\n"
    device.config.write_text(jump + device.config.read_text())
    with farcall.connect(f"ssh://behind:{device.port}") as session:
        session.sync()
    assert device.log.read_text().count("Accepted publickey") == 2


def test_a_device_without_a_server_says_what_to_do(start_device):
    device = start_device(variables={"PATH": os.defpath})
    ran = run_farcall("info", "--server", f"ssh://{device.host}")
    assert ran.returncode == 3
    assert "board: farcall-server is not installed there, and the device needs" in ran.stderr
    assert "./dev package" in ran.stderr and not list(device.home.iterdir())


def test_an_sshd_that_does_not_forward_is_named(start_device):
    device = start_device(settings=["AllowStreamLocalForwarding no"])
    with pytest.raises(farcall.UnavailableError, match="AllowStreamLocalForwarding"):
        farcall.connect(install(device))


def test_a_failed_login_gives_the_words_of_ssh(device, tmp_path):
    (device.config.parent / "user_key.pub").write_text("")
    with pytest.raises(farcall.UnavailableError, match=r"ssh failed: .*Permission denied"):
        farcall.connect(f"ssh://{device.host}")
    assert not list((tmp_path / "tmp").iterdir())


def test_ctrl_c_ends_the_wait_for_a_silent_host(device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        address = f"ssh://{device.host}:{silent.getsockname()[1]}"
        command = [BUILD / "bin/farcall", "info", "--server", address]
        with subprocess.Popen(command) as client, silent.accept()[0]:
            client.send_signal(signal.SIGINT)
            assert client.wait(30) == -signal.SIGINT
    assert not list((tmp_path / "tmp").iterdir())
    assert not processes_with(str(tmp_path / "tmp"))


def test_what_ssh_or_a_shell_could_misread_is_refused(device):
    for bad in [
        *("", "-V", "-l@board", "me@-V", "@board", "me@", "a b@board", "me@board;x", "$x@board"),
        *("board:0", "board:65536", "board:", "board/path", "unix:/x", "::1", "board\n"),
    ]:
        with pytest.raises(farcall.BadArgumentError, match="not a destination for ssh"):
            farcall.connect(f"ssh://{bad}")
    assert "Accepted" not in device.log.read_text()
