"""The image, run as the Compose file runs it: `./dev test container`."""

import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from shipped.tools import PODMAN, address_of, container, run
from support import ROOT, wait_until

IMAGE = "localhost/farcall-test"
USER = 9470


@pytest.fixture
def running(client, tmp_path):
    assert client("keygen", tmp_path / "lab", "--host", "127.0.0.1").returncode == 0
    run("chown", "-R", USER, tmp_path / "lab/server")
    flags = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL"]
    flags += ["--security-opt=no-new-privileges", "--memory=4g", "--pids-limit=4096"]
    flags += [f"--volume={tmp_path}/lab/server:/etc/farcall/credentials:ro"]
    limits = ["--max-memory=2GiB", "--max-worker-memory=1GiB", "--max-processes=512"]
    with container(*flags, "--publish=127.0.0.1::9470", IMAGE, *limits) as name:
        address_of(name)
        address = run(*PODMAN, "port", name, "9470").strip()
        credentials = ["--credentials", tmp_path / "lab/clients/default"]
        yield SimpleNamespace(name=name, address=address, flags=["--server", address, *credentials])


def inspect(name):
    return json.loads(run(*PODMAN, "inspect", name))[0]


def is_healthy(name):
    return subprocess.run([*PODMAN, "healthcheck", "run", name], check=False).returncode == 0


def logs(name):
    return run(*PODMAN, "logs", name, stderr=subprocess.STDOUT)


def test_the_image_is_under_120_mb():
    assert inspect(IMAGE)["Size"] < 120e6


def test_the_demo_runs_with_tls_and_the_sandbox(client, running):
    assert re.search(r"sandbox +full", client.demo(*running.flags))
    assert client("info", "--server", running.address).returncode == 3
    status = Path(f"/proc/{inspect(running.name)['State']['Pid']}/status").read_text()
    assert re.search(rf"Uid:\t{USER}\t", status) and re.search(r"CapBnd:\t0+\n", status)


def test_a_stop_drains_and_fails_the_health_check(client, running, tmp_path):
    assert is_healthy(running.name)
    source = tmp_path / "nap.c"
    source.write_text("#include <unistd.h>\nint nap(void) { return 42 + sleep(10); }")
    call = [client.program, "call", source, "nap", "--signature", "() -> i32", *running.flags]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as caller:
        wait_until(lambda: '"event":"load"' in logs(running.name))
        with subprocess.Popen([*PODMAN, "stop", "--time=30", running.name]):
            wait_until(lambda: '"event":"draining"' in logs(running.name))
            assert not is_healthy(running.name)
            assert "takes no new sessions" in client("info", *running.flags).stderr
        assert caller.communicate()[0] == "42\n"
    assert inspect(running.name)["State"]["ExitCode"] == 0


def test_what_a_crashed_worker_leaves_is_reaped(client, running):
    crash = client("call", ROOT / "tests/modules/faults.cc", "forks_then_aborts", *running.flags)
    assert "SIGABRT" in crash.stderr
    init = inspect(running.name)["State"]["Pid"]
    wait_until(lambda: len(Path(f"/proc/{init}/task/{init}/children").read_text().split()) == 1)
