"""No call runs twice, and a fault is charged to the call that caused it."""

import os
import signal

import numpy as np
import pytest
from support import module_path, wait_until

import farcall


def outcomes(futures):
    """The class of each call's error, or None."""
    kinds = []
    for future in futures:
        try:
            future.result()
            kinds.append(None)
        except farcall.Error as error:
            kinds.append(type(error))
    return kinds


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_calls_among_others_that_time_out_run_once_and_succeed(server):
    with farcall.connect(server.address) as session:
        counted = session.load(module_path("counted"))
        quick, slow = counted["returns"], counted.function("sleeps", timeout=0.002)
        runs = session.full(2000, 0, "int32")
        # Each of the slow ones ends close to its deadline, on one side or the other.
        futures = [
            quick.submit(runs, i) if i % 10 else slow.submit(runs, i, 1500 + i) for i in range(2000)
        ]
        kinds, counts = np.array(outcomes(futures)), runs.numpy()
    assert set(kinds[::10]) <= {None, farcall.TimedOutError}
    assert farcall.TimedOutError in kinds
    assert set(np.delete(kinds, np.s_[::10])) == {None}
    assert counts.max() == 1
    assert all(count == 1 for count, kind in zip(counts, kinds, strict=True) if kind is None)


@pytest.mark.parametrize(("limit", "much", "every"), [("1KiB", 2000, 10), ("16MiB", 17 << 20, 100)])
def test_too_much_output_is_charged_to_the_call_that_printed_it(
    start_server, capfd, limit, much, every
):
    with farcall.connect(start_server("--max-output", limit).address) as session:
        prints = session.load(module_path("counted"))["prints"]
        runs = session.full(200, 0, "int32")
        sizes = [much if i % every == 5 else 600 for i in range(200)]
        kinds = outcomes([prints.submit(runs, i, size) for i, size in enumerate(sizes)])
        assert kinds == [farcall.OverQuotaError if size == much else None for size in sizes]
        assert (runs.numpy() == 1).all()
    capfd.readouterr()


def test_a_forked_child_that_returns_runs_no_later_call(server):
    with farcall.connect(server.address) as session:
        counted = session.load(module_path("counted"))
        forks, returns = counted["forks"], counted["returns"]
        runs = session.full(300, 0, "int32")
        futures = [(returns if i % 30 else forks).submit(runs, i) for i in range(300)]
        assert [future.result() for future in futures] == list(range(300))
        assert (runs.numpy() == 1).all()


def test_a_killed_spare_worker_costs_no_call(start_server):
    server = start_server()
    for _ in range(3):
        wait_until(lambda: len(server.workers()) == 1)
        [spare] = server.workers()
        os.kill(spare, signal.SIGKILL)
        wait_until(lambda spare=spare: has_ended(spare))
        with farcall.connect(server.address) as session:
            assert session.load("builtin")["echo"](5) == 5


def test_a_worker_that_dies_between_calls_costs_no_call_and_is_reported(server, capfd):
    with farcall.connect(server.address) as session:
        counted = session.load(module_path("counted"))
        runs = session.full(3, 0, "int32")
        closure = counted["makes_closure"](runs, 0)
        worker = counted["leaves_thread"](runs, 1)
        runs.copy_from(np.zeros(3, np.int32))
        wait_until(lambda: has_ended(worker))
        assert counted["returns"](runs, 2) == 2
        assert runs.numpy().tolist() == [0, 0, 1]
        assert "between calls, the worker crashed: it called exit(7)" in capfd.readouterr().err
        with pytest.raises(farcall.LostError, match=r"its worker died \(between calls.*exit\(7\)"):
            closure(runs, 0)
