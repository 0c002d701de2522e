"""Servers that run as root and as an ordinary user."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import BUILD, Server

NOBODY = 65534


@pytest.fixture(scope="package")
def programs():
    """A copy of the server that any user can run, wherever the checkout is."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (Path(folder) / "bin").mkdir()
        for name in ("farcall-server", "farcall-worker"):
            shutil.copy(BUILD / "bin" / name, Path(folder) / "bin")
        yield Path(folder) / "bin"


class Owner:
    """The user that a server runs as, with a home of its own."""

    def __init__(self, uid, home, programs, servers):
        self.uid, self.home, self._programs, self._servers = uid, home, programs, servers
        self.cgroup = None  # Of the last server.
        self.keep(home)

    def keep(self, path):
        os.chown(path, self.uid, -1)
        return path

    def file(self, name):
        (self.home / name).write_text("canary")
        return self.keep(self.home / name)

    def _delegate(self, cgroup):
        """As systemd does."""
        os.setxattr(cgroup, "user.delegate", b"1")
        for name in (".", "cgroup.procs", "cgroup.subtree_control"):
            self.keep(cgroup / name)
        return cgroup

    def start(self, *flags):
        become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        command = [self._programs / "farcall-server", *flags]
        if self.uid != os.geteuid():
            told = [] if "--credentials" in flags else ["--allow-user", os.geteuid()]
            command = become + command + told
        if parent := os.environ.get("FARCALL_TEST_CGROUP"):
            self.cgroup = self._delegate(Path(tempfile.mkdtemp(dir=parent)))
            join = 'echo 0 > "$0/cgroup.procs" && exec "$@"'
            command = ["sh", "-c", join, self.cgroup, *command]
        return self._servers.enter_context(Server(command, self.home / "cache"))


@pytest.fixture(params=["root", "user"])
def owner(request, programs):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("the tests do not run as root")
    uid = 0 if request.param == "root" else os.geteuid() or NOBODY
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as servers:
        yield Owner(uid, Path(home), programs, servers)
