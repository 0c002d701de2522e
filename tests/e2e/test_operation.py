"""A server in service: draining, dying, a full disk, its log and its metrics."""

import hashlib
import http.client
import os
import resource
import signal
import subprocess

import grpc
import pytest
from e2e.stock import Error, Stream
from e2e.test_server import cache_entries, fetch_cached, is_running, put, refusal
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import BUILD, Server, module_path, run_farcall, wait_until

import farcall

KIB = 1 << 10
FIXTURES, FAULTS = module_path("fixtures"), module_path("faults")
HEALTH = health_pb2.HealthCheckResponse


@pytest.fixture
def watched(start_server, tmp_path):
    return start_server("--metrics", "127.0.0.1:0", "--drain", "1h", log=tmp_path / "log")


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def health_of(server):
    with grpc.insecure_channel(server.address) as channel:
        return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status


def metrics_of(server):
    connection = http.client.HTTPConnection(server.events("started")[0]["metrics"])
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    connection.close()
    samples = (line.rsplit(" ", 1) for line in lines if line.startswith("farcall_"))
    return {name.removeprefix("farcall_"): float(value) for name, value in samples}


def test_sigterm_lets_open_sessions_finish_and_refuses_new_ones(watched):
    with farcall.connect(watched.address) as session:
        fixtures = session.load(FIXTURES)
        assert health_of(watched) == HEALTH.SERVING
        running = fixtures["sleep_ms"].submit(300)
        watched.process.terminate()
        wait_until(lambda: health_of(watched) == HEALTH.NOT_SERVING)
        late = run_farcall("info", "--server", watched.address)
        assert (late.returncode, "takes no new sessions" in late.stderr) == (3, True)
        assert (running.result(), fixtures["add"](2, 3)) == (None, 5)
    assert watched.process.wait() == 0
    assert watched.events("draining")[0]["sessions"] == 1
    assert watched.events("stopping")[0]["sessions"] == 0
    assert list(watched.cache.glob("sessions/*")) == []


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM, signal.SIGTERM]])
def test_sigint_or_a_second_sigterm_stops_at_once(watched, signals):
    with farcall.connect(watched.address) as session:
        running = session.load(FIXTURES)["sleep_ms"].submit(600_000)
        for number in signals[:-1]:
            watched.process.send_signal(number)
            wait_until(lambda: watched.events("draining"))
        watched.process.send_signal(signals[-1])
        with pytest.raises(farcall.UnavailableError, match="the server was stopped"):
            running.result()
    assert watched.process.wait() == 0


def test_all_that_workers_started_dies_with_the_gateway_and_a_restart_cleans_up(start_server):
    neighbour, first = start_server(), start_server()
    with farcall.connect(first.address) as session, Stream(neighbour.address) as other:
        put(other, b"kept")
        session.put_file(FIXTURES)
        child = session.load(FAULTS)["leaves_child"]()
        processes = [child, *first.workers()]
        assert is_running(child)
        first.kill()
        wait_until(lambda: not any(map(is_running, processes)), seconds=10)
        assert list(first.cache.glob("sessions/**/fixtures.so"))

        start_server()
        assert not list(first.cache.glob("sessions/**/fixtures.so"))
        assert other.run(get_file={"name": b"f"}).data == b"kept"


def test_the_log_says_who_ran_which_module_and_how_it_ended(watched):
    with farcall.connect(watched.address) as session:
        fixtures, faults = session.load(FIXTURES), session.load(FAULTS)
        before = watched.log.read_text()
        for number in range(100):
            fixtures["add"].submit(number, 1)
        session.sync()
        assert watched.log.read_text() == before
        for failing in (faults["throws"], faults["segfaults"]):
            with pytest.raises(farcall.Error):
                failing()
        with pytest.raises(farcall.TimedOutError):
            fixtures.function("sleep_ms", timeout=0.2)(60000)
    wait_until(lambda: watched.events("session_ended"))

    (began,), (ended,) = watched.events("session_began"), watched.events("session_ended")
    assert (began["client"], "127.0.0.1" in began["address"]) == ("anonymous", True)
    assert [(e["session"], e["module"], e["sha256"]) for e in watched.events("load")] == [
        (began["session"], path.name, sha256_of(path)) for path in (FIXTURES, FAULTS)
    ]
    crash, timeout = watched.events("worker_lost")
    assert (crash["outcome"], crash["sha256"]) == ("crashed", sha256_of(FAULTS))
    assert crash["message"].startswith("segfaults crashed: SIGSEGV")
    assert (timeout["outcome"], timeout["sha256"]) == ("timed_out", sha256_of(FIXTURES))
    assert ended["calls"] == {"ok": 100, "raised": 1, "crashed": 1, "timed_out": 1}
    assert "about to fall" not in watched.log.read_text()


def test_a_clients_text_stays_text_in_the_log(watched):
    name = b'x"}\n{"event": "forged"}\x1b[2J\xff'
    with Stream(watched.address) as stream:
        stream.run(load={"content": {}, "name": name}, data=b"?")
    assert watched.events("load")[0]["module"] == name.decode(errors="replace")
    assert watched.events("forged") == []
    assert "\x1b" not in watched.log.read_text()


@pytest.mark.parametrize("tls", [False, True])
def test_a_probe_passes_only_while_the_server_takes_sessions(start_server, tmp_path, tls):
    assert (
        run_farcall("keygen", tmp_path / "lab", "--host", "localhost", "--mutual").returncode == 0
    )
    flags = ["--credentials", tmp_path / "lab/server"] if tls else []
    server = start_server(*flags, "--drain", "1h")

    def probe():
        command = [BUILD / "bin/farcall-server", "--probe", "--listen", server.address, *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stderr

    credentials = tmp_path / "lab/clients/default" if tls else None
    with farcall.connect(server.address.replace("127.0.0.1", "localhost"), credentials=credentials):
        assert probe() == (0, "")
        server.process.terminate()
        wait_until(lambda: probe()[0] == 1 and f"{server.address} is draining" in probe()[1])
    server.process.wait()
    status, message = probe()
    assert (status, "does not answer" in message) == (1, True)


def test_metrics_go_on_after_requests_that_are_not_scrapes(watched):
    for method, path, headers, status in [
        ("GET", "/", {}, 404),
        ("DELETE", "/metrics", {}, 501),
        ("GET", "/metrics", {"Padding": "x" * 20 * KIB}, 400),
    ]:
        connection = http.client.HTTPConnection(watched.events("started")[0]["metrics"])
        connection.request(method, path, headers=headers)
        assert connection.getresponse().status == status
        connection.close()
    assert metrics_of(watched)["sessions"] == 0


def test_metrics_count_calls_time_bytes_crashes_and_the_cache(watched):
    assert set(metrics_of(watched).values()) == {0}
    with farcall.connect(watched.address) as session, Stream(watched.address) as stream:
        fixtures = session.load(FIXTURES)
        fixtures["sleep_ms"](150)
        for number in range(50):
            fixtures["add"].submit(number, 1)
        with pytest.raises(farcall.CrashedError):
            session.load(FAULTS)["aborts"]()
        before = metrics_of(watched)
        tensor = session.tensor(session.random(1 << 20).numpy())
        session.sync()
        assert fetch_cached(stream, b"data") is None
        put(stream, b"data")
        assert fetch_cached(stream, b"data") == b"data"
        metrics = metrics_of(watched)
        del tensor

    assert metrics["sessions"] == 2
    assert metrics['calls_total{outcome="ok"}'] == 51
    assert metrics['calls_total{outcome="crashed"}'] == 1
    assert metrics['workers_lost_total{outcome="crashed"}'] == 1
    assert metrics["call_duration_seconds_count"] == 52
    assert metrics['call_duration_seconds_bucket{le="+Inf"}'] == 52
    assert 0 < metrics['call_duration_seconds_bucket{le="0.1"}'] <= 51
    assert metrics["call_duration_seconds_sum"] >= 0.15
    assert metrics["tensor_bytes"] >= 4 << 20
    grown = {name: metrics[name] - before[name] for name in metrics}
    assert grown["received_bytes_total"] // (1 << 20) == grown["sent_bytes_total"] // (1 << 20) == 4
    assert (grown["cache_hits_total"], grown["cache_misses_total"]) == (1, 1)
    assert metrics["cache_bytes"] >= sum(entry.stat().st_size for entry in cache_entries(watched))
    wait_until(lambda: metrics_of(watched)["sessions"] == 0)


def test_metrics_show_the_queue_of_benchmarks(watched):
    command = [BUILD / "bin/farcall", "bench", FIXTURES, "sleep_ms", "100", "--repeat", "12"]
    clients = [subprocess.Popen([*command, "--server", watched.address]) for _ in range(2)]
    wait_until(lambda: metrics_of(watched)["queue_length"] > 0)
    assert [client.wait() for client in clients] == [0, 0]
    metrics = metrics_of(watched)
    assert (metrics['benchmarks_total{outcome="ok"}'], metrics["queue_length"]) == (2, 0)


def test_metrics_are_off_by_default_and_a_bad_address_is_named(start_server, watched, tmp_path):
    assert "metrics" not in start_server(log=tmp_path / "plain").events("started")[0]
    taken = watched.events("started")[0]["metrics"]
    for address, words in [(taken, f"cannot serve metrics on {taken}"), ("unix:m", "HOST:PORT")]:
        assert words in refusal("--listen", "127.0.0.1:0", "--metrics", address)


def padded_module(kibibytes):
    """A module that works, and would also load if its end were lost."""
    return module_path("c_module").read_bytes() + os.urandom(kibibytes * KIB)


def load_cached(stream, data):
    return stream.run(load={"content": {"sha256": hashlib.sha256(data).digest(), "cached": True}})


def assert_whole_or_nothing(stream, too_large, cause):
    """An upload that the disk cannot take fails, leaves nothing, and the session goes on."""
    failed = stream.run(load={"content": {}}, data=too_large)
    assert b"the server's disk" in failed.error.message
    assert cause in failed.error.message
    assert load_cached(stream, too_large).error.kind == Error.NOT_FOUND
    small = padded_module(1)
    assert stream.run(load={"content": {}}, data=small).HasField("value")
    assert fetch_cached(stream, small) == small


def test_a_full_disk_fails_one_upload(tmp_path):
    # With room for the file that ThreadSanitizer makes in each worker's TMPDIR.
    mount = 'mount -t tmpfs -o size=3m tmpfs "$0" && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*confined, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a tmpfs")
    with (
        Server([*confined, BUILD / "bin/farcall-server"], tmp_path) as server,
        Stream(server.address) as stream,
    ):
        assert_whole_or_nothing(stream, padded_module(3500), b"No space left")


def test_a_limit_on_file_size_fails_one_upload(start_server):
    server = start_server()
    with Stream(server.address) as stream:
        stream.run(get_usage={})
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1024 * KIB, 1024 * KIB))
        assert_whole_or_nothing(stream, padded_module(2048), b"File too large")


def test_a_module_whose_upload_was_killed_is_not_served(start_server):
    data = padded_module(256)
    first = start_server()
    with Stream(first.address) as stream:
        load = {"content": {"sha256": hashlib.sha256(data).digest()}}
        stream.send(operations=[{"id": 1, "load": load, "data": data[:-1], "more_data": 1}])

        def sizes():
            return [path.stat().st_size for path in first.cache.glob("sessions/*/*/.farcall-*")]

        wait_until(lambda: sizes() == [len(data) - 1])
        first.kill()
    with Stream(start_server().address) as stream:
        assert load_cached(stream, data).error.kind == Error.NOT_FOUND
    assert sizes() == cache_entries(first) == []


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "swapped", "linked", "a pipe"])
def test_a_damaged_entry_is_sent_again(start_server, tmp_path, damage):
    data = padded_module(1100)  # Large enough that the client asks the cache first.
    module = tmp_path / "module.so"
    module.write_bytes(data)
    server = start_server()
    call = ["call", module, "ones", 2, "--server", server.address]
    assert run_farcall(*call).stdout == "2xf32=1,1\n"
    (entry,) = cache_entries(server)
    entry.unlink()
    if damage == "linked":
        entry.symlink_to(FIXTURES)
    elif damage == "a pipe":
        os.mkfifo(entry)
    else:
        flipped = data[:-1] + bytes([data[-1] ^ 1])
        wrong = {"flipped": flipped, "cut": data[:-KIB], "emptied": b""}
        entry.write_bytes(wrong.get(damage, FIXTURES.read_bytes()))
    assert run_farcall(*call).stdout == "2xf32=1,1\n"
    assert entry.read_bytes() == data


def test_the_log_has_failed_loads_crashes_in_benchmarks_and_a_full_server(start_server, tmp_path):
    server = start_server("--max-sessions", 1, "--metrics", "127.0.0.1:0", log=tmp_path / "log")
    (tmp_path / "junk.so").write_text("junk")
    with farcall.connect(server.address) as session:
        with pytest.raises(farcall.BadModuleError):
            session.load(tmp_path / "junk.so")
        with pytest.raises(farcall.CrashedError):
            session.load(FAULTS)["aborts"].bench()
        assert run_farcall("info", "--server", server.address).returncode == 3
        server.process.send_signal(signal.SIGHUP)
        assert metrics_of(server)['refusals_total{reason="capacity"}'] == 1
    assert [event["outcome"] for event in server.events("load_failed")] == ["bad_module"]
    assert [event["sha256"] for event in server.events("worker_lost")] == [sha256_of(FAULTS)]
    assert "--max-sessions" in server.events("refused")[0]["message"]


def test_a_start_leaves_alone_what_it_did_not_make(start_server, tmp_path):
    mine = tmp_path / "server-cache/sessions/experiment"
    mine.mkdir(parents=True)
    start_server()
    assert mine.exists()


def test_copies_of_a_loaded_module_count_as_disk(start_server):
    server = start_server("--max-disk", f"{FIXTURES.stat().st_size * 5 // 2}B")
    with farcall.connect(server.address) as session:
        fixtures = session.load(FIXTURES)
        session.put_file(FIXTURES, "first")
        with pytest.raises(farcall.OverQuotaError, match="--max-disk"):
            session.put_file(FIXTURES, "second")
        assert fixtures["add"](1, 2) == 3
