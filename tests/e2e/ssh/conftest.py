"""Devices that are this machine, behind a real sshd and with a home folder of their own."""

import contextlib

import pytest
from e2e.ssh.archives import pack
from sshd import Sshd
from support import BUILD


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    names = [
        "bin/farcall-server",
        "bin/farcall-worker",
        "lib/farcall/tvm.so",
        "lib/farcall/litert.so",
        "lib/farcall/onnx.so",
    ]
    return pack(tmp_path_factory.mktemp("dist"), {name: BUILD / name for name in names})


@pytest.fixture
def start_device(tmp_path, monkeypatch):
    """Starts an sshd, which `ssh` then reaches. What was deployed there is stopped at the end."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def stop_server(device):
        if (device.home / ".farcall/pid").exists():
            assert device.run(".farcall/service stop").returncode == 0

    with contextlib.ExitStack() as stack:

        def start(name="a board", **options):
            device = stack.enter_context(Sshd(tmp_path / name, **options))
            stack.callback(stop_server, device)
            monkeypatch.setenv("PATH", device.path)
            return device

        yield start


@pytest.fixture
def device(start_device):
    return start_device()
