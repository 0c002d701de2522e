"""Where the built programs are, and how tests run them."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FARCALL_BUILD", ROOT / "build"))
ARM_BUILD = ROOT / "build-arm"
# The folder that holds the `farcall` package. A build with sanitizers has none of its own.
PYTHON_BUILD = (BUILD if (BUILD / "python").exists() else ROOT / "build") / "python"


def module_path(name):
    """A module that farcall_test_module has built."""
    return BUILD / "tests/modules" / f"{name}.so"


def run_farcall(*arguments, **options):
    """Runs the CLI. The caller checks the exit status."""
    command = [BUILD / "bin/farcall", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def arm_server_command():
    qemu = ["qemu-aarch64", "-L", str((ARM_BUILD / "sysroot").resolve())]
    server = ARM_BUILD / "bin/farcall-server"
    # qemu keeps a record for each page of address space, and a worker maps twice this.
    return [*qemu, server, "--max-memory", "1GiB", "--worker-launcher", shlex.join(qemu)]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


class Server:
    """A running farcall-server, on a free loopback port unless `command` says otherwise.

    Its stderr goes to the file `log`, if there is one.
    """

    def __init__(self, command, cache, log=None):
        self.cache = cache
        self.log = log
        listen = [] if "--listen" in command else ["--listen", "127.0.0.1:0"]
        command = [*map(str, command), *listen, "--cache-dir", cache]
        with log.open("w") if log else contextlib.nullcontext() as err:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=err, text=True)
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), "the server did not start"
        self.address = line.removeprefix("listening on ").strip()
        self._killed = False

    def events(self, name):
        """The log's whole lines so far, of one event. Every line must be JSON."""
        lines = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [line for line in lines if line["event"] == name]

    def workers(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in threads for pid in _read_if_there(children).split()]

    def memory(self):
        """The bytes that the gateway and its workers hold, with shared pages counted once."""
        total = 0
        for pid in [self.process.pid, *self.workers()]:
            for line in _read_if_there(Path(f"/proc/{pid}/smaps_rollup")).splitlines():
                total += int(line.split()[1]) * 1024 if line.startswith("Pss:") else 0
        return total

    def kill(self):
        self._killed = True
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.send_signal(signal.SIGINT)  # SIGTERM would wait for open sessions.
            try:
                status = self.process.wait(timeout=30)
            finally:
                self.process.kill()
        assert self._killed or status == 0, f"the server ended with status {status}"


def _read_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
