"""./dev soak: many clients give one server mixed jobs and faults, and it must end as it began."""

import argparse
import collections
import contextlib
import math
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import jobs
import numpy as np
from support import BUILD, Server, wait_until

FLAGS = ["--max-processes", 50, "--max-cache", "32MiB", "--max-output", jobs.MOST_OUTPUT]
# A job that takes longer has hung.
JOB_SECONDS = 120
# For the tables and thread stacks that the first sessions make, and the rest reuse.
MEMORY_SLACK = 3 << 20


def job_of(seed, number):
    random = np.random.default_rng([seed, number])
    shares = np.array(list(jobs.SHARES.values()))
    return list(jobs.SHARES)[random.choice(len(shares), p=shares / shares.sum())], random


def serve_as_client(address, folder, seed, numbers, current, effects):
    """Runs in a process of its own. The last two tell the parent how far it got."""
    signal.alarm(JOB_SECONDS)
    os.environ["FARCALL_LANE"] = str(os.getpid() % 2)  # Half of the clients stay on gRPC.
    client = jobs.Client(address, folder)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        for number in numbers:
            current.value = number
            signal.alarm(JOB_SECONDS)
            job, random = job_of(seed, number)
            with contextlib.redirect_stderr(nowhere):
                job(client, random)
            effects.value += client.check()


def run(server, folder, seed, numbers, clients):
    """Runs the jobs, replacing each client that dies. Gives the failures, and the side effects."""
    forks = multiprocessing.get_context("fork")
    running, failures, effects = {}, [], []

    def start(share):
        if share:
            current = forks.RawValue("q", share[0])
            effects.append(forks.RawValue("q", 0))
            arguments = (server.address, folder, seed, share, current, effects[-1])
            process = forks.Process(target=serve_as_client, args=arguments, daemon=True)
            process.start()
            running[process.sentinel] = process, share, current

    for first in range(clients):
        start(numbers[first::clients])
    while running and server.process.poll() is None:
        for sentinel in multiprocessing.connection.wait(list(running)):
            process, share, current = running.pop(sentinel)
            process.join()
            job, _ = job_of(seed, current.value)
            if process.exitcode != (-signal.SIGKILL if job is jobs.killed else 0):
                failures.append(f"job {current.value} ({job.__name__}): {process.exitcode}")
            start(share[share.index(current.value) + 1 :])
    return failures, sum(count.value for count in effects)


def processes_in(folder):
    """Each worker, and all that one started, has its session's folder on its command line."""
    count = 0
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            count += os.fsencode(folder) in command.read_bytes()
    return count


def holdings(server):
    """What the server has, once the sessions have had time to end."""
    with contextlib.suppress(AssertionError):
        wait_until(lambda: len(server.workers()) == 1)
    time.sleep(2)
    gateway = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (gateway / "status").read_text().splitlines())
    return {
        "memory": sum(int(status[kind].split()[0]) << 10 for kind in ("RssAnon", "RssShmem")),
        "descriptors": len(os.listdir(gateway / "fd")),
        "processes": processes_in(server.cache / "sessions"),
        "folders": len(list(server.cache.glob("sessions/*/*"))),
    }


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ignore-memory", action="store_true", help="a sanitizer keeps its own")
    options = parser.parse_args()
    numbers = range(options.jobs)
    counts = collections.Counter(job_of(options.seed, number)[0].__name__ for number in numbers)
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()), flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Server(
            [BUILD / "bin/farcall-server", *FLAGS], folder / "cache", folder / "log"
        ) as server:
            stages = {"new": holdings(server)}
            failures, effects = [], 0
            warm = options.jobs // 10
            for stage, part in [("a tenth in", numbers[:warm]), ("end", numbers[warm:])]:
                failed, counted = run(server, folder, options.seed, part, options.clients)
                failures, effects = failures + failed, effects + counted
                if server.process.poll() is not None:
                    last_words = server.log.read_text()[-4000:]
                    sys.exit(f"the gateway died with {server.process.returncode}:\n{last_words}")
                stages[stage] = holdings(server)

    print(f"{effects:,} calls left their side effect once, and {len(failures)} jobs failed")
    print(f"{'':12}" + "".join(f"{stage:>12}" for stage in stages))
    slack = {"memory": math.inf if options.ignore_memory else MEMORY_SLACK}
    for kind in stages["new"]:
        print(f"{kind:12}" + "".join(f"{held[kind]:>12,}" for held in stages.values()))
        if stages["end"][kind] > stages["new"][kind] + slack.get(kind, 0):
            failures.append(f"the server ended with more {kind} than it began with")
    sys.exit("\n".join(failures) or None)


main()
