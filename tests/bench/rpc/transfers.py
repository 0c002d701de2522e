"""How fast tensors move, and how much memory that takes."""

import os
import threading
import time

import numpy as np
import plain
import tvm
from calls import mean_call
from report import MIB, by_turns, note, show_rate, target, timed
from systems import cpu_seconds, family, memory, over_tcp, wake_ups
from tvm import rpc

import farcall

# TVM is so much slower that it is given the smaller sizes only.
LARGEST_FOR_TVM = MIB
LARGE = [16 * MIB, 256 * MIB, 1024 * MIB]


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


def timers(actions, repeats=1, size=0):
    def timer(name, action):
        def measure():
            # A hypervisor may take back the memory that has been free for a moment, and is slow to
            # return it. Whichever rival came first would pay for that, and the next would not.
            if name.endswith("new") and size >= 256 * MIB:
                np.ones(size, np.uint8)
            return sum(timed(action) for _ in range(repeats)) / repeats

        return measure

    return {name: timer(name, action) for name, action in actions.items()}


def one_size(where, size, session, socket, remote):
    """Gives the seconds of Farcall and of the socket, for each way of moving that many bytes."""
    array = np.ones(size, np.uint8)
    up, down = copies(session, socket, array)
    tensor = session.tensor(array)
    up["Farcall, new"] = lambda: (session.tensor(array), session.sync())
    up["socket, new"] = lambda: socket.upload(array, new=True)
    down["Farcall, new"] = tensor.numpy
    down["socket, new"] = lambda: socket.download(np.empty_like(array))
    if size <= LARGEST_FOR_TVM:
        theirs = tvm.runtime.tensor(array, remote.cpu())
        up["TVM"], down["TVM"] = lambda: theirs.copyfrom(array), theirs.numpy
    label = f"{size // MIB} MiB" if size >= MIB else f"{size >> 10} KiB"
    for direction, actions in [("up", up), ("down", down)]:
        rivals = timers(actions, repeats=max(1, min(100, 16 * MIB // size)), size=size)
        if "TVM" in rivals:
            rivals |= timers({"TVM": actions["TVM"]})
        samples = by_turns(3 if size > 256 * MIB else 7, **rivals)
        seconds = show_rate(f"{where}: {label} {direction}", samples, size)
        for new in ("", ", new"):
            name = f"{where}, {label} {direction}{new}"
            yield name, seconds[f"Farcall{new}"], seconds[f"socket{new}"]


def rivals_of(lab):
    session = lab.connect(lab.farcall().address)
    return session, plain.Client(lab.plain().port), rpc.connect("127.0.0.1", lab.tvm().port)


def local_transfers(lab):
    rivals = rivals_of(lab)
    for size in [MIB, *LARGE]:
        for name, ours, sockets in one_size("Same host", size, *rivals):
            target(f"{name}, over the socket's rate", sockets / ours, at_least=2)


def tcp_transfers(lab):
    with over_tcp():
        rivals = rivals_of(lab)
    empty_call = mean_call(rivals[0].load(lab.farcall_module)["nothing"])
    for size in [4 << 10, 64 << 10, MIB]:
        for name, ours, sockets in one_size("TCP", size, *rivals):
            ratio = ours / (sockets + empty_call())
            target(f"{name}, over the socket's time and a call's", ratio, at_most=1)
    for size in LARGE:
        for name, ours, sockets in one_size("TCP", size, *rivals):
            target(f"{name}, over the socket's rate", sockets / ours, at_least=0.9)


def long_link(lab):
    link = (0.050, 5e9 / 8)
    server = lab.farcall()
    session = lab.connect(f"127.0.0.1:{lab.relay(server.port, *link).port}")
    socket = plain.Client(lab.relay(lab.plain().port, *link).port)
    array = np.ones(1024 * MIB, np.uint8)
    groups = [os.getpid()], family(server.process.pid)
    before = sum(memory(*pids) for pids in groups) + array.nbytes
    for direction, actions in zip(["up", "down"], copies(session, socket, array), strict=True):
        title = f"TCP at 50 ms and 5 Gbit/s: 1 GiB {direction}"
        seconds = show_rate(title, by_turns(3, **timers(actions)), array.nbytes)
        ratio = seconds["socket"] / seconds["Farcall"]
        target(f"{title}, over the socket's rate", ratio, at_least=0.8)
        buffers = sum(peaks(actions["Farcall"], *groups)) - before
        target(f"{title}, MiB of buffers at both ends", buffers / MIB, at_most=128)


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
