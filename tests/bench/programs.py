"""Measures `farcall run` beside scp and ssh, and the memory that streaming takes.

docs/programs.md has the method and the figures. The exit status is 1 if a target is missed.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sshd import Sshd
from support import BUILD, ROOT, Server, run_farcall

PROGRAMS = 100
ROUND_TRIP = 0.020
MIB = 1 << 20
RUN = [BUILD / "bin/farcall", "run"]


def distant(stack, port):
    """The port of a relay that puts `port` a round trip away."""
    words = [sys.executable, ROOT / "tests/bench/rpc/relay.py", port, ROUND_TRIP, "inf"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return int(stack.enter_context(subprocess.Popen(map(str, words), **pipes)).stdout.readline())


def many_small_programs(stack, folder):
    (folder / "t.c").write_text('#include <stdio.h>\nint main(void) { puts("passed"); }')
    subprocess.run(["cc", "t.c", "-o", "t"], check=True)
    run_farcall("keygen", "keys").check_returncode()
    command = [BUILD / "bin/farcall-server", "--credentials", folder / "keys/server"]
    server = stack.enter_context(Server(command, folder / "cache", folder / "log"))
    address = f"127.0.0.1:{distant(stack, server.address.split(':')[1])}"
    sshd = stack.enter_context(Sshd(folder / "sshd", ["Subsystem sftp internal-sftp"]))
    shared = ["-F", sshd.config, f"-oPort={distant(stack, sshd.port)}", "-oControlMaster=auto"]
    shared += [f"-oControlPath={folder}/master", "-oControlPersist=30"]
    stack.callback(subprocess.run, ["ssh", *shared, "-qO", "exit", sshd.destination])
    subprocess.run(["ssh", *shared, sshd.destination, "true"], check=True)

    def ours(name):
        return [[*RUN, "--server", address, "--credentials", "keys/clients/default", f"./{name}"]]

    def theirs(name):
        there = sshd.home / name
        copy = ["scp", "-q", *shared, name, f"{sshd.destination}:{there}"]
        return [copy, ["ssh", *shared, sshd.destination, there]]

    seconds = {ours: 0.0, theirs: 0.0}
    for number in range(PROGRAMS):
        program = folder / f"test{number}"  # Each has other bytes, so that no cache has it.
        program.write_bytes((folder / "t").read_bytes() + os.urandom(16))
        program.chmod(0o755)
        for rival in seconds:
            start = time.perf_counter()
            for words in rival(program.name):
                output = subprocess.check_output(words, stdin=subprocess.DEVNULL)
            seconds[rival] += time.perf_counter() - start
            assert output == b"passed\n"
    ratio = seconds[ours] / seconds[theirs]
    print(
        f"{PROGRAMS} programs at {ROUND_TRIP * 1000:.0f} ms: {seconds[ours]:.1f} s with TLS; "
        f"scp and ssh {seconds[theirs]:.1f} s; {ratio:.2f} times as long (at most 0.5)"
    )
    return ratio <= 0.5


def streaming(stack, folder):
    server = stack.enter_context(
        Server([BUILD / "bin/farcall-server"], folder / "cache2", folder / "log2")
    )

    def stream(size):
        """The most memory of the client and of the server, and the seconds."""
        pipe = {"stdout": subprocess.PIPE}
        start, received, client, device = time.perf_counter(), 0, 0, 0
        with (
            subprocess.Popen(["head", "-c", str(size), "/dev/zero"], **pipe) as source,
            subprocess.Popen(
                [*RUN, "--server", server.address, "/bin/cat"], stdin=source.stdout, **pipe
            ) as run,
        ):
            while received < size:
                status = Path(f"/proc/{run.pid}/status").read_text()
                client = max(client, int(status.split("VmHWM:")[1].split()[0]) << 10)
                device = max(device, server.memory())
                received += len(run.stdout.read(8 * MIB)) or sys.exit("the output ended early")
        print(
            f"{size // MIB} MiB through cat in {time.perf_counter() - start:.1f} s: the client "
            f"held {client / MIB:.0f} MiB, and the server {device / MIB:.0f} MiB"
        )
        return client + device

    small, large = stream(64 * MIB), stream(1024 * MIB)
    return large <= small + 16 * MIB


with (
    tempfile.TemporaryDirectory() as name,
    contextlib.chdir(name),
    contextlib.ExitStack() as started,
):
    met = [part(started, Path(name)) for part in (many_small_programs, streaming)]
sys.exit(0 if all(met) else 1)
