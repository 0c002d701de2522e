"""The packages in dist/, the CLI that they hold, and podman."""

import contextlib
import os
import re
import subprocess
import sys

from support import ROOT

SHIPPED = ROOT / "build-shipped"
VERSION = re.search(r"Farcall VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
# These also work inside a virtual machine that has cgroup v1 and low limits.
PODMAN = ["podman", "--runtime", "runc"]
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def unpack(arch, folder):
    name = f"farcall-{VERSION}-linux-{arch}"
    run("tar", "-xf", ROOT / f"dist/{name}.tar.gz", "-C", folder)
    return folder / name


class Client:
    """The CLI of an unpacked archive."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.program = prefix / "bin/farcall"

    def __call__(self, *words):
        command = [self.program, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def demo(self, *flags):
        environment = os.environ | {"FARCALL_BUILD": str(self.prefix)}
        output = run(sys.executable, ROOT / "examples/demo.py", *flags, env=environment)
        assert "The product equals NumPy's" in output
        return output


@contextlib.contextmanager
def container(*arguments):
    """Runs one in the background, and gives its id."""
    name = run(*PODMAN, "run", "--detach", *LIMITS, *arguments).strip()
    try:
        yield name
    finally:
        print(run(*PODMAN, "logs", name))
        run(*PODMAN, "rm", "--force", "--volumes", "--time=0", name)


def address_of(name):
    """Waits until the container's server listens."""
    command = [*PODMAN, "logs", "--follow", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as logs:
        line = logs.stdout.readline()
        logs.kill()
    assert line.startswith("listening on "), "the server did not start"
    return line.split()[-1]
