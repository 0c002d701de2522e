"""Many jobs over a pool: from Python, from C++, and from the CLI's --all."""

import collections
import csv
import io
import json
import os
import subprocess
import threading

import pytest
from support import BUILD, module_path, run_farcall

import farcall
import farcall.tvm

FIXTURES = module_path("fixtures")


def test_jobs_run_on_every_device_at_once_and_come_back_in_order(lab):
    addresses = {lab.add().address for _ in range(3)}
    together = threading.Barrier(3, timeout=60)

    def run(session, job):
        together.wait()
        return session.load("builtin")["echo"](job), session.labels["address"]

    results = [future.result() for future in lab.pool.map(run, range(12))]
    assert [job for job, _ in results] == list(range(12))
    assert {address for _, address in results} == addresses
    assert lab.pool.map(run, []) == []
    assert lab.pool.status().queue == []


def test_a_lost_job_runs_again_elsewhere_and_a_failed_one_does_not(lab):
    servers = {server.address: server for server in (lab.add(), lab.add())}
    runs = collections.defaultdict(list)

    def run(session, job):
        runs[job].append(session.labels["address"])
        if job == "lost" and len(runs[job]) == 1:
            servers[session.labels["address"]].kill()
        if job == "crashes":
            session.load(module_path("faults"))["aborts"]()
        if job == "cannot reach another":
            raise farcall.UnavailableError("some other server")
        return session.load("builtin")["echo"](job)

    lost, crashes, other, fine = lab.pool.map(run, ["lost", "crashes", "cannot reach another", 1])
    assert (lost.result(), fine.result()) == ("lost", 1)
    assert isinstance(crashes.exception(), farcall.CrashedError)
    assert isinstance(other.exception(), farcall.UnavailableError)
    assert len(set(runs.pop("lost"))) == 2
    assert [len(places) for places in runs.values()] == [1, 1, 1]


def test_a_job_that_takes_devices_down_gets_three_of_them(lab):
    servers = {server.address: server for server in [lab.add() for _ in range(4)]}

    def run(session, _):
        servers.pop(session.labels["address"]).kill()
        session.sync()

    (future,) = lab.pool.map(run, [0])
    assert isinstance(future.exception(), farcall.UnavailableError) and len(servers) == 1


def test_finished_jobs_are_kept_when_no_device_is_left(lab):
    server = lab.add()

    def run(session, job):
        if job == 1:
            server.kill()
        return session.load("builtin")["echo"](job)

    first, second, third = lab.pool.map(run, range(3), wait=0.2)
    assert first.result() == 0 and isinstance(second.exception(), farcall.UnavailableError)
    assert "got no device" in str(third.exception())


def test_a_batch_gives_way_to_another_client(lab, later):
    lab.add()
    started, served = threading.Event(), threading.Event()

    def run(session, _):
        started.set()
        return served.wait(0.02)

    batch = later(lab.pool.map, run, range(2000))
    assert started.wait(60)
    with lab.pool.acquire(wait=30):
        served.set()
    assert batch.result()[-1].result()


def test_the_holding_limit_is_for_each_job(lab):
    lab.add("--max-hold-time", "1s")
    futures = lab.pool.map(
        lambda session, ms: session.load(FIXTURES)["sleep_ms"](ms), [0, 100_000, 0]
    )
    assert [type(future.exception()) for future in futures] == [
        type(None),
        farcall.OverQuotaError,
        type(None),
    ]


def test_a_session_that_has_ended_gets_no_more_jobs(lab):
    def caught(session, ms):
        try:
            return session.load(FIXTURES)["sleep_ms"](ms)
        except farcall.Error as error:
            return error.kind

    lab.add("--max-hold-time", "1s")
    results = [future.result() for future in lab.pool.map(caught, [100_000, 0, 0, 0])]
    assert results.count("over_quota") == 1


def test_the_cpp_library_does_the_same(make_lab, etcd):
    lab = make_lab(etcd, "lab")
    servers = {server.address: server for server in (lab.add(), lab.add())}
    command = [BUILD / "tests/pool_client", FIXTURES.parent, "wait", "1", "crash", "throw", "2"]
    environment = {**os.environ, "FARCALL_ETCD": etcd.endpoints}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as client:
        assert client.stdout.readline().startswith("2 devices, of ")
        servers[client.stdout.readline().strip()].kill()
        lines = client.stdout.read().splitlines()
    assert lines == ["wait", "1", "crashed", "the client's own", "2", "6 runs"]
    assert client.returncode == 0


def test_a_tvm_script_asks_the_tracker(lab):
    lab.add()
    host, port = lab.etcd.endpoints.split(":")
    tracker = farcall.tvm.connect_tracker(host, int(port), insecure=True)
    remote = tracker.request(lab.name, priority=0, session_timeout=60)
    remote.upload(b"abc", "x")
    assert remote.download("x") == b"abc" and lab.pool.status().queue == []
    del remote
    assert tracker.request_and_run(lab.name, lambda remote: remote.listdir()) == ""


def test_all_sets_the_devices_side_by_side(lab, tmp_path):
    addresses = sorted(lab.add("--label", "rack=1").address for _ in range(2))
    lab.add()
    flags = ["1", "--repeat", 8, "--budget", "50ms", *lab.flags, "--label", "rack=1", "--all"]
    saved = tmp_path / "all.json"
    table = run_farcall("bench", FIXTURES, "sleep_ms", *flags, "--save", saved)
    assert table.returncode == 0, table.stderr
    assert [line.split()[0] for line in table.stdout.splitlines()[1:]] == ["server", *addresses]
    rows = csv.DictReader(io.StringIO(run_farcall("report", saved, "--format", "csv").stdout))
    assert [row["server"] for row in rows] == addresses

    compared = run_farcall("compare", FIXTURES, FIXTURES, "sleep_ms", *flags, "--json")
    assert [result["b"]["server"] for result in json.loads(compared.stdout)["results"]] == addresses


def test_all_goes_on_past_a_device_that_fails(lab):
    first, second = sorted((lab.add() for _ in range(2)), key=lambda server: server.address)
    with lab.pool.acquire({"address": first.address}):
        flags = ["--repeat", 3, "--budget", "50ms", *lab.flags, "--all", "--wait", "0"]
        ended = run_farcall("bench", FIXTURES, "sleep_ms", 1, *flags)
    assert ended.returncode == 3 and f"{first.address}: got no device" in ended.stderr
    assert f"on {second.address}" in ended.stdout


def test_farcall_pool_shows_devices_holders_and_the_queue(lab, later):
    server = lab.add(model="Pi 5")
    with lab.pool.acquire():
        waiter = later(lab.pool.acquire, {"model": "Pi 5"}, priority=3, wait=60)
        lab.await_queue(1)
        text = run_farcall("pool", *lab.where).stdout.splitlines()
        shown = json.loads(run_farcall("pool", *lab.where, "--json").stdout)
    waiter.result().close()
    assert text[1].startswith(f"{server.address}  anonymous") and text[1].endswith("model=Pi 5")
    assert f"pid {os.getpid()}" in text[4] and text[4].split()[-3:] == ["3", "model=Pi", "5"]
    (device,) = shown["devices"]
    assert device["address"] == server.address and device["holder"] and device["held_since"] > 0
    assert [(one["priority"], one["labels"]) for one in shown["queue"]] == [(3, {"model": "Pi 5"})]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"wait": -1}, "wait"), ({"priority": 2**31}, "32 bits"), ({"labels": {"n": 1}}, "strings")],
)
def test_a_bad_request_is_refused_before_it_waits(lab, options, words):
    with pytest.raises(farcall.BadArgumentError, match=words):
        lab.pool.acquire(**options)
