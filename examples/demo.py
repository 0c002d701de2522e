"""The main job, end to end: compile a kernel for a server, run it there, check it and time it.

Run it with `./dev demo`, or with `./dev demo --target TARGET` for an emulated server. With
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
# The emulator and the build folder of each.
TARGETS = {
    "aarch64": ("qemu-aarch64", "build-arm"),
    "armv7": ("qemu-arm", "build-armv7"),
    "riscv64": ("qemu-riscv64", "build-riscv64"),
}
WIDE = """#include <stdint.h>
uint64_t mix(int32_t a, uint64_t b, double c) { return b - a + (uint64_t)c; }
"""


def server_command(target: str | None) -> list[str]:
    listen = ["--listen", "127.0.0.1:0"]
    if target is None:
        return [str(PROGRAMS / "farcall-server"), *listen]
    emulator, folder = TARGETS[target]
    qemu = [emulator, "-L", str(ROOT / folder / "sysroot")]
    server = str(ROOT / folder / "bin/farcall-server")
    return [*qemu, server, *listen, "--max-memory", "512MiB", "--worker-launcher", shlex.join(qemu)]


def show(comment: str, command: list[str]) -> None:
    print(f"\n# {comment}\n$ {shlex.join(command)}", flush=True)


@contextlib.contextmanager
def running_server(target: str | None) -> Iterator[str]:
    """Starts a server, and gives its address."""
    command = server_command(target)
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
    parser.add_argument("--target", choices=TARGETS, help="the server is for this CPU, under qemu")
    parser.add_argument("--arm", action="store_const", const="aarch64", dest="target")
    parser.add_argument("--server", metavar="ADDRESS", help="use this server, and start none")
    parser.add_argument("--credentials", metavar="DIR", type=Path, help="for that server")
    options = parser.parse_args()
    target = options.target
    server = contextlib.nullcontext(options.server) if options.server else running_server(target)
    credentials = ["--credentials", options.credentials.resolve()] if options.credentials else []

    with tempfile.TemporaryDirectory() as folder, server as address:

        def farcall(comment: str, words: str) -> None:
            arguments = [*words.split(), "--server", address, *map(str, credentials)]
            show(comment, ["farcall", *arguments])
            status = subprocess.run([PROGRAMS / "farcall", *arguments], cwd=folder).returncode
            if status != 0:
                sys.exit(status)

        write_inputs(Path(folder), size=96 if target else 512)
        product = "matmul.cc matmul @a.npy @b.npy --expect @expected.npy"
        farcall("Ask what it is.", "info")
        farcall("Compile examples/matmul.cc for it, and list the functions.", "functions matmul.cc")
        farcall("Send two matrices, and check their product against NumPy's.", f"call {product}")
        farcall("Time it on the device.", f"bench {product}")
        if target:
            Path(folder, "wide.c").write_text(WIDE)
            wide = f"wide.c mix 7 {2**63 + 2**32} {2.0**40} --expect {2**63 + 2**32 - 7 + 2**40}"
            farcall("Values keep all 64 bits, even on a 32-bit CPU.", f"call {wide}")

    print("\nThe product equals NumPy's, within float32's rounding.")
    if target:
        print("The CPU was emulated, and emulated times mean nothing.")


if __name__ == "__main__":
    main()
