"""The main job, end to end: compile a kernel for a server, run it there, check it and time it.

Run it with `./dev demo`, or with `./dev demo --arm` for an emulated aarch64 server. With
`--server`, this script uses a server that is running already.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("FARCALL_BUILD", ROOT / "build")).resolve() / "bin"


def server_command(arm: bool) -> list[str]:
    listen = ["--listen", "127.0.0.1:0"]
    if not arm:
        return [str(PROGRAMS / "farcall-server"), *listen]
    qemu = ["qemu-aarch64", "-L", str(ROOT / "build-arm/sysroot")]
    server = str(ROOT / "build-arm/bin/farcall-server")
    return [*qemu, server, *listen, "--max-memory", "1GiB", "--worker-launcher", shlex.join(qemu)]


def show(comment: str, command: list[str]) -> None:
    print(f"\n# {comment}\n$ {shlex.join(command)}", flush=True)


@contextlib.contextmanager
def running_server(arm: bool) -> Iterator[str]:
    """Starts a server, and gives its address."""
    command = server_command(arm)
    show("Start a server. It would usually run on another machine.", command)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            line = server.stdout.readline().strip()
            if not line.startswith("listening on "):
                log.seek(0)
                sys.exit(f"{log.read()}The server did not start.")
            print(line)
            yield line.removeprefix("listening on ")
        finally:
            server.terminate()


def write_inputs(folder: Path, size: int) -> None:
    """Writes the kernel, two matrices, and their product as NumPy computes it."""
    shutil.copy(ROOT / "examples/matmul.cc", folder)
    a, b = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
    for name, matrix in {"a": a, "b": b, "expected": a @ b}.items():
        np.save(folder / f"{name}.npy", matrix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arm", action="store_true", help="the server is aarch64, under qemu")
    parser.add_argument("--server", metavar="ADDRESS", help="use this server, and start none")
    parser.add_argument("--credentials", metavar="DIR", type=Path, help="for that server")
    options = parser.parse_args()
    arm = options.arm
    server = contextlib.nullcontext(options.server) if options.server else running_server(arm)
    credentials = ["--credentials", options.credentials.resolve()] if options.credentials else []

    with tempfile.TemporaryDirectory() as folder, server as address:

        def farcall(comment: str, words: str) -> None:
            arguments = [*words.split(), "--server", address, *map(str, credentials)]
            show(comment, ["farcall", *arguments])
            status = subprocess.run([PROGRAMS / "farcall", *arguments], cwd=folder).returncode
            if status != 0:
                sys.exit(status)

        write_inputs(Path(folder), size=96 if arm else 512)
        product = "matmul.cc matmul @a.npy @b.npy --expect @expected.npy"
        farcall("Ask what it is.", "info")
        farcall("Compile examples/matmul.cc for it, and list the functions.", "functions matmul.cc")
        farcall("Send two matrices, and check their product against NumPy's.", f"call {product}")
        farcall("Time it on the device.", f"bench {product}")

    print("\nThe product equals NumPy's, within float32's rounding.")
    if arm:
        print("The Arm CPU was emulated, and emulated times mean nothing.")


if __name__ == "__main__":
    main()
