"""How fast tensors move, and how much memory that takes."""

import os
import threading
import time

import numpy as np
import plain
import tvm
from report import MIB, by_turns, note, show_rate, target, timed
from systems import ask, cpu_seconds, family, memory, wake_ups
from tvm import rpc

import farcall

# TVM is so much slower that it is given the smaller sizes only.
LARGEST_FOR_TVM = 16 * MIB


def copies(session, socket, array):
    """The rivals for an upload into an existing tensor, and those for a download."""
    tensor = session.tensor(array)
    up = {
        "Farcall": lambda: (tensor.copy_from(array), session.sync()),
        "socket": lambda: socket.upload(array),
    }
    return up, {
        "Farcall": lambda: tensor.numpy(out=array),
        "socket": lambda: socket.download(array),
    }


def timers(actions, repeats=1):
    def timer(action):
        return lambda: sum(timed(action) for _ in range(repeats)) / repeats

    return {name: timer(action) for name, action in actions.items()}


def one_size(size, session, socket, native, remote):
    array = np.ones(size, np.uint8)
    up, down = copies(session, socket, array)
    tensor = session.tensor(array)
    up["Farcall, new tensor"] = lambda: (session.tensor(array), session.sync())
    down["Farcall, new array"] = tensor.numpy
    if size <= LARGEST_FOR_TVM:
        theirs = tvm.runtime.tensor(array, remote.cpu())
        up["TVM"], down["TVM"] = lambda: theirs.copyfrom(array), theirs.numpy
    for direction, actions in [("upload", up), ("download", down)]:
        rivals = timers(actions, repeats=max(1, min(100, 4 * MIB // size)))
        if size == 256 * MIB:
            rivals["Farcall, C++"] = lambda direction=direction: ask(native, direction, size)
        label = f"{size // MIB} MiB" if size >= MIB else f"{size >> 10} KiB"
        samples = by_turns(3 if size > 256 * MIB else 11, **rivals)
        seconds = show_rate(f"{label}, {direction}", samples, size)
        if size == 256 * MIB:
            ratio = seconds["socket"] / seconds["Farcall"]
            target(f"{direction}, over the socket's rate", ratio, at_least=1.0)


def transfers(lab):
    server = lab.farcall()
    session = lab.enter_context(farcall.connect(server.address))
    others = (
        plain.Client(lab.plain().port),
        lab.native(server),
        rpc.connect("127.0.0.1", lab.tvm().port),
    )
    for size in [4 << 10, 64 << 10, MIB, 16 * MIB, 256 * MIB, 1024 * MIB]:
        one_size(size, session, *others)


def long_link(lab):
    link = (0.020, 1e9 / 8)
    address = f"127.0.0.1:{lab.relay(lab.farcall().port, *link).port}"
    socket = plain.Client(lab.relay(lab.plain().port, *link).port)
    array = np.ones(64 * MIB, np.uint8)
    rivals = copies(lab.enter_context(farcall.connect(address)), socket, array)
    for direction, actions in zip(["upload", "download"], rivals, strict=True):
        samples = by_turns(3, **timers(actions))
        seconds = show_rate(f"64 MiB at 20 ms and 1 Gbit/s, {direction}", samples, array.nbytes)
        ratio = seconds["socket"] / seconds["Farcall"]
        target(f"{direction} on that link, over the socket's rate", ratio, at_least=0.8)


def peaks(action, *groups):
    """The most memory that each group of processes held while `action` ran."""
    runner = threading.Thread(target=action)
    most = [0] * len(groups)
    runner.start()
    while runner.is_alive():
        most = [max(so_far, memory(*pids)) for so_far, pids in zip(most, groups, strict=True)]
    return most


def footprint(lab):
    server = lab.farcall()
    with farcall.connect(server.address) as session:
        session.load("builtin")["echo"]()
    time.sleep(1)
    pids = family(server.process.pid)
    before = wake_ups(*pids), cpu_seconds(*pids)
    time.sleep(5)
    print("\nAn idle server, with its spare worker")
    note("wake-ups", (wake_ups(*pids) - before[0]) / 5, "a second")
    target("CPU, in % of a core", (cpu_seconds(*pids) - before[1]) / 5 * 100, at_most=0.1)
    target("idle memory, in MiB", memory(*pids) / MIB, at_most=40)

    session = lab.enter_context(farcall.connect(server.address))
    echo = session.load("builtin")["echo"]
    client_before = memory(os.getpid())
    array = np.ones(1024 * MIB, np.uint8)
    groups = [os.getpid()], family(server.process.pid)
    client, both = peaks(lambda: [echo(array).numpy(out=array) for _ in range(3)], *groups)
    print("\nMemory beyond the tensor, as 1 GiB goes up, through a call and down")
    target("client, in MiB", (client - client_before - array.nbytes) / MIB, at_most=64)
    target("gateway and workers, in MiB", (both - array.nbytes) / MIB, at_most=64)
