"""What a call costs: alone, pipelined, among many handles and sessions, and when polling."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from unittest import mock

from report import by_turns, note, show_time, target
from systems import ask, cpu_seconds, family, over_tcp
from tvm import rpc

CALLS = 2000


def farcall_nothing(lab, server):
    return lab.connect(f"127.0.0.1:{server.port}").load(lab.farcall_module)["nothing"]


def tvm_nothing(lab, server):
    remote = rpc.connect("127.0.0.1", server.port)
    remote.upload(str(lab.tvm_module))
    return remote.load_module(lab.tvm_module.name)["nothing"]


def call_times(function, calls=CALLS):
    clock, moments = time.perf_counter, []
    for _ in range(calls + 1):
        function()
        moments.append(clock())
    return [after - before for before, after in itertools.pairwise(moments)]


def mean_call(function, calls=CALLS):
    return lambda: statistics.fmean(call_times(function, calls))


def empty_calls(lab, where):
    """Gives each rival's time."""
    ours, theirs = lab.farcall(), lab.tvm()
    native = lab.native(ours)
    functions = {"Farcall": farcall_nothing(lab, ours), "TVM": tvm_nothing(lab, theirs)}
    samples = by_turns(
        15,
        **{name: mean_call(function) for name, function in functions.items()},
        **{"Farcall, C++": lambda: ask(native, "waiting", CALLS)},
        **{"Farcall, C++, no worker": lambda: ask(native, "syncing", CALLS)},
        **{"Farcall, C++, pipelined": lambda: ask(native, "pipelined", 50 * CALLS)},
    )
    time_of = show_time(f"{where}: an empty call", samples)
    for name, server in [("Farcall", ours.process), ("TVM", theirs)]:
        pids = [os.getpid(), *family(server.pid)]
        before = cpu_seconds(*pids)
        times = call_times(functions[name], 10 * CALLS)
        note(f"{name}, CPU of both ends", (cpu_seconds(*pids) - before) / len(times) * 1e6, "µs")
        note(f"{name}, 99th percentile", statistics.quantiles(times, n=100)[-1] * 1e6, "µs")
    return time_of


def waiting_calls(lab, title, ours, theirs, most, calls=CALLS):
    functions = {"Farcall": farcall_nothing(lab, ours), "TVM": tvm_nothing(lab, theirs)}
    rivals = {name: mean_call(function, calls) for name, function in functions.items()}
    time_of = show_time(title, by_turns(9, **rivals))
    target(f"{title}, over TVM's time", time_of["Farcall"] / time_of["TVM"], at_most=most)


def local_calls(lab):
    time_of = empty_calls(lab, "Same host")
    target("waiting, over TVM's time", time_of["Farcall"] / time_of["TVM"], at_most=0.5)
    rate = time_of["TVM"] / time_of["Farcall, C++, pipelined"]
    target("pipelined, over TVM's rate", rate, at_least=100)
    with busy_cores():
        waiting_calls(lab, "Same host: every core busy", lab.farcall(), lab.tvm(), most=1)
    with on_one_core():
        waiting_calls(lab, "Same host: on one core", lab.farcall(), lab.tvm(), most=1)


def tcp_calls(lab):
    with over_tcp():
        empty_calls(lab, "TCP on loopback")
    ours, theirs = (lab.relay(server.port, 0.0002) for server in (lab.farcall(), lab.tvm()))
    waiting_calls(lab, "TCP at 0.2 ms: an empty call", ours, theirs, most=1.15, calls=300)


def scaling(lab):
    native = lab.native(lab.farcall())
    sizes = {f"{n:,} handles": lambda n=n: ask(native, "among_handles", n) for n in (10**4, 10**5)}
    few, many = show_time(
        "Making a tensor, passing it and dropping one", by_turns(5, **sizes)
    ).values()
    target("100,000 handles over 10,000", many / few, at_most=1.5)

    def in_rotation(count):
        server = lab.farcall()
        functions = [farcall_nothing(lab, server) for _ in range(count)]
        turns = itertools.cycle(functions)
        return mean_call(lambda: next(turns)())

    rotations = {f"{count} sessions": in_rotation(count) for count in (10, 100)}
    few, many = show_time(
        "An empty call, in each session in turn", by_turns(7, **rotations)
    ).values()
    target("100 sessions over 10", many / few, at_most=1.5)


@contextlib.contextmanager
def on_one_core():
    """What starts inside stays on that core."""
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(everywhere)])
    yield
    os.sched_setaffinity(0, everywhere)


@contextlib.contextmanager
def busy_cores():
    spin = [
        sys.executable,
        "-c",
        "import time\nend = time.time() + 120\nwhile time.time() < end: pass",
    ]
    hogs = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    yield
    for hog in hogs:
        hog.kill()
        hog.wait()


def polling(lab):
    def clients(count, poll):
        with mock.patch.dict(os.environ, {"FARCALL_POLL": poll} if poll else {}):
            server = lab.farcall(*(["--poll", poll] if poll else []))
            natives = [lab.native(server) for _ in range(count)]

        def measure():
            start = time.perf_counter()
            for native in natives:
                print("waiting", CALLS // count, file=native.stdin)
            for native in natives:
                native.stdout.readline()
            return (time.perf_counter() - start) / CALLS

        return measure

    for title, count, setting in [
        ("one client", 1, contextlib.nullcontext),
        ("one core", 1, on_one_core),
        ("16 clients at once", 16, contextlib.nullcontext),
        ("every core busy", 1, busy_cores),
    ]:
        with setting():
            samples = by_turns(
                9, **{"polling": clients(count, None), "not polling": clients(count, "0")}
            )
        on, off = show_time(f"Same host: an empty call from C++, {title}", samples).values()
        target(f"polling over not, {title}", on / off, at_most=1.1)
