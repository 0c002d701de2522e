"""The `farcall` program, run in the test's own folder against the shared server."""

import json
import os
import shlex
import subprocess

import pytest
from support import BUILD


class Cli:
    """Each method splits `words` as a shell would, and adds `more` as they are."""

    def __init__(self, folder, address):
        self.environment = {**os.environ, "FARCALL_SERVER": address}
        self._folder = folder

    def start(self, words, *more, launcher=(), **options):
        command = [*launcher, BUILD / "bin/farcall", *shlex.split(words), *more]
        return subprocess.Popen(command, cwd=self._folder, env=self.environment, **options)

    def __call__(self, words, *more, status=0, launcher=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        with self.start(words, *more, launcher=launcher, **pipes) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def json(self, words, *more, status=0):
        return json.loads(self(words, *more, "--json", status=status).stdout)


@pytest.fixture
def cli(tmp_path, server):
    return Cli(tmp_path, server.address)
