"""A real OpenSSH server on loopback, and an `ssh` that reaches it. Neither reads ~/.ssh."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from support import wait_until


class Sshd:
    """Runs sshd for the current user, with all its files in `folder`. Use it in a `with`.

    `home` is the remote side's $HOME. `ssh` is the real client with a configuration of its own, in
    which the host `board` is this server; `path` is a $PATH that finds that client first.
    `settings` are further lines of sshd_config, `variables` are set on the remote side, and
    `launcher` is a command that sshd runs under.
    """

    host = "board"

    def __init__(self, folder, settings=(), variables=None, launcher=()):
        self.user = getpass.getuser()
        self.destination = f"{self.user}@{self.host}"
        self.home = folder / "home"
        self.log = folder / "sshd.log"
        self.config = folder / "ssh_config"
        self.ssh = folder / "bin/ssh"
        self.path = f"{self.ssh.parent}:{os.environ['PATH']}"
        self.home.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        for key in ("host_key", "user_key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        self._configure_client(folder)
        config = self._configure_server(folder, settings, {"HOME": self.home, **(variables or {})})

        if os.geteuid() == 0:  # Root's sshd needs this, and Debian leaves it to the service.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        with self.log.open("w") as log:
            command = [*launcher, "/usr/sbin/sshd", "-D", "-e", "-f", config]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        wait_until(lambda: "listening" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def _configure_server(self, folder, settings, variables):
        lines = [
            *settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{folder}/host_key"',
            f'AuthorizedKeysFile "{folder}/user_key.pub"',
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in variables.items()),
            "AuthenticationMethods publickey",
            "PermitUserRC no",
            "PidFile none",
            "StrictModes no",  # It would refuse keys under /tmp.
        ]
        (folder / "sshd_config").write_text("\n".join(lines) + "\n")
        return folder / "sshd_config"

    def _configure_client(self, folder):
        (folder / "known_hosts").write_text(f"{self.host} {(folder / 'host_key.pub').read_text()}")
        lines = [
            f"Host {self.host}",
            f"Port {self.port}",
            "Host *",
            "HostName 127.0.0.1",  # Whatever a test names, it stays on this machine.
            f"HostKeyAlias {self.host}",
            f'UserKnownHostsFile "{folder}/known_hosts"',
            f'IdentityFile "{folder}/user_key"',
            "IdentitiesOnly yes",
            "IdentityAgent none",
            "BatchMode yes",
            "KexAlgorithms curve25519-sha256",  # The default takes a fifth of a second.
        ]
        self.config.write_text("\n".join(lines) + "\n")
        self.ssh.parent.mkdir()
        real = shlex.join([shutil.which("ssh", path=os.defpath), "-F", str(self.config)])
        self.ssh.write_text(f'#!/bin/sh\nexec {real} "$@"\n')
        self.ssh.chmod(0o755)

    def run(self, command):
        """Runs a shell command on the remote side, in `home`. The caller checks the exit status."""
        words = [self.ssh, self.destination, f"cd && {command}"]
        return subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Open connections last until their clients end."""
        self.process.terminate()
        self.process.wait()
