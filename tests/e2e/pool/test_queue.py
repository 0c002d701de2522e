"""Waiting for a device, holding it, and what happens when any party dies."""

import json
import signal
import subprocess
import sys

import pytest
from etcd import Etcd, free_ports
from support import BUILD, module_path, wait_until

import farcall


def echo(session, value=7):
    return session.load("builtin")["echo"](value)


def test_a_device_has_one_holder_and_the_server_says_who(lab):
    server = lab.add("--label", "rack=2", model=None)
    with lab.pool.acquire() as session:
        assert session.labels == {
            "address": server.address,
            "arch": session.info().triple.partition("-")[0],
            "model": " + ".join(device.name for device in session.devices()),
            "rack": "2",
        }
        with farcall.connect(server.address) as direct, pytest.raises(farcall.OverQuotaError):
            direct.sync()
        with pytest.raises(farcall.UnavailableError, match="1 device matches, with 0 ahead"):
            lab.pool.acquire(wait=0.1)
        status = lab.pool.status()
        assert status.devices[0].holder.startswith("anonymous") and status.queue == []

        # Whatever etcd says.
        key = f"farcall/v1/{lab.name}/devices/{server.address}"
        lab.etcd.ctl("put", "--ignore-lease", key, '{"labels": {}}')
        with pytest.raises(farcall.UnavailableError):
            lab.pool.acquire(wait=0)
        wait_until(lambda: lab.pool.status().devices[0].holder)
        assert echo(session) == 7
    with lab.pool.acquire(wait=30) as session:
        assert echo(session) == 7


def test_waiters_are_served_by_priority_and_then_in_order(lab, later):
    lab.add()
    served = []

    def take_turn(number, priority):
        with lab.pool.acquire(priority=priority, wait=60):
            served.append(number)

    with lab.pool.acquire():
        turns = []
        for number, priority in enumerate([0, 0, 5, -1, 0, 5]):
            turns.append(later(take_turn, number, priority))
            lab.await_queue(number + 1)
        assert [waiter.priority for waiter in lab.pool.status().queue] == [5, 5, 0, 0, 0, -1]
    for turn in turns:
        turn.result()
    assert served == [2, 5, 0, 1, 4, 3]


def test_a_waiter_holds_up_only_the_devices_that_it_matches(lab, later):
    plain = lab.add()
    with pytest.raises(farcall.UnavailableError, match="no device has gpu=yes"):
        lab.pool.acquire({"gpu": "yes"}, wait=0)
    picky = later(lab.pool.acquire, {"gpu": "yes"}, priority=9, wait=60)
    lab.await_queue(1)
    with lab.pool.acquire(wait=0) as session:
        assert session.labels["address"] == plain.address
    special = lab.add("--label", "gpu=yes")
    with picky.result() as session:
        assert session.labels["address"] == special.address


def test_the_server_ends_a_session_at_the_holding_limit(lab):
    lab.add("--max-hold-time", "1s")
    with lab.pool.acquire() as greedy:
        endless = greedy.load(module_path("fixtures"))["sleep_ms"].submit(100_000)
        with lab.pool.acquire(wait=30) as session:
            assert echo(session) == 7
        with pytest.raises(farcall.OverQuotaError, match=r"1s \(--max-hold-time\)"):
            endless.result()


def test_the_dead_do_not_keep_a_device_or_a_place(lab):
    dead_server = lab.add()
    lab.add()
    dead_server.kill()  # It has been free longest, so it is tried first.
    call = [BUILD / "bin/farcall", "call", module_path("fixtures"), "sleep_ms", "100000"]
    with subprocess.Popen([*call, *lab.flags]) as holder:
        wait_until(lambda: any(device.holder for device in lab.pool.status().devices))
        with subprocess.Popen([*call, *lab.flags]) as waiter:
            lab.await_queue(1)
            waiter.kill()
        holder.kill()
    with lab.pool.acquire(wait=60) as session:
        assert echo(session) == 7
    wait_until(lambda: dead_server.address not in lab.addresses())


def test_ctrl_c_leaves_the_queue_at_once(lab):
    pool = f"farcall.Pool('{lab.name}', etcd='{lab.etcd.endpoints}', insecure=True)"
    for command in (
        [BUILD / "bin/farcall", "info", *lab.flags],
        [sys.executable, "-c", f"import farcall; {pool}.acquire()"],
        [sys.executable, "-c", f"import farcall; {pool}.map(print, [1])"],
    ):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as client:
            lab.await_queue(1)
            client.send_signal(signal.SIGINT)
        assert (client.returncode, lab.pool.status().queue) == (-signal.SIGINT, [])


def test_sigterm_deregisters_and_then_drains(lab, tmp_path):
    server = lab.add(log=tmp_path / "log")
    with lab.pool.acquire() as session:
        server.process.terminate()
        wait_until(lambda: server.events("draining"))
        assert lab.addresses() == []
        assert echo(session) == 7
    assert server.process.wait() == 0


def test_sessions_and_waiters_outlast_the_leader_and_then_all_of_etcd(make_lab, later, tmp_path):
    with Etcd(tmp_path / "etcd", size=3, election_ms=200) as etcd:
        lab = make_lab(etcd)
        server = lab.add(log=tmp_path / "log")
        with lab.pool.acquire() as session:
            waiter = later(lab.pool.acquire, wait=120)
            lab.await_queue(1)
            wait_until(lambda: etcd.leader() is not None)
            etcd.kill(etcd.leader())
        with waiter.result() as session:
            etcd.kill()
            wait_until(lambda: server.events("unregistered"))
            waiter = later(lab.pool.acquire, wait=120)
            assert echo(session) == 7
            newcomer = lab.add("--label", "new=yes")
            etcd.start()
            with waiter.result() as other:
                assert other.labels["address"] == newcomer.address
            assert echo(session) == 7


def test_a_server_and_a_waiter_whose_leases_are_lost_come_back(lab, later):
    server = lab.add()
    with lab.pool.acquire():
        waiter = later(lab.pool.acquire, wait=60)
        lab.await_queue(1)
        listing = lab.etcd.ctl("get", "--prefix", f"farcall/v1/{lab.name}/", "-w", "json")
        for entry in json.loads(listing.stdout)["kvs"]:
            lab.etcd.ctl("lease", "revoke", f"{entry['lease']:x}")
    with waiter.result() as session:
        assert session.labels["address"] == server.address


def test_an_endpoint_that_is_down_is_passed_over_and_named(lab):
    lab.add()
    nobody = f"127.0.0.1:{free_ports(1)[0]}"
    pool = farcall.Pool(lab.name, etcd=f"{nobody}, http://{lab.etcd.endpoints}/", insecure=True)
    pool.acquire(wait=0).close()
    with pytest.raises(farcall.UnavailableError, match=f"etcd at {nobody}"):
        farcall.Pool(lab.name, etcd=nobody, insecure=True).acquire()


def test_records_that_are_not_well_formed_count_as_absent(lab, tmp_path):
    good = '{"labels": {}}'
    for key, value in {
        f"devices/unix:{tmp_path}/socket": good,
        "devices/unix:1": good,
        "devices/[unix]:1": good,
        "devices/ssh://127.0.0.1:1": good,
        "devices/127.0.0.1": good,
        "devices/127.0.0.1:1": "{",
        "devices/127.0.0.1:2": '{"labels": {"a": 1}}',
        "devices/127.0.0.1:3": '{"labels": {"a": "\\u001b[2J"}}',
        "devices/127.0.0.1:4": '{"labels": {}, "held_since": 1e300}',
        "devices/127.0.0.1:5": '{"labels": ' + "[" * 30_000 + "]" * 30_000 + "}",
        "queue/no-lease": '{"labels": {}, "priority": 9}',
        "later/format": good,
    }.items():
        lab.etcd.ctl("put", f"farcall/v1/{lab.name}/{key}", value)
    assert lab.pool.status() == farcall.PoolStatus([], [])
    server = lab.add()
    with lab.pool.acquire(wait=0) as session:
        assert session.labels["address"] == server.address
