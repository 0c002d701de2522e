"""The jobs of the soak. Each checks its own result, and raises if that is wrong."""

import contextlib
import os
import signal
import socket
import struct
import threading

import numpy as np
import pytest
from support import module_path

import farcall

FOREVER_MS = 600_000
MOST_OUTPUT = 16 << 20
MOST_CALLS_IN_A_JOB = 64


class Client:
    """One session at a time. A tensor that it keeps must come through every fault unchanged.

    Each call that it submits first adds 1 to an element of `runs`, in the worker.
    """

    def __init__(self, address, folder):
        self.address, self.folder, self.session = address, folder, None
        self.connect()

    def connect(self):
        if self.session is not None:
            self.session.close()
        self.session = farcall.connect(self.address)
        self.fixtures, self.faults, self.greed, self.counted = (
            self.session.load(module_path(name))
            for name in ("fixtures", "faults", "greed", "counted")
        )
        self.through = self.counted["through"]
        self.kept = self.session.full(1000, os.getpid(), "int32")
        self.runs = self.session.full(MOST_CALLS_IN_A_JOB, 0, "int32")
        self.futures = []
        self.session.sync()  # Or a first job that cancels would cancel that too.

    def submit(self, function, *arguments, timeout=None):
        through = self.counted.function("through", timeout=timeout) if timeout else self.through
        self.futures.append(through.submit(self.runs, len(self.futures), function, *arguments))
        return self.futures[-1]

    def call(self, function, *arguments, **options):
        return self.submit(function, *arguments, **options).result()

    def check(self):
        """Checks the last job's side effects, and gives how many there were."""
        assert (self.kept.numpy() == os.getpid()).all()
        runs = self.runs.numpy().copy()
        assert runs.max() <= 1, "a call ran twice"
        assert not runs[len(self.futures) :].any(), "a call of an earlier job ran again"
        for count, future in zip(runs, self.futures, strict=False):
            with contextlib.suppress(farcall.Error):
                future.result()
                assert count == 1, "a call succeeded without running"
        self.futures = []
        self.runs.copy_from(np.zeros_like(runs))
        self.session.sync()
        return int(runs.sum())


def call(client, random):
    a, b = map(int, random.integers(-(2**60), 2**60, 2))
    assert client.call(client.fixtures["add"], a, b) == a + b


def tensor(client, random):
    x = random.random(int(2 ** random.uniform(0, 20)), np.float32)
    assert np.array_equal(client.call(client.fixtures["increment"], x)[0].numpy(), x + 1)


def pipeline(client, random):
    total, add = 0, client.fixtures["add"]
    terms = random.integers(0, 1000, 50).tolist()
    for term in terms:
        total = client.submit(add, total, term)
    assert total.result() == sum(terms)


def nested(client, random):
    value = {"bytes": random.bytes(int(2 ** random.uniform(0, 18))), "list": [1.5, [None, "é"]]}
    assert client.call(client.fixtures["echo"], value) == value


def file(client, random):
    sent, fetched = (client.folder / f"{name}-{os.getpid()}" for name in ("sent", "fetched"))
    sent.write_bytes(random.bytes(int(2 ** random.uniform(0, 20))))
    client.session.put_file(sent, "file")
    client.session.get_file("file", fetched)
    assert fetched.read_bytes() == sent.read_bytes()


def load(client, random):
    """Trailing bytes make a module that the cache has not seen."""
    path = client.folder / f"module-{os.getpid()}.so"
    path.write_bytes(module_path("c_module").read_bytes() + random.bytes(16))
    assert client.call(client.session.load(path)["add"], 20, 22) == 42


def bench(client, random):
    assert client.fixtures["add"].bench(1, 2, number=100, repeat=3).median_ns > 0


def reconnect(client, random):
    client.connect()


def raises(client, random):
    with pytest.raises(farcall.RaisedError, match="singular"):
        client.call(client.faults["throws"])


def crash(client, random):
    causes = {
        "segfaults": "SIGSEGV",
        "aborts": "SIGABRT",
        "exits": r"exit\(3\)",
        "forks_then_aborts": "SIGABRT",
    }
    name = str(random.choice(list(causes)))
    add, fault = client.fixtures["add"], client.faults[name]
    before, fatal, after = client.submit(add, 1, 2), client.submit(fault), client.submit(add, 3, 4)
    with pytest.raises(farcall.CrashedError, match=causes[name]):
        fatal.result()
    assert (before.result(), after.result()) == (3, 7)


def hang(client, random):
    client.call(client.greed["leave_orphan"], FOREVER_MS)
    with pytest.raises(farcall.TimedOutError):
        client.call(client.greed["hold"], FOREVER_MS, timeout=0.02)


def cancel(client, random):
    held = client.submit(client.greed["hold"], FOREVER_MS)
    client.session.cancel()
    with pytest.raises(farcall.CancelledError):
        held.result()


def race(client, random):
    """Calls that end close to their deadline, or are cancelled, with others queued behind them."""
    add, hold = client.fixtures["add"], client.greed["hold"]
    sums = []
    for term in range(40):
        if term % 10 == 0:
            client.submit(hold, 2, timeout=random.uniform(0.001, 0.003))
        sums.append(client.submit(add, term, 1))
    cancels = random.random() < 0.3
    if cancels:
        client.session.cancel()
    for term, total in enumerate(sums):
        with contextlib.suppress(*[farcall.CancelledError] * cancels):
            assert total.result() == term + 1


def flood(client, random):
    """A call that prints too much, with others queued behind it."""
    add, scratch = client.fixtures["add"], client.session.full(1, 0, "int32")
    loud = client.submit(client.counted["prints"], scratch, 0, MOST_OUTPUT + (1 << 20))
    sums = [client.submit(add, term, 1) for term in range(20)]
    with pytest.raises(farcall.OverQuotaError, match="--max-output"):
        loud.result()
    assert [total.result() for total in sums] == list(range(1, 21))


def over_limit(client, random):
    with pytest.raises(farcall.OverQuotaError, match="--max-processes"):
        client.call(client.greed["threads"], 60, FOREVER_MS)


def _work_until_stopped(session, random):
    """A call that hangs, or transfers without end."""
    if random.random() < 0.5:
        session.load(module_path("greed"))["hold"](FOREVER_MS)
    x = random.random(1 << 19, np.float32)
    while True:
        assert np.array_equal(session.tensor(x).numpy(), x)


def _relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)


def cut(client, random):
    """A further session goes through a relay, which resets both of its connections."""
    host, port = client.address.rsplit(":", 1)
    seconds = random.uniform(0, 0.1)

    def relay_then_cut():
        with listener, listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            pumps = [threading.Thread(target=_relay, args=e) for e in ((near, far), (far, near))]
            for pump in pumps:
                pump.start()
            pumps[0].join(seconds)
            for end in (near, far):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            for pump in pumps:
                pump.join()

    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    relay = threading.Thread(target=relay_then_cut)
    relay.start()
    with farcall.connect(address) as session, pytest.raises(farcall.UnavailableError):
        _work_until_stopped(session, random)
    relay.join()


def killed(client, random):
    threading.Timer(random.uniform(0, 0.05), os.kill, (os.getpid(), signal.SIGKILL)).start()
    _work_until_stopped(client.session, random)


# Out of 1,000.
SHARES = {
    call: 279,
    tensor: 180,
    pipeline: 100,
    nested: 80,
    file: 50,
    load: 70,
    bench: 10,
    reconnect: 40,
    raises: 40,
    crash: 50,
    hang: 20,
    cancel: 15,
    race: 20,
    flood: 1,
    over_limit: 5,
    cut: 20,
    killed: 20,
}
