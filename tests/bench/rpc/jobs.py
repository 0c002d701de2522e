"""A whole job: load a new small module, send two inputs, call, and read the result back."""

import time

import numpy as np
import tvm
from report import MIB, by_turns, show, show_time, target
from systems import ask
from tvm import rpc

import farcall

ROUND_TRIP = 0.020
A = np.arange(1024, dtype=np.float32)
# An autotuner compiles between jobs, which gives each server time to get ready for the next.
PAUSE = 0.05


def farcall_job(session, module):
    return session.load(module)["add"](A, A).numpy()


def pipelined_job(session, module):
    return session.load(module, wait=False)["add"].submit(A, A).numpy()


def tvm_job(remote, module):
    remote.upload(str(module))
    add = remote.load_module(module.name)["add"]
    a, b = (tvm.runtime.tensor(A, remote.cpu()) for _ in range(2))
    result = tvm.runtime.empty(A.shape, "float32", remote.cpu())
    add(a, b, result)
    return result.numpy()


def timer(lab, job, module, connect, *, reconnect, pause=PAUSE):
    kept = None if reconnect else connect()

    def measure():
        copy = lab.new_copy(module)
        time.sleep(pause)
        start = time.perf_counter()
        session = kept or connect()
        result = job(session, copy)
        seconds = time.perf_counter() - start
        np.testing.assert_array_equal(result, 2 * A)
        if reconnect and isinstance(session, farcall.Session):
            session.close()
        return seconds

    return measure


def rivals(lab, through, **options):
    address, port = f"127.0.0.1:{through(lab.farcall())}", through(lab.tvm())
    ours = lab.farcall_module, lambda: lab.enter_context(farcall.connect(address))
    theirs = lab.tvm_module, lambda: rpc.connect("127.0.0.1", port)
    return {
        "Farcall, pipelined": timer(lab, pipelined_job, *ours, **options),
        "Farcall": timer(lab, farcall_job, *ours, **options),
        "TVM": timer(lab, tvm_job, *theirs, **options),
    }


def jobs(lab):
    def round_trips(title, reconnect):
        through = rivals(
            lab, lambda server: lab.relay(server.port, ROUND_TRIP).port, reconnect=reconnect
        )
        seconds = show(title, by_turns(5, **through), "round trips", lambda s: s / ROUND_TRIP)
        return {name: int(median / ROUND_TRIP) for name, median in seconds.items()}

    open_ = round_trips("A job at 20 ms", reconnect=False)
    target("whole round trips, pipelined", open_["Farcall, pipelined"], at_most=1)
    target("whole round trips, waiting", open_["Farcall"], at_most=3)
    new = round_trips("A job at 20 ms, with a new connection", reconnect=True)
    more = max(new[name] - open_[name] for name in ("Farcall", "Farcall, pipelined"))
    target("more for the connection", more, at_most=2)

    samples = by_turns(21, **rivals(lab, lambda server: server.port, reconnect=True))
    seconds = show_time("A job on loopback, with a new connection", samples, "ms")
    target("that job, over TVM's time", seconds["Farcall"] / seconds["TVM"], at_most=2)

    def ten_in_a_row(measure):
        return lambda: sum(measure() for _ in range(10)) / 10

    hurried = rivals(lab, lambda server: server.port, reconnect=True, pause=0)
    in_a_row = {name: ten_in_a_row(measure) for name, measure in hurried.items()}
    seconds = show_time("The same, with no pause between jobs", by_turns(5, **in_a_row))
    target("with no pause, over TVM's time", seconds["Farcall"] / seconds["TVM"], at_most=2)


def cached_module(lab):
    relay = lab.relay(lab.farcall().port, 0)
    module = lab.new_copy(lab.farcall_module, padding=100 * MIB)
    print("\nLoading a 100 MiB module again, in a new session")
    for _ in range(2):
        before = ask(relay)
        with farcall.connect(f"127.0.0.1:{relay.port}") as session:
            session.load(module)
    target("bytes on the wire, both ways", ask(relay) - before, at_most=4095)
