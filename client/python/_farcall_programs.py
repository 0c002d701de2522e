"""The wheel's entry points, which hand over to the programs that it carries, and what they need.

This is outside the package so that a command does not pay for importing NumPy and gRPC.
"""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def tvm_folders(name: str) -> list[str]:
    """The folder `name` in each of TVM's packages that is installed. Neither is imported."""
    specs = [importlib.util.find_spec(package) for package in ("tvm_ffi", "tvm")]
    origins = [spec.origin for spec in specs if spec is not None and spec.origin is not None]
    return [os.path.join(os.path.dirname(origin), name) for origin in origins]


def offer_runtimes() -> None:
    """Lets a server that this process starts find the installed TVM, after the user's choices."""
    chosen = os.environ.get("FARCALL_RUNTIME_PATH", "").split(":")
    if further := [folder for folder in tvm_folders("lib") if folder not in chosen]:
        os.environ["FARCALL_RUNTIME_PATH"] = ":".join(filter(None, chosen + further))


def _become(name: str) -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "farcall", "bin", name)
    if not os.path.exists(program):
        sys.exit(f"{name} is not part of this installation of Farcall; the server is for Linux")
    offer_runtimes()
    os.execv(program, [program, *sys.argv[1:]])


def cli() -> NoReturn:
    _become("farcall")


def server() -> NoReturn:
    _become("farcall-server")
