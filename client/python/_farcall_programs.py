"""The wheel's entry points, which hand over to the programs that it carries, and what they need.

This is outside the package so that a command does not pay for importing NumPy and gRPC.
"""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def _package_folders(*packages: str) -> list[str]:
    """The folder of each of these packages that is installed. None is imported."""
    specs = map(importlib.util.find_spec, packages)
    return [os.path.dirname(spec.origin) for spec in specs if spec and spec.origin]


def tvm_folders(name: str) -> list[str]:
    """The folder `name` in each of TVM's packages that is installed."""
    return [os.path.join(folder, name) for folder in _package_folders("tvm_ffi", "tvm")]


def _cuda_folders() -> list[str]:
    """The libraries and headers of NVIDIA's packages for CUDA 13, which TVM's modules need."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    folders = [os.path.join(root, "cu13", part) for root in roots for part in ("lib", "include")]
    return list(filter(os.path.isdir, folders))


def offer_python() -> None:
    """Lets the programs that this process starts use its Python, unless the user chose one."""
    if sys.executable:
        os.environ.setdefault("FARCALL_PYTHON", sys.executable)


def offer_runtimes() -> None:
    """Lets a server that this process starts find the runtimes, after the user's choices."""
    offer_python()
    chosen = os.environ.get("FARCALL_RUNTIME_PATH", "").split(":")
    installed = tvm_folders("lib") + _cuda_folders() + _package_folders("ai_edge_litert")
    installed += [os.path.join(folder, "capi") for folder in _package_folders("onnxruntime")]
    if further := [folder for folder in installed if folder not in chosen]:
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
