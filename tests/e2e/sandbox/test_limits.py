"""Code that goes past a limit is stopped, the limit is named, and other sessions go on."""

import os
import time
from pathlib import Path

import grpc
import pytest
from e2e.stock import Stream, session_pb
from support import module_path, run_farcall, wait_until

import farcall

LONG = 60_000  # To hold something until it is taken away, in milliseconds.
SEVERAL_LOOKS = 400


def alive(group):
    """The processes of a group that have not ended."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = stat.read_text().rpartition(")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        if int(its_group) == group and state != "Z":
            found.append(int(stat.parent.name))
    return found


def wake_ups(server):
    statuses = [
        path.read_text() for path in Path(f"/proc/{server.process.pid}/task").glob("*/status")
    ]
    (watch,) = (text for text in statuses if text.startswith("Name:\twatch\n"))
    return int(watch.split("\nvoluntary_ctxt_switches:")[1].split()[0])


@pytest.fixture
def limited(owner):
    flags = ["--max-worker-memory", "200MiB", "--max-processes", 20, "--max-disk", "16MiB"]
    return owner.start(*flags, "--max-output", "256KiB")


# Sanitizers multiply the memory that a worker holds.
@pytest.mark.plain_build
def test_each_excess_is_stopped_and_named_while_another_session_goes_on(limited):
    with farcall.connect(limited.address) as other:
        count = other.load(module_path("fixtures"))["count_calls"]
        for calls, (name, too_much, limit) in enumerate(
            [
                ("memory", 300, "--max-worker-memory"),
                ("shared_memory", 300, "--max-worker-memory"),
                ("memory_in_orphan", 300, "--max-worker-memory"),
                ("processes", 30, "--max-processes"),
                ("threads", 30, "--max-processes"),
                ("one_file", 20, "--max-disk"),
                ("files", 20, "--max-disk"),
                ("nameless_files", 20, "--max-disk"),
                ("folders", 100, "more than 64 levels"),
                ("output", 300, "--max-output"),
            ]
        ):
            with farcall.connect(limited.address) as session:
                greed = session.load(module_path("greed"))
                group = greed["pid"]()
                with pytest.raises(farcall.OverQuotaError, match=f"{name} was stopped: .*{limit}"):
                    greed[name](too_much, LONG)
                wait_until(lambda group=group: not alive(group))
            assert count() == calls + 1
    wait_until(lambda: len(list(limited.cache.glob("sessions/*/*"))) == 1)


@pytest.mark.plain_build
def test_use_within_the_limits_is_left_alone(limited, capsys):
    with farcall.connect(limited.address) as session:
        greed = session.load(module_path("greed"))
        worker = greed["pid"]()
        for name, amount in [("processes", 8), ("memory", 150), ("files", 12), ("threads", 8)]:
            greed[name](amount, SEVERAL_LOOKS // 2)
        assert greed["tensor"](300, SEVERAL_LOOKS).shape == (300 << 20,)
        for _ in range(3):
            greed["output"](200, 0)
        assert len(capsys.readouterr().out) == 600 << 10
        assert greed["pid"]() == worker


@pytest.mark.skipif("FARCALL_TEST_CGROUP" not in os.environ, reason="./dev test vm runs it")
def test_a_delegated_cgroup_holds_the_limits_without_the_watch(owner, limited):
    with farcall.connect(limited.address) as session:
        assert "cgroup" in session.info().sandbox_detail
        greed = session.load(module_path("greed"))
        for name, too_much, limit in [
            ("hidden_memory", 300, "--max-worker-memory"),
            ("processes", 30, "--max-processes"),
        ]:
            cgroup = Path(f"/proc/{greed['pid']()}/cgroup").read_text().strip().rpartition("/")[2]
            assert (owner.cgroup / cgroup / "pids.max").read_text() == "20\n"
            with pytest.raises(farcall.OverQuotaError, match=limit):
                greed[name](too_much, LONG)
            assert not (owner.cgroup / cgroup).exists()


def test_a_full_folder_runs_nothing_until_files_are_removed(start_server):
    with farcall.connect(start_server("--max-disk", "16MiB").address) as session:
        greed = session.load(module_path("greed"))
        with pytest.raises(farcall.OverQuotaError):
            greed["files"](20, LONG)
        with pytest.raises(farcall.OverQuotaError, match=r"--max-disk.*remove some"):
            greed["pid"]()
        for name in session.list_files():
            session.remove_file(name)
        assert greed["pid"]() > 0


@pytest.mark.plain_build
def test_the_watch_sleeps_while_workers_rest_and_wakes_when_one_stirs(start_server):
    server = start_server("--max-worker-memory", "200MiB")
    with farcall.connect(server.address) as session:
        greed = session.load(module_path("greed"))
        worker = greed["pid"]()

        def is_asleep():
            before = wake_ups(server)
            time.sleep(0.5)
            return wake_ups(server) == before

        wait_until(is_asleep)
        greed["memory_later"](300, 1000)
        wait_until(lambda: not alive(worker))
        with pytest.raises(farcall.OverQuotaError, match=r"an earlier call.*--max-worker-memory"):
            greed["pid"]()
        assert greed["pid"]() != worker


@pytest.mark.plain_build
def test_a_benchmark_is_held_to_the_limits(start_server):
    server = start_server("--max-worker-memory", "200MiB")
    # Short samples, with looks between them; and one that does not end.
    for amount, hold in [(1, 5), (300, LONG)]:
        bench = ["bench", module_path("greed"), "memory", amount, hold, "--number", 1]
        ended = run_farcall(*bench, "--repeat", 1000, "--server", server.address)
        assert (ended.returncode, "--max-worker-memory" in ended.stderr) == (3, True)


@pytest.mark.parametrize("end", ["timeout", "crash", "close", "server stopped"])
def test_nothing_that_a_worker_started_survives_it(start_server, end):
    server = start_server()
    with farcall.connect(server.address) as session:
        greed = session.load(module_path("greed"))
        group = greed["pid"]()
        greed["leave_orphan"](LONG)
        wait_until(lambda: len(alive(group)) == 2)
        if end == "timeout":
            with pytest.raises(farcall.TimedOutError):
                greed.function("hold", timeout=0.05)(LONG)
        elif end == "crash":  # Between calls, when nobody is waiting for the worker.
            os.kill(group, 9)
        elif end == "close":
            session.close()
        else:
            server.process.terminate()
        wait_until(lambda: not alive(group))


def test_call_time_is_limited_whatever_the_client_asks(start_server):
    server = start_server("--max-call-time", "1s")
    hold = [module_path("greed"), "hold", LONG, "--server", server.address]
    for command in (["call"], ["call", "--timeout", "1h"], ["bench"]):
        ended = run_farcall(*command, *hold)
        assert "timed out after 1s, and was stopped (--max-call-time)" in ended.stderr
    assert "--max-call-time" not in run_farcall("call", "--timeout", "500ms", *hold).stderr


def test_an_idle_session_is_ended_but_a_long_call_is_not_idle(start_server):
    server = start_server("--max-idle-time", "1s")
    with farcall.connect(server.address) as session:
        greed = session.load(module_path("greed"))
        worker = greed["pid"]()
        greed["hold"](1500)
        wait_until(lambda: not alive(worker))
        with pytest.raises(farcall.Error, match=r"idle for 1s \(--max-idle-time\)"):
            greed["pid"]()


def test_a_client_that_never_reads_is_dropped(start_server):
    server = start_server("--max-idle-time", "1s")
    with Stream(server.address, options=[("grpc.http2.bdp_probe", 0)]) as stream:
        output = stream.function(module_path("greed"), "output")
        worker = stream.run(call={"function": stream.function(module_path("greed"), "pid")})
        call = {"function": output, "arguments": [{"int_value": 64 << 10}, {"int_value": LONG}]}
        stream.send(operations=[{"id": 99, "call": call}])
        wait_until(lambda: not alive(worker.value.int_value))
        with pytest.raises(grpc.RpcError):
            stream.replies(1)


def test_nesting_is_limited_both_ways(start_server):
    with farcall.connect(start_server("--max-nesting", 1).address) as session:
        fixtures = session.load(module_path("fixtures"))
        assert fixtures["echo"]([1]) == [1]
        with pytest.raises(farcall.OverQuotaError, match="--max-nesting"):
            fixtures["fail"]([[1]])
        with pytest.raises(farcall.OverQuotaError, match="--max-nesting"):
            fixtures["make_nested"]()


@pytest.mark.parametrize("mebibytes", [1, 16])
def test_a_sender_gets_only_so_far_ahead(start_server, mebibytes):
    server = start_server("--max-in-flight", f"{mebibytes}MiB")
    piece = 128 << 10
    sent = []

    def requests():
        content = {"id": 1, "load": {"content": {}}, "data": module_path("greed").read_bytes()}
        find = {"id": 2, "find_function": {"module": {"handle": 1}, "name": "hold"}}
        call = {"id": 3, "call": {"function": {"handle": 2}, "arguments": [{"int_value": LONG}]}}
        hello = {"min_version": 1, "max_version": 1}
        yield session_pb.Request(hello=hello, operations=[content, find, call])
        for number in range(4, 400):
            yield session_pb.Request(operations=[{"id": number, "data": bytes(piece)}])
            sent.append(piece)

    def has_stalled():
        before = len(sent)
        time.sleep(0.3)
        return len(sent) == before and sum(sent) >= mebibytes << 19

    with Stream(server.address) as stream:
        responses = stream.stub.Session(requests())
        wait_until(has_stalled)
        assert sum(sent) <= (mebibytes + 2) << 20
        responses.cancel()
