"""A real etcd cluster on loopback."""

import contextlib
import json
import os
import socket
import subprocess

from support import wait_until


def free_ports(count):
    with contextlib.ExitStack() as sockets:
        bound = [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in bound]


class Etcd:
    """Runs `size` members, with all their files in `folder`. Use it in a `with`.

    With `tls`, a folder from `farcall keygen --mutual --client root`, clients need certificates.
    `election_ms` is etcd's own default unless a test wants to be quick.
    """

    def __init__(self, folder, size=1, tls=None, election_ms=1000):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        ports = free_ports(2 * size)
        self.members = [f"127.0.0.1:{port}" for port in ports[:size]]
        self.endpoints = ",".join(self.members)
        self._peers = [f"http://127.0.0.1:{port}" for port in ports[size:]]
        self._scheme = "https" if tls else "http"
        self._flags = [
            f"--election-timeout={election_ms}",
            f"--heartbeat-interval={election_ms // 10}",
        ]
        self._ctl_flags = []
        if tls:
            server, root = tls / "server", tls / "clients/root"
            self._flags += [f"--cert-file={server}/tls.crt", f"--key-file={server}/tls.key"]
            self._flags += ["--client-cert-auth", f"--trusted-ca-file={server}/client-ca.crt"]
            self._ctl_flags = [f"--cacert={root}/ca.crt", f"--cert={root}/tls.crt"]
            self._ctl_flags += [f"--key={root}/tls.key"]
        self.processes = [None] * size
        self.start()
        try:
            wait_until(lambda: self.ctl("get", "x", check=False).returncode == 0)
        except BaseException:
            self.kill()
            raise

    def start(self):
        """Starts each member that is not running, with the data that it had."""
        cluster = ",".join(f"m{i}={peer}" for i, peer in enumerate(self._peers))
        for i, peer in enumerate(self._peers):
            if self.processes[i]:
                continue
            url = f"{self._scheme}://{self.members[i]}"
            command = ["etcd", f"--name=m{i}", f"--data-dir={self.folder}/m{i}", *self._flags]
            command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
            command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            command += [f"--initial-cluster={cluster}", "--enable-grpc-gateway=false"]
            with (self.folder / f"m{i}.log").open("a") as log:
                self.processes[i] = subprocess.Popen([*command, "--bcrypt-cost=4"], stderr=log)

    def kill(self, *indices):
        """Kills these members, or else all."""
        for i in indices or range(len(self.members)):
            if self.processes[i]:
                self.processes[i].kill()
                self.processes[i].wait()
                self.processes[i] = None

    def ctl_command(self, *words):
        urls = ",".join(
            f"{self._scheme}://{member}"
            for member, process in zip(self.members, self.processes, strict=True)
            if process
        )
        return ["etcdctl", f"--endpoints={urls}", *self._ctl_flags, *words]

    def ctl(self, *words, check=True):
        """Runs etcd's own client."""
        environment = {**os.environ, "ETCDCTL_API": "3"}
        return subprocess.run(
            self.ctl_command(*words), capture_output=True, text=True, check=check, env=environment
        )

    def leader(self):
        """The leading member's index, or None during an election."""
        answers = self.ctl("endpoint", "status", "-w", "json", check=False).stdout
        for answer in json.loads(answers or "null") or []:
            if answer["Status"].get("leader") == answer["Status"]["header"]["member_id"]:
                return self.members.index(answer["Endpoint"].partition("//")[2])
        return None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
