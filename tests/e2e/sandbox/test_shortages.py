"""Running out of something refuses one request, and the server serves again once there is more."""

import contextlib
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import grpc
import pytest
from e2e.sandbox.made_up import server_that_sees
from e2e.stock import HELLO, Stream, session_pb
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import BUILD, Server, module_path, run_farcall, wait_until

import farcall

MIB = 1 << 20


def echo(server):
    return run_farcall("call", "builtin", "echo", 5, "--server", server.address, timeout=60)


def is_healthy(server):
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return health.status == health.SERVING


def status_of(pid, field):
    return re.search(rf"\n{field}:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())[1]


def test_a_deleted_cache_folder_is_made_again(start_server):
    server = start_server()
    for _ in range(2):
        wait_until(lambda: len(list(server.cache.glob("sessions/*/*/files"))) == 1)
        shutil.rmtree(server.cache)
        with farcall.connect(server.address) as session:
            assert session.load(module_path("fixtures"))["add"](2, 3) == 5
    assert is_healthy(server) and list(server.cache.glob("content-v1/*/*"))
    (own,) = server.cache.glob("sessions/*")
    start_server()  # It would remove a folder that had no lock.
    assert own.exists()


def test_a_session_whose_folder_was_deleted_is_told_so(start_server):
    server = start_server()
    with farcall.connect(server.address) as session:
        add = session.load(module_path("fixtures"))["add"]
        assert add(2, 3) == 5
        shutil.rmtree(server.cache)
        assert add(3, 4) == 7
        for step in (
            lambda: session.load(module_path("faults")),
            lambda: farcall.compare(add, add, 1, 2),
        ):
            with pytest.raises(farcall.LostError, match="cache folder; open a new session"):
                step()


def test_health_says_whether_work_can_run(start_server, tmp_path):
    server = start_server(log=tmp_path / "log")
    assert is_healthy(server)
    shutil.rmtree(server.cache)
    server.cache.write_text("in the way")
    assert not is_healthy(server)
    assert f"cannot make {server.cache}" in echo(server).stderr
    assert f"cannot make {server.cache}" in server.events("unhealthy")[0]["message"]
    server.cache.unlink()
    assert is_healthy(server) and echo(server).stdout == "5\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a user with no other process")
def test_with_no_thread_to_spare_new_sessions_are_refused(programs):
    user = 54324
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, user, -1)
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        command = [*become, programs / "farcall-server", "--allow-user", "root"]
        with Server(command, Path(home)) as server, farcall.connect(server.address) as open_one:

            def limit(threads):
                change = ["prlimit", f"--pid={server.process.pid}", f"--nproc={threads}:"]
                subprocess.run([*become, *change], check=True)

            reply = open_one.load("builtin")["echo"]
            assert reply(1) == 1
            probe = [programs / "farcall-server", "--probe", "--listen", server.address]
            limit(1)
            for _ in range(5):
                refused = echo(server)
                assert (refused.returncode, "cannot start a thread" in refused.stderr) == (3, True)
                assert subprocess.run(probe, capture_output=True).returncode == 1
            assert reply(2) == 2
            limit(1000)
            assert echo(server).stdout == "5\n" and is_healthy(server)


def test_idle_connections_cannot_take_an_open_sessions_descriptors(start_server, tmp_path):
    server = start_server(log=tmp_path / "log")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (120, 120))
    host, port = server.address.split(":")
    with farcall.connect(server.address) as session, contextlib.ExitStack() as idle:
        session.sync()
        for _ in range(150):
            idle.enter_context(socket.create_connection((host, int(port))))
        wait_until(lambda: server.events("refused"))
        assert "file descriptors" in server.events("refused")[0]["message"]
        assert session.load(module_path("fixtures"))["add"](2, 3) == 5
    wait_until(lambda: echo(server).stdout == "5\n")


def test_the_server_listens_again_after_it_had_no_descriptor_at_all(start_server, tmp_path):
    server = start_server("--metrics", "127.0.0.1:0", log=tmp_path / "log")
    wait_until(server.workers)
    with Stream(server.address) as stream:
        stream.run(get_usage={})
        before = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (8, before[1]))
        with pytest.raises(grpc.RpcError, match="file descriptors"):
            next(stream.stub.Session(iter([session_pb.Request(hello=HELLO)])))
        host, port = server.address.split(":")
        with socket.create_connection((host, int(port))):
            wait_until(lambda: server.events("refused"))
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, before)
    assert echo(server).stdout == "5\n"


def test_the_cache_gives_way_on_a_full_disk(tmp_path):
    (tmp_path / "disk").mkdir()
    small_disk = server_that_sees(tmp_path, {}, 'mount -t tmpfs -o size=16m none "$DISK"')
    server = Server(["env", f"DISK={tmp_path / 'disk'}", *small_disk], tmp_path / "disk")
    with server, farcall.connect(server.address) as session:
        for number in range(8):
            (tmp_path / "file").write_bytes(bytes([number]) * 4 * MIB)
            session.put_file(tmp_path / "file")
            session.remove_file("file")
        (tmp_path / "file").write_bytes(bytes(20 * MIB))
        with pytest.raises(farcall.OverQuotaError, match="No space"):
            session.put_file(tmp_path / "file")
        assert session.load("builtin")["echo"](1) == 1 and is_healthy(server)


def test_a_log_that_nobody_reads_holds_nobody_up(tmp_path):
    os.mkfifo(tmp_path / "log")
    with os.fdopen(os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        server = Server([BUILD / "bin/farcall-server"], tmp_path / "cache", tmp_path / "log")
        with server, farcall.connect(server.address, timeout=30) as session:
            for _ in range(1000):  # Each is a line, and together they are more than a pipe holds.
                session.load("builtin")
            session.sync()
            reader.read()
            session.load("builtin")
            session.sync()
            assert b'"lines_skipped"' in reader.read()


@pytest.mark.plain_build
def test_workers_that_each_fit_cannot_fill_the_machine_together(start_server, tmp_path):
    flags = ["--max-worker-memory", "200MiB", "--max-total-memory", "250MiB"]
    server = start_server(*flags, log=tmp_path / "log")
    with farcall.connect(server.address) as first, farcall.connect(server.address) as second:
        larger, smaller = (session.load(module_path("greed")) for session in (first, second))
        larger["memory"](170, 300)
        smaller["memory"](110, 300)
        # It is logged now, though the session that lost its worker does not know yet.
        wait_until(lambda: server.events("idle_worker_stopped"))
        assert "--max-total-memory" in server.events("idle_worker_stopped")[0]["message"]
        with pytest.raises(farcall.Error, match="--max-total-memory"):
            larger["pid"]()
        assert smaller["pid"]() in server.workers()


@pytest.mark.plain_build
def test_stock_clients_that_send_ahead_share_a_bounded_memory(start_server):
    """Each widens its window with a fast upload, and then sends on behind a long call.

    With no limit on all of them together, the gateway would hold about 500 MiB.
    """
    server = start_server("--max-total-in-flight", "64MiB")
    hold = {"function": {"handle": 2}, "arguments": [{"int_value": 1500}]}
    first = [
        {"id": 1, "load": {"content": {}}, "data": module_path("greed").read_bytes()},
        {"id": 2, "find_function": {"module": {"handle": 1}, "name": "hold"}},
        {"id": 3, "more_data": 48 * MIB},
    ]
    second = [{"id": 4, "call": hold}, {"id": 5, "more_data": 48 * MIB}]
    chunks = [session_pb.Request(chunk=bytes(MIB)).SerializeToString()] * 48
    requests = [session_pb.Request(hello=HELLO, operations=first).SerializeToString(), *chunks]
    requests += [session_pb.Request(operations=second).SerializeToString(), *chunks]

    def upload():
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(server.address, own_connection) as channel:
            call = channel.stream_stream("/farcall.v1.Farcall/Session")(iter(requests))
            with contextlib.suppress(grpc.RpcError):
                list(call)
            return call.code()

    peak = 0
    with ThreadPoolExecutor(16) as threads:
        uploads = [threads.submit(upload) for _ in range(16)]
        while wait(uploads, timeout=0.02).not_done:
            peak = max(peak, int(status_of(server.process.pid, "RssAnon")) << 10)
    assert peak < 112 * MIB
    outcomes = {upload.result() for upload in uploads}
    assert outcomes - {grpc.StatusCode.RESOURCE_EXHAUSTED} == {grpc.StatusCode.OK}


def test_the_servers_own_workers_stop_during_a_benchmark(start_server):
    server = start_server()
    words = ["bench", module_path("suspects"), "announces_and_naps", 10**9, "--server"]
    command = [BUILD / "bin/farcall", *map(str, words), server.address, "--signature=(us: i64)"]
    with (
        ThreadPoolExecutor() as threads,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as holder,
    ):
        try:
            assert "running\n" in iter(holder.stderr.readline, "")

            def states():
                return sorted(status_of(pid, "State") for pid in server.workers())

            # The session has its own worker and a fresh one. The spare is stopped.
            wait_until(lambda: states() == ["S", "S", "T"], seconds=5)
            listing = threads.submit(run_farcall, "info", "--server", server.address)
            # The listing's session, the worker that will open the drivers, and the next spare.
            wait_until(lambda: states() == ["S", "S", "T", "T", "T"], seconds=5)
            assert not listing.done()
        finally:
            holder.send_signal(signal.SIGKILL)
        assert listing.result().returncode == 0
