"""farcall deploy, with an archive of this build."""

import importlib.metadata
import json
import os
import platform
import shlex
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from e2e.models import onnx_models
from e2e.models.builder import network, network_values
from e2e.ssh.archives import RELEASE, pack, stand_in
from support import ROOT, module_path, run_farcall, wait_until

import farcall

pytestmark = pytest.mark.plain_build

LOOPBACK = ["--listen", "127.0.0.1:0"]


def deploy(device, archive, *flags, status=0):
    command = ["deploy", device.destination, "--from", archive, *LOOPBACK, *flags]
    ran = run_farcall(*command, stdin=subprocess.DEVNULL)
    assert ran.returncode == status, ran.stderr
    return ran


def printed(ran, beginning):
    """The commands that deploy gave, without their first word."""
    return [shlex.split(line)[1:] for line in ran.stdout.splitlines() if line.startswith(beginning)]


def connect(ran):
    _, _, address, _, credentials = printed(ran, "farcall info")[0]
    return farcall.connect(address, credentials=credentials)


def server_words(device):
    pid = int((device.home / ".farcall/pid").read_text())
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def test_the_printed_commands_work(device, archive, tmp_path):
    ran = deploy(device, archive.parent, "--sandbox", "required")
    assert ran.stderr == ""
    assert "The device allows the sandbox 'full'" in ran.stdout
    direct, private = printed(ran, "farcall info")
    for command in (direct, private):
        assert json.loads(run_farcall(*command, "--json").stdout)["sandbox"] == "full"
    assert direct[-1].startswith(f"{tmp_path}/home/.config/farcall/keys/{device.destination}/")
    assert run_farcall(*direct[:3]).returncode == 3  # Without credentials.

    kept = device.home / ".farcall"
    assert kept.stat().st_mode & 0o077 == 0
    assert {path.name for path in (kept / "credentials").iterdir()} == {
        "tls.crt",
        "tls.key",
        "tokens",
    }
    assert {path.name for path in device.home.iterdir()} == {".farcall", ".cache"}
    assert not list((tmp_path / "tmp").iterdir())

    ((_, *stop),) = printed(ran, "ssh ")
    assert device.run(" ".join(stop)).returncode == 0
    assert run_farcall(*direct).returncode == 3
    assert device.run(".farcall/service status").stdout == "stopped\n"
    assert device.run(".farcall/service start").stdout.startswith("listening on 127.0.0.1:")


def test_an_upgrade_keeps_credentials_and_settings_and_a_bad_one_is_undone(
    device, archive, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        listen = f"127.0.0.1:{free.getsockname()[1]}"
    odd = "A=$(echo 'b')  `c` * \\n"
    command = ["deploy", device.destination, "--from", archive]
    flags = shlex.join(["--worker-env", odd])
    first = run_farcall(*command, "--listen", listen, "--server-flags", flags)
    pid = (device.home / ".farcall/pid").read_text()

    elsewhere = run_farcall(*command, "--keys", tmp_path / "another laptop")
    assert "It kept its credentials, but this machine has none" in elsewhere.stdout
    assert (device.home / ".farcall/pid").read_text() != pid
    assert odd in server_words(device)
    with connect(first) as session:
        session.sync()

    assert "does not run there" in deploy(device, stand_in(tmp_path), status=3).stderr
    failed = deploy(device, archive, "--server-flags=--no-such-flag", status=3)
    assert "--no-such-flag" in failed.stderr and "earlier installation is back" in failed.stderr
    with connect(first) as session:
        session.sync()

    closed = run_farcall(*command, "--listen", "none")
    assert device.run(".farcall/service status").returncode == 3
    (private,) = printed(closed, "farcall info")
    assert run_farcall(*private).returncode == 0


def test_a_service_comes_back_after_a_crash_and_at_boot(start_device, archive, tmp_path):
    table = tmp_path / "table"
    crontab = tmp_path / "programs/crontab"  # A stand-in, so that the user's own is left alone.
    crontab.parent.mkdir()
    crontab.write_text(f'#!/bin/sh\nif [ "$1" = -l ]; then cat {table}; else cp "$1" {table}; fi\n')
    crontab.chmod(0o755)
    table.write_text("0 * * * * chime\n")
    device = start_device(variables={"PATH": f"{crontab.parent}:{os.defpath}"})
    pid_file = device.home / ".farcall/pid"

    def is_up():
        return device.run(".farcall/service status").stdout.startswith("listening on ")

    def crash():
        pid = pid_file.read_text()
        os.kill(int(pid), signal.SIGKILL)
        return pid

    assert "cron starts it at boot" in deploy(device, archive, "--service").stdout
    assert "is back" in deploy(device, archive, "--server-flags=--no-such-flag", status=3).stderr
    deploy(device, archive)  # The device keeps the setting.
    own, entry = table.read_text().splitlines()
    assert own == "0 * * * * chime"
    pid = crash()
    wait_until(lambda: pid_file.read_text() != pid and is_up())

    keeper = Path("/proc") / (device.home / ".farcall/keeper").read_text().strip()
    crash()  # A stop during the pause before the next start counts too.
    assert device.run(".farcall/service stop").returncode == 0
    assert not keeper.exists() or not (keeper / "cmdline").read_text()

    at_boot = [device.ssh, device.destination, entry.removeprefix("@reboot ")]
    with subprocess.Popen(at_boot, stdin=subprocess.DEVNULL) as cron:
        wait_until(is_up)
        assert "again after a crash" not in deploy(device, archive, "--no-service").stdout
        assert cron.wait(30) == 0
    assert table.read_text() == "0 * * * * chime\n"

    crontab.write_text("#!/bin/sh\necho you are not allowed >&2; exit 1\n")
    assert "nothing starts the server at boot" in deploy(device, archive, "--service").stderr


def test_a_copy_that_is_cut_short_installs_nothing(device, archive):
    whole = device.ssh.read_text()
    device.ssh.write_text(whole.replace("exec ", "head -c 1000000 | "))
    assert "tar: " in deploy(device, archive, status=3).stderr
    assert not list(device.home.iterdir())


def test_credentials_that_do_not_fit_are_reported(device, archive, tmp_path):
    assert run_farcall("keygen", tmp_path / "lab", "--host", "another").returncode == 0
    assert "another host name" in deploy(device, archive, "--keys", tmp_path / "lab").stderr


def test_a_board_without_landlock_is_told_of_the_weaker_tier(start_device, archive):
    launcher = [sys.executable, ROOT / "tests/e2e/sandbox/without_landlock.py"]
    device = start_device(launcher=launcher)
    refused = deploy(device, archive, "--sandbox", "required", status=3).stderr
    for words in ("no Landlock", "--sandbox=seccomp", "allows the sandbox 'seccomp'"):
        assert words in refused
    with connect(deploy(device, archive, "--sandbox=seccomp")) as session:
        assert session.info().sandbox == "seccomp"


def test_a_lock_and_a_pid_count_only_while_they_name_what_made_them(device, archive):
    kept = device.home / ".farcall"
    kept.mkdir()
    with subprocess.Popen(["sh", "-s", "install"], stdin=subprocess.PIPE) as other:
        (kept / "lock").symlink_to(str(other.pid))
        assert "another farcall deploy" in deploy(device, archive, status=3).stderr
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (kept / "pid").write_text(f"{bystander.pid}\n")
        deploy(device, archive)
        assert bystander.poll() is None


def test_bad_input_changes_nothing_on_the_device(device, archive, tmp_path):
    (tmp_path / "cut.tar.gz").write_bytes(archive.read_bytes()[:100_000])
    for source, flags, message in [
        (tmp_path / "absent", [], "does not exist"),
        (archive, ["--with", "tvm,torch"], "'torch' is not tvm, tvm-cuda, litert or onnx"),
        (archive, ["--sandbox", "some"], "--sandbox"),
        (archive, ["--server-flags", "'a\nb'"], "newline"),
        (device.home, [], f"the device needs {RELEASE}.tar.gz"),
        (tmp_path / "cut.tar.gz", [], "is damaged"),
        (pack(tmp_path, {"README.md": ROOT / "README.md"}), [], "not an archive of ./dev package"),
        (stand_in(tmp_path, "farcall-1-linux-riscv64"), [], f"device is {platform.machine()}"),
    ]:
        assert message in deploy(device, source, *flags, status=2).stderr
    ran = run_farcall("deploy", *LOOPBACK, "--", "-V")
    assert ran.returncode == 2 and "not a destination for ssh" in ran.stderr
    wait_until(lambda: not list(device.home.iterdir()))
    assert not (tmp_path / "home").exists()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """Makes pip's only source a folder, with the libraries and tags of the installed wheels."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    wanted = {"METADATA", "WHEEL", "libLiteRt.so"}
    wanted |= {f"libtvm_{part}.so" for part in ("ffi", "runtime", "runtime_extra", "runtime_cuda")}
    for name in ("ai_edge_litert", "apache_tvm", "apache_tvm_ffi", "onnxruntime"):
        package = importlib.metadata.distribution(name)
        tag = package.read_text("WHEEL").split("Tag: ")[-1].split()[0]
        with zipfile.ZipFile(folder / f"{name}-{package.version}-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}-{package.version}.dist-info/RECORD", "")
            for file in package.files:
                if file.name in wanted or file.name.startswith("libonnxruntime.so"):
                    wheel.write(file.locate(), str(file))
    return folder


@pytest.mark.usefixtures("wheels")
def test_runtimes_come_from_wheels_and_outlast_an_upgrade(device, archive, tmp_path):
    deploy(device, archive, "--with", "tvm,litert,onnx")
    x = np.ones((2, 4), "float32")
    with connect(deploy(device, archive)) as session:
        assert session.load(module_path("tvm_ffi_only"))["echo"](1) == 1
        onnx = onnx_models.save(onnx_models.network(), tmp_path / "net.onnx")
        for model in (network().save(tmp_path), onnx):
            scores, _ = session.load(model)["main"](x)
            np.testing.assert_allclose(scores.numpy(), network_values(x)["scores"], rtol=1e-5)


def test_tvm_for_cuda_brings_libraries_and_headers(device, archive, wheels):
    # NVIDIA's wheels are 95 MB, so these have only their names, tags and layout.
    contents = {
        "runtime": ["lib/libcudart.so.13", "include/cuda_fp16.h"],
        "nvrtc": ["lib/libnvrtc.so.13", "lib/libnvrtc-builtins.so.13.0"],
        "cccl": ["include/cccl/cuda/std/cstdint"],
        "crt": ["include/crt/mma.h"],
    }
    for part, files in contents.items():
        name, tag = f"nvidia_cuda_{part}", f"py3-none-manylinux2014_{platform.machine()}"
        with zipfile.ZipFile(wheels / f"{name}-13.0.1-{tag}.whl", "w") as wheel:
            about = f"{name}-13.0.1.dist-info"
            wheel.writestr(f"{about}/RECORD", "")
            wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}")
            wheel.writestr(f"{about}/METADATA", f"Name: {name}\nVersion: 13.0.1")
            for file in files:
                wheel.writestr(f"nvidia/cu13/{file}", file)
    deploy(device, archive, "--with", "tvm-cuda")
    with connect(deploy(device, archive)) as session:
        assert session.load(module_path("tvm_ffi_only"))["echo"](1) == 1
    installed = device.home / ".farcall/current/lib/farcall"
    assert (installed / "libtvm_runtime_cuda.so").exists()
    for files in contents.values():
        assert [(installed / file.removeprefix("lib/")).read_text() for file in files] == files


@pytest.mark.usefixtures("wheels")
def test_the_architecture_is_the_device_s(start_device, tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    uname = tmp_path / "programs/uname"
    uname.parent.mkdir()
    uname.write_text(f"#!/bin/sh\necho Linux {other}\n")
    uname.chmod(0o755)
    device = start_device(variables={"PATH": f"{uname.parent}:{os.defpath}"})
    stand_in(tmp_path, RELEASE.replace(platform.machine(), other))
    ran = deploy(device, tmp_path, "--with", "litert", status=2)
    assert f"could not fetch it for {other}" in ran.stderr and "ai-edge-litert==" in ran.stderr

    uname.write_text("#!/bin/sh\necho Linux armv7l\n")
    assert "linux-armv7.tar.gz, which is not in" in deploy(device, tmp_path, status=2).stderr
    uname.write_text("#!/bin/sh\necho Linux armv6l\n")
    assert "the device is Linux armv6l" in deploy(device, tmp_path, status=2).stderr
