"""./dev soak pool: clients share a pool while servers, clients and etcd's leader are killed."""

import argparse
import base64
import collections
import contextlib
import itertools
import json
import multiprocessing
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from etcd import Etcd
from support import BUILD, Server, module_path, run_farcall, wait_until

import farcall

PREFIX = "farcall/v1/soak/"
# A batch that takes longer has hung.
BATCH_SECONDS = 300


def open_pool(etcd, folder):
    return farcall.Pool("soak", etcd=etcd.endpoints, credentials=folder / "keys/clients/client")


def serve_as_client(etcd, folder, name, jobs, priority):
    """Runs in a process of its own, and writes a line for each run and for each result."""
    pool, dice = open_pool(etcd, folder), random.Random(name)
    log = (folder / f"{name}.jsonl").open("a", buffering=1)

    def run(session, job):
        first = time.monotonic()
        session.load("fixtures")["sleep_ms"](job % 20)
        last = time.monotonic()
        # Its reply proves that the session held the device from `first` to `last`.
        answer = session.load("builtin")["echo"](3 * job)
        log.write(
            json.dumps({"ran": job, "on": session.labels["address"], "held": [first, last]}) + "\n"
        )
        return answer

    while True:
        with contextlib.suppress(farcall.UnavailableError):  # It may be born during an election.
            pool.status()
            break
    while jobs:
        size = dice.randint(1, 5)
        batch, jobs = jobs[:size], jobs[size:]
        signal.alarm(BATCH_SECONDS)
        for job, future in zip(batch, pool.map(run, batch, priority=priority), strict=True):
            log.write(json.dumps({"job": job, "result": future.result()}) + "\n")


def lines_of(folder, name="client-*"):
    texts = [path.read_text() for path in folder.glob(f"{name}.jsonl")]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def run(etcd, folder, options, start_server):
    """Runs the jobs and the killing. Gives the kills, and each client that was not killed."""
    dice, names, kills = random.Random(options.seed), itertools.count(), collections.Counter()
    servers = [start_server() for _ in range(options.servers)]
    clients = []

    def start_client(jobs, priority):
        name = f"client-{next(names)}"
        process = multiprocessing.get_context("fork").Process(
            target=serve_as_client, args=(etcd, folder, name, jobs, priority), daemon=True
        )
        process.start()
        clients.append((process, name, jobs, priority))

    def kill_server():
        servers.pop(dice.randrange(len(servers))).kill()
        servers.append(start_server())

    def kill_client():
        alive = [client for client in clients if client[0].is_alive()]
        if not alive:
            return
        process, name, jobs, priority = victim = dice.choice(alive)
        clients.remove(victim)
        process.kill()
        process.join()
        done = {line.get("job") for line in lines_of(folder, name)}
        start_client([job for job in jobs if job not in done], priority)

    def kill_leader():
        wait_until(lambda: etcd.leader() is not None)
        etcd.kill(etcd.leader() or 0)
        wait_until(lambda: etcd.leader() is not None)
        etcd.start()

    for first in range(options.clients):
        start_client(list(range(first, options.jobs, options.clients)), int(first % 8 == 0))
    # By progress and not by time, so that a fast machine meets as many faults as a slow one.
    faults = itertools.cycle([kill_server, kill_client, kill_server, kill_client, kill_leader])
    for mark, fault in zip(range(0, options.jobs, options.jobs_per_kill)[1:], faults, strict=False):
        while sum("job" in line for line in lines_of(folder)) < mark:
            if not any(client[0].is_alive() for client in clients):
                return kills, clients
            time.sleep(0.1)
        fault()
        kills[fault.__name__.removeprefix("kill_")] += 1
    for process, *_ in clients:
        process.join()
    return kills, clients


def check_results(folder, clients, count):
    faults = []
    for process, name, jobs, _ in clients:
        lines = lines_of(folder, name)
        ran = sorted(line["ran"] for line in lines if "ran" in line)
        results = [(line["job"], line["result"]) for line in lines if "job" in line]
        if process.exitcode != 0 or ran != jobs or results != [(job, 3 * job) for job in jobs]:
            faults.append(f"{name} did not get each result once; it exited with {process.exitcode}")
    if sorted(line["job"] for line in lines_of(folder) if "job" in line) != list(range(count)):
        faults.append("not every job has exactly one result")
    return faults


def check_holders(folder):
    holds = sorted((line["on"], *line["held"]) for line in lines_of(folder) if "ran" in line)
    return [
        f"{one[0]} had two holders"
        for one, following in itertools.pairwise(holds)
        if one[0] == following[0] and following[1] < one[2]
    ]


def history(etcd):
    """Every change to the pool, from etcd's own client: (revision, kind, name, entry or None)."""
    etcd.ctl("put", PREFIX + "end/", "")
    command = etcd.ctl_command("watch", "--prefix", PREFIX, "--rev=1", "-w", "json")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        try:
            for line in watch.stdout:
                for event in json.loads(line)["Events"]:
                    entry = event["kv"]
                    key = base64.b64decode(entry["key"]).decode().removeprefix(PREFIX)
                    kind, name = key.split("/")
                    if kind == "end":
                        return
                    entry |= json.loads(base64.b64decode(entry.get("value", "")) or "{}")
                    yield entry["mod_revision"], kind, name, None if event.get("type") else entry
        finally:
            watch.kill()


def check_order(etcd):
    """A ticket may claim a device only after a moment when all ahead of it could have one too."""
    keys = collections.defaultdict(dict)
    ranks, entitled, faults, claims = {}, set(), [], 0
    for revision, changes in itertools.groupby(history(etcd), lambda change: change[0]):
        for _, kind, name, entry in changes:
            keys[kind].pop(name, None)
            if entry is None:
                continue
            keys[kind][name] = entry
            if kind == "queue":
                rank = -entry["priority"], entry.get("place", entry["create_revision"])
                if ranks.setdefault(entry["lease"], rank) != rank:
                    faults.append(f"a ticket changed its place at revision {revision}")
            if kind == "claims":
                claims += 1
                if entry["lease"] not in entitled:
                    faults.append(f"a ticket went out of turn at revision {revision}")
                entitled.discard(entry["lease"])
        free = {name for name, device in keys["devices"].items() if "holder" not in device}
        free -= keys["claims"].keys()
        ahead = 0
        for ticket in sorted(keys["queue"].values(), key=lambda ticket: ranks[ticket["lease"]]):
            if ahead < len(free):
                entitled.add(ticket["lease"])
            # One that avoids a dead server needs a device less surely, so it is not counted.
            ahead += not free & set(ticket.get("avoid", ()))
    print(f"{claims} claims were checked against etcd's history")
    return faults if claims else ["etcd's history has no claims"]


def check_outage(etcd, folder, servers):
    """Sessions go on with no etcd, for longer than a lease, and the pool then comes back."""
    pool = open_pool(etcd, folder)
    with contextlib.ExitStack() as held:
        sessions = [held.enter_context(pool.acquire(wait=60)) for _ in range(servers)]
        etcd.kill()
        calls = [session.load("fixtures")["sleep_ms"].submit(8000) for session in sessions]
        for call in calls:
            call.result()
        etcd.start()
    with contextlib.ExitStack() as held:
        for _ in range(servers):
            held.enter_context(pool.acquire(wait=60)).sync()
    print(f"{servers} sessions went on for 8 s without etcd, and each device was then had again")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "servers": 8,
        "clients": 32,
        "jobs": 2000,
        "jobs-per-kill": 50,
        "seed": 0,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    options = parser.parse_args()
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        run_farcall(
            "keygen", folder / "keys", "--host=127.0.0.1", "--client=client"
        ).check_returncode()
        etcd = running.enter_context(Etcd(folder / "etcd", size=3))
        command = [BUILD / "bin/farcall-server", "--credentials", folder / "keys/server"]
        command += ["--etcd", etcd.endpoints, "--label", "model=any", "--pool", "soak"]
        command += ["--module", f"fixtures={module_path('fixtures')}"]
        logs = (folder / f"server-{number}.log" for number in itertools.count())

        def start_server():
            return running.enter_context(Server(command, folder / "cache", next(logs)))

        began = time.monotonic()
        kills, clients = run(etcd, folder, options, start_server)
        print(f"{options.jobs} jobs in {time.monotonic() - began:.0f} s; killed: {dict(kills)}")
        faults = check_results(folder, clients, options.jobs) + check_holders(folder)
        faults += check_order(etcd)
        check_outage(etcd, folder, options.servers)
    print(
        *faults or ["each result came once, no device had two holders, and none went out of turn"],
        sep="\n",
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
