"""farcall-server as its owner sees it: flags, limits, the cache, and what it leaves behind."""

import hashlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from e2e.stock import UINT8, Error, Stream, ref
from support import BUILD, Server, module_path, run_farcall, wait_until

KIB = 1 << 10
# Brings the interface "lo" up, by SIOCSIFFLAGS, and runs its arguments.
WITH_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execv(sys.argv[1], sys.argv[1:])
"""


def refusal(*flags):
    command = [BUILD / "bin/farcall-server", *map(str, flags)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode != 0
    assert ended.stdout == ""
    return ended.stderr


def put(stream, data):
    assert not stream.run(put_file={"name": b"f"}, data=data).HasField("error")


def fetch_cached(stream, data):
    """The file that the cache gives for the hash of `data`, or None for a miss."""
    content = {"sha256": hashlib.sha256(data).digest(), "cached": True}
    if stream.run(put_file={"name": b"f", "content": content}).error.kind == Error.NOT_FOUND:
        return None
    return stream.run(get_file={"name": b"f"}).data


def cache_entries(server):
    return [path for path in (server.cache / "content-v1").rglob("*") if path.is_file()]


def open_files(server):
    return [os.path.realpath(link) for link in Path(f"/proc/{server.process.pid}/fd").iterdir()]


def test_an_address_beyond_loopback_needs_insecure():
    assert "--insecure" in refusal("--listen", "0.0.0.0:0")


def test_a_port_in_use_and_bad_flags_are_named(server):
    assert f"cannot listen on {server.address}" in refusal("--listen", server.address)
    assert "NAME=PATH" in refusal("--module", "lib.so")
    assert "no/such.so" in refusal("--module", "x=no/such.so")
    assert "cannot run no-such-launcher" in refusal("--worker-launcher", "no-such-launcher -v")
    for size in ["512", "1.5GiB", "lots"]:
        assert "a whole number with a unit" in refusal("--max-disk", size)
    assert "--poll" in refusal("--poll", "soon")


def test_a_unix_socket_is_for_its_owner_alone(start_server, tmp_path):
    server = start_server("--listen", f"unix:{tmp_path}/a b%.sock", "--poll", "0")
    assert (tmp_path / "a b%.sock").stat().st_mode & 0o077 == 0
    assert run_farcall("call", "builtin", "echo", 5, "--server", server.address).stdout == "5\n"


def test_a_live_socket_is_refused_and_a_stale_one_replaced(start_server, tmp_path):
    address = f"unix:{tmp_path}/s"
    first = start_server("--listen", address)
    assert "is in use" in refusal("--listen", address, "--cache-dir", tmp_path / "other")
    assert run_farcall("info", "--server", address).returncode == 0
    first.kill()
    start_server("--listen", address)
    assert run_farcall("info", "--server", address).returncode == 0


def test_preloaded_modules_are_for_all_and_uploads_for_their_session(start_server):
    server = start_server("--module", f"maths={module_path('fixtures')}")
    with Stream(server.address) as uploader:
        load = {"content": {}, "name": b"mine"}
        assert uploader.run(load=load, data=module_path("c_module").read_bytes()).HasField("value")
        assert uploader.welcome.info.modules == ["builtin", "maths"]
        call = ["call", "--server", server.address, "maths", "call_in"]
        assert run_farcall(*call, "str:maths", "str:add", 2, 3).stdout == "5\n"
        assert "no module 'mine'" in run_farcall(*call, "str:mine", "str:add", 2, 3).stderr


def test_a_launcher_prefixes_the_worker(start_server, tmp_path):
    source = tmp_path / "env.c"
    source.write_text('#include <stdlib.h>\nint mark(void) { return atoi(getenv("MARK")); }\n')
    server = start_server("--worker-launcher", "env 'MARK= 42'")
    call = ["call", source, "mark", "--signature", "() -> i32", "--server", server.address]
    assert run_farcall(*call).stdout == "42\n"


def test_many_sessions_run_at_once_and_leave_nothing(start_server):
    server = start_server("--max-sessions", 24)
    descriptors = f"/proc/{server.process.pid}/fd"
    wait_until(lambda: len(server.workers()) == 1)
    wait_until(
        lambda: any("seccomp" in name for name in open_files(server))
    )  # The spare's comes last.
    at_rest = len(os.listdir(descriptors))
    streams = [Stream(server.address) for _ in range(24)]

    def work(number):
        add = streams[number].function(module_path("c_module"), "add")
        call = {"function": add, "arguments": [{"int_value": number}, {"int_value": 100}]}
        return streams[number].run(call=call).value.int_value

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(work, range(24))) == list(range(100, 124))
    refused = run_farcall("info", "--server", server.address)
    assert (refused.returncode, "--max-sessions" in refused.stderr) == (3, True)
    for stream in streams:
        stream.__exit__()
    wait_until(lambda: len(list(server.cache.glob("sessions/*/*"))) == len(server.workers()) == 1)
    wait_until(lambda: len(os.listdir(descriptors)) <= at_rest)


def test_each_limit_is_named_and_freeing_makes_room(start_server):
    server = start_server("--max-memory", "1MiB", "--max-disk", "10KiB", "--max-handles", 4)
    big = {"layout": {"dtype": UINT8, "shape": [600 * KIB]}, "uninitialized": True}
    with Stream(server.address) as stream, Stream(server.address) as other:
        held = stream.run(new_tensor=big).id
        assert b"--max-memory" in other.run(new_tensor=big).error.message
        stream.run(release=[ref(held)])
        assert other.run(new_tensor=big).HasField("value")

        put(stream, bytes(6 * KIB))
        second = {"put_file": {"name": b"g"}, "data": bytes(6 * KIB)}
        assert b"--max-disk" in stream.run(**second).error.message
        stream.run(remove_file={"name": b"f"})
        assert not stream.run(**second).HasField("error")

        replies = [stream.run(load={"registered": "builtin"}) for _ in range(5)]
        assert [reply.error.kind for reply in replies] == [0, 0, 0, 0, Error.OVER_QUOTA]


def test_the_cache_stays_under_its_limit_and_keeps_what_was_used_last(start_server):
    server = start_server("--max-cache", "200KiB")
    files = [bytes([number]) * 50 * KIB for number in range(8)]
    with Stream(server.address) as stream:
        for data in files:
            put(stream, data)
            assert sum(entry.stat().st_size for entry in cache_entries(server)) <= 200 * KIB
            assert fetch_cached(stream, files[0]) == files[0]
        assert fetch_cached(stream, files[1]) is None
        put(stream, bytes(300 * KIB))
        assert fetch_cached(stream, files[-1]) == files[-1]


def test_the_cache_outlives_a_kill_and_never_serves_a_partial_or_damaged_entry(start_server):
    whole, damaged, partial = (bytes([number]) * 4 * KIB for number in range(3))
    first = start_server()
    with Stream(first.address) as stream:
        put(stream, whole)
        put(stream, damaged)
        half = {"put_file": {"name": b"f"}, "data": partial[:KIB], "more_data": 3 * KIB}
        stream.send(operations=[{"id": 9, **half}])
        wait_until(lambda: list(first.cache.glob("sessions/*/*/.farcall-*")))
        workers = first.workers()
        first.kill()
    wait_until(lambda: not any(map(is_running, workers)))
    os.truncate(first.cache / "content-v1/anonymous" / hashlib.sha256(damaged).hexdigest(), KIB)

    second = start_server()
    with Stream(second.address) as stream:
        assert [fetch_cached(stream, data) for data in (whole, damaged, partial)] == [
            whole,
            None,
            None,
        ]
    assert len(cache_entries(second)) == 1
    assert len(list(second.cache.glob("sessions/*"))) == 1


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return ") Z" not in stat.read()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_silent_call_outlasts_keepalive_from_either_end(start_server):
    server = start_server("--keepalive", "1s")
    pings = [("grpc.keepalive_time_ms", 200), ("grpc.http2.max_pings_without_data", 0)]
    with Stream(server.address, options=pings) as stream, ThreadPoolExecutor() as pool:
        call = ["call", module_path("fixtures"), "sleep_ms", 4000, "--server", server.address]
        ours = pool.submit(run_farcall, *call)
        sleep = stream.function(module_path("fixtures"), "sleep_ms")
        stock = stream.run(call={"function": sleep, "arguments": [{"int_value": 4000}]})
        assert (stock.HasField("error"), ours.result().returncode) == (False, 0)


def start_hanging_client(server):
    command = [BUILD / "bin/farcall", "call", module_path("faults"), "hangs"]
    client = subprocess.Popen(
        [*command, "--server", server.address], stderr=subprocess.PIPE, text=True
    )
    return client, int(client.stderr.readline().split()[1])


def test_a_dead_client_is_noticed_and_its_function_stopped(start_server):
    server = start_server("--keepalive", "1s")
    client, worker = start_hanging_client(server)
    with client:
        client.send_signal(signal.SIGSTOP)  # Its socket stays open, as after a pulled cable.
        try:
            wait_until(lambda: worker not in server.workers())
        finally:
            client.kill()


@pytest.mark.large
def test_a_dead_server_is_noticed(start_server):
    server = start_server()
    client, _ = start_hanging_client(server)
    with client:
        server.process.send_signal(signal.SIGSTOP)
        try:
            assert client.wait(timeout=120) == 3
        finally:
            server.kill()


def test_stopping_the_server_ends_its_sessions(start_server):
    server = start_server("--drain", "100ms")
    client, worker = start_hanging_client(server)
    with client:
        server.process.terminate()
        assert (server.process.wait(), client.wait()) == (0, 3)
        assert "the server was stopped" in client.stderr.read()
    assert not is_running(worker)
    assert list(server.cache.glob("sessions/*")) == []


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "[::]"])
def test_a_wildcard_listens_on_ipv4_and_ipv6(tmp_path, wildcard):
    # In a network of its own, where an open address reaches nobody.
    own_network = ["unshare", "--map-root-user", "--net", sys.executable, "-c", WITH_LOOPBACK]
    command = [*own_network, BUILD / "bin/farcall-server", "--insecure", "--listen"]
    with Server([*command, f"{wildcard}:9470"], tmp_path) as server:
        enter = ["nsenter", f"--target={server.process.pid}", "--user", "--net"]
        enter += ["--preserve-credentials", BUILD / "bin/farcall", "call", "builtin", "echo", "5"]
        for host in ("127.0.0.1:9470", "[::1]:9470"):
            assert subprocess.check_output([*enter, "--server", host], text=True) == "5\n"
