"""The processes that the benchmark measures, and what they cost the machine."""

import contextlib
import itertools
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import tvm_ffi
from support import BUILD, Server, module_path

import farcall

HERE = Path(__file__).parent

TVM_SERVER = """
import sys
from tvm import rpc
server = rpc.Server(host="127.0.0.1", port=29091, port_end=29999, silent=True)
print(server.port, flush=True)
sys.stdin.read()
server.terminate()
"""


def over_tcp():
    """The sessions that open inside stay on gRPC, as they would from another machine."""
    return mock.patch.dict(os.environ, FARCALL_LANE="0")


class Lab(contextlib.ExitStack):
    """Starts servers on loopback, and stops them all at the end."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._numbers = itertools.count()
        self.farcall_module = module_path("rpc_kernels")
        self.tvm_module = folder / "tvm_kernels.so"
        include = [f"-I{path}" for path in tvm_ffi.libinfo.include_paths()]
        flags = ["-O2", "-shared", "-fPIC", "-DFOR_TVM", *include]
        subprocess.run(["cc", *flags, HERE / "kernels.c", "-o", self.tvm_module], check=True)

    def helper(self, *command):
        """A program that answers on stdout, and ends when its stdin does."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        return self.enter_context(subprocess.Popen(list(map(str, command)), **pipes))

    def _listener(self, *arguments):
        process = self.helper(sys.executable, *arguments)
        process.port = int(process.stdout.readline())
        return process

    def farcall(self, *flags, program=BUILD / "bin/farcall-server"):
        cache = self.folder / f"cache{next(self._numbers)}"
        server = self.enter_context(Server([program, *flags], cache, cache.with_suffix(".log")))
        server.port = int(server.address.rsplit(":", 1)[1])
        return server

    def connect(self, address, **options):
        return self.enter_context(farcall.connect(address, **options))

    def tvm(self):
        return self._listener("-c", TVM_SERVER)

    def plain(self, *credentials):
        return self._listener(HERE / "plain.py", *credentials)

    def relay(self, port, round_trip, bytes_per_second=float("inf")):
        return self._listener(HERE / "relay.py", port, round_trip, bytes_per_second)

    def native(self, server):
        return self.helper(BUILD / "tests/rpc_native", server.address, self.farcall_module)

    def new_copy(self, module, padding=16):
        """The same module with other bytes at its end, so that no cache has it."""
        path = self.folder / f"new{next(self._numbers)}.so"
        path.write_bytes(module.read_bytes() + os.urandom(padding))
        return path


def ask(helper, *words):
    print(*words, file=helper.stdin)
    return float(helper.stdout.readline())


def family(pid):
    """A process and its descendants."""
    threads = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in threads for child in path.read_text().split()]
    return [pid, *itertools.chain.from_iterable(map(family, children))]


def _scheduler_totals(pids):
    """Nanoseconds on a CPU, nanoseconds in line for one, and times run."""
    paths = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return [
        sum(column)
        for column in zip(*(map(int, p.read_text().split()) for p in paths), strict=True)
    ]


def cpu_seconds(*pids):
    return _scheduler_totals(pids)[0] / 1e9


def wake_ups(*pids):
    return _scheduler_totals(pids)[2]


def memory(*pids):
    """Bytes, with each shared page divided among the processes that map it."""
    lines = (
        line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    )
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
