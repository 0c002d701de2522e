"""./dev bench pool: how a pool's rate grows with its devices, and the time to get a free one."""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from etcd import Etcd
from support import BUILD, Server, module_path, run_farcall

import farcall

JOB_MS = 100


def jobs_per_second(pool, count):
    """Of one whole `map`, with the time that it takes to get its devices."""
    began = time.perf_counter()
    futures = pool.map(
        lambda session, ms: session.load("fixtures")["sleep_ms"](ms), [JOB_MS] * count
    )
    seconds = time.perf_counter() - began
    for future in futures:
        future.result()
    return count / seconds


def times(open_session, count):
    """Until the server's first answer. The pause lets it tidy up, and start its spare worker."""
    samples = []
    for _ in range(count):
        began = time.perf_counter()
        with open_session() as session:
            session.info()
            samples.append(1e3 * (time.perf_counter() - began))
        time.sleep(0.03)
    deciles = statistics.quantiles(samples, n=10)
    return f"median {deciles[4]:.1f} ms, 90th percentile {deciles[8]:.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=40, help="for each device; default 40")
    parser.add_argument("--samples", type=int, default=100, help="of each time; default 100")
    options = parser.parse_args()
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        run_farcall(
            "keygen", folder / "keys", "--host=127.0.0.1", "--client=client"
        ).check_returncode()
        credentials = folder / "keys/clients/client"
        etcd = running.enter_context(Etcd(folder / "etcd", size=3))
        pool = farcall.Pool("bench", etcd=etcd.endpoints, credentials=credentials)
        command = [BUILD / "bin/farcall-server", "--credentials", folder / "keys/server"]
        command += ["--etcd", etcd.endpoints, "--label", "model=any", "--pool", "bench"]
        command += ["--module", f"fixtures={module_path('fixtures')}"]
        servers = []

        def grow_to(size):
            while len(servers) < size:
                log = folder / f"{len(servers)}.log"
                servers.append(running.enter_context(Server(command, folder / "cache", log)))
            assert len(pool.status().devices) == size

        rates = {}
        for size in (1, 8):
            grow_to(size)
            rates[size] = jobs_per_second(pool, options.jobs * size)
            print(f"{JOB_MS} ms jobs on {size}: {rates[size]:.1f} a second")
        print(f"8 devices give {rates[8] / rates[1]:.2f} times the rate of one")
        direct = times(
            lambda: farcall.connect(servers[0].address, credentials=credentials), options.samples
        )
        print(f"connecting by address: {direct}")
        for size in (10, 100):
            grow_to(size)
            print(f"acquiring one of {size}: {times(pool.acquire, options.samples)}")
        for server in servers:  # Together, which is quicker.
            server.process.terminate()


if __name__ == "__main__":
    main()
