"""A whole job: load a new small module, send two inputs, call, and read the result back."""

import shutil
import subprocess
import time

import numpy as np
import tvm
from report import MIB, by_turns, show, show_time, target, timed
from support import BUILD, ROOT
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

    open_ = round_trips("TCP at 20 ms: a job", reconnect=False)
    target("whole round trips, pipelined", open_["Farcall, pipelined"], at_most=1)
    target("whole round trips, waiting", open_["Farcall"], at_most=3)
    new = round_trips("TCP at 20 ms: a job, with a new connection", reconnect=True)
    more = max(new[name] - open_[name] for name in ("Farcall", "Farcall, pipelined"))
    target("more for the connection", more, at_most=2)

    samples = by_turns(21, **rivals(lab, lambda server: server.port, reconnect=True))
    seconds = show_time("Same host: a job, with a new connection", samples, "ms")
    target("that job, over TVM's time", seconds["Farcall"] / seconds["TVM"], at_most=2)

    def ten_in_a_row(measure):
        return lambda: sum(measure() for _ in range(10)) / 10

    hurried = rivals(lab, lambda server: server.port, reconnect=True, pause=0)
    in_a_row = {name: ten_in_a_row(measure) for name, measure in hurried.items()}
    seconds = show_time("The same, with no pause between jobs", by_turns(5, **in_a_row))
    target("with no pause, over TVM's time", seconds["Farcall"] / seconds["TVM"], at_most=2)


def candidates(lab):
    """TVM's side does what its RPC runner does for each candidate, in a session of its own."""
    samples = {"number": 10, "repeat": 3}
    session, port = lab.connect(lab.farcall().address), lab.tvm().port

    def ours(module):
        return session.load(module)["add"].bench(A, A, expect=2 * A, **samples)

    def theirs(module):
        remote = rpc.connect("127.0.0.1", port)
        remote.upload(str(module))
        loaded = remote.load_module(module.name)
        tensors = [tvm.runtime.tensor(A, remote.cpu()) for _ in range(3)]
        loaded.time_evaluator("add", remote.cpu(), **samples)(*tensors)
        np.testing.assert_array_equal(tensors[2].numpy(), 2 * A)
        remote.remove(module.name)

    def ten_in_a_row(run, module):
        def measure():
            copies = [lab.new_copy(module) for _ in range(10)]
            return timed(lambda: [run(copy) for copy in copies]) / len(copies)

        return measure

    rivals = {
        "Farcall": ten_in_a_row(ours, lab.farcall_module),
        "TVM": ten_in_a_row(theirs, lab.tvm_module),
    }
    title = "Same host: load, check, time and unload a prebuilt candidate"
    seconds = show_time(title, by_turns(7, **rivals), "ms")
    target("candidates, over TVM's rate", seconds["TVM"] / seconds["Farcall"], at_least=3)


def dead_time(lab):
    answered = []

    def command():
        start = time.perf_counter()
        words = [BUILD / "bin/farcall", "call", "builtin", "echo", "1"]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"1\n"
            answered.append(time.perf_counter() - start)
        return time.perf_counter() - start

    exited = by_turns(15, exit=command)["exit"]
    samples = {"to the answer": answered[1:], "to the exit": exited}
    answer, end = show_time("A command with a private server", samples, "ms").values()
    target("time to the exit, over time to the answer", end / answer, at_most=1.2)

    session = lab.connect(lab.farcall().address)
    source = shutil.copy(ROOT / "examples/conv.c", lab.folder)
    loads = {"source": source, "library": lab.farcall_module}
    rivals = {name: lambda f=file: timed(lambda: session.load(f)) for name, file in loads.items()}
    show_time("Same host: loading what has been loaded before", by_turns(15, **rivals), "ms")


def cached_module(lab):
    relay = lab.relay(lab.farcall().port, 0)
    module = lab.new_copy(lab.farcall_module, padding=100 * MIB)
    print("\nLoading a 100 MiB module again, in a new session")
    for _ in range(2):
        before = ask(relay)
        with farcall.connect(f"127.0.0.1:{relay.port}") as session:
            session.load(module)
    target("bytes on the wire, both ways", ask(relay) - before, at_most=4095)
