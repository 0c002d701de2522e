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


class Client:
    """One session at a time. A tensor that it keeps must come through every fault unchanged."""

    def __init__(self, address, folder):
        self.address, self.folder, self.session = address, folder, None
        self.connect()

    def connect(self):
        if self.session is not None:
            self.session.close()
        self.session = farcall.connect(self.address)
        self.fixtures, self.faults, self.greed = (
            self.session.load(module_path(name)) for name in ("fixtures", "faults", "greed")
        )
        self.kept = self.session.full(1000, os.getpid(), "int32")
        self.session.sync()  # Or a first job that cancels would cancel that too.

    def check(self):
        assert (self.kept.numpy() == os.getpid()).all()


def call(client, random):
    a, b = map(int, random.integers(-(2**60), 2**60, 2))
    assert client.fixtures["add"](a, b) == a + b


def tensor(client, random):
    x = random.random(int(2 ** random.uniform(0, 20)), np.float32)
    assert np.array_equal(client.fixtures["increment"](x)[0].numpy(), x + 1)


def pipeline(client, random):
    total, add = 0, client.fixtures["add"]
    terms = random.integers(0, 1000, 50).tolist()
    for term in terms:
        total = add.submit(total, term)
    assert total.result() == sum(terms)


def nested(client, random):
    value = {"bytes": random.bytes(int(2 ** random.uniform(0, 18))), "list": [1.5, [None, "é"]]}
    assert client.fixtures["echo"](value) == value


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
    assert client.session.load(path)["add"](20, 22) == 42


def bench(client, random):
    assert client.fixtures["add"].bench(1, 2, number=100, repeat=3).median_ns > 0


def reconnect(client, random):
    client.connect()


def raises(client, random):
    with pytest.raises(farcall.RaisedError, match="singular"):
        client.faults["throws"]()


def crash(client, random):
    name = str(random.choice(["segfaults", "aborts", "exits", "forks_then_aborts"]))
    before = client.fixtures["add"].submit(1, 2)
    fatal = client.faults[name].submit()
    after = client.fixtures["add"].submit(3, 4)
    with pytest.raises(farcall.CrashedError, match=name):
        fatal.result()
    assert (before.result(), after.result()) == (3, 7)


def hang(client, random):
    client.greed["leave_orphan"](FOREVER_MS)
    with pytest.raises(farcall.TimedOutError):
        client.greed.function("hold", timeout=0.02)(FOREVER_MS)


def cancel(client, random):
    held = client.greed["hold"].submit(FOREVER_MS)
    client.session.cancel()
    with pytest.raises(farcall.CancelledError):
        held.result()


def over_limit(client, random):
    with pytest.raises(farcall.OverQuotaError, match="--max-processes"):
        client.greed["threads"](60, FOREVER_MS)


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
    call: 300,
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
    over_limit: 5,
    cut: 20,
    killed: 20,
}
