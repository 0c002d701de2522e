"""A client on the server's own machine gets shared memory, and nobody else does."""

import contextlib
import mmap
import os
import random
import select
import signal
import socket
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest
from e2e.stock import HELLO, Stream
from support import wait_until

import farcall


def lanes_of(server):
    return Path(f"/proc/{server.process.pid}/maps").read_text().count("memfd:farcall-lane")


def echoes(session):
    sent = np.random.default_rng(0).integers(0, 256, 5_000_003, np.uint8)
    return np.array_equal(session.load("builtin")["echo"](sent).numpy(), sent)


@pytest.fixture(autouse=True)
def with_lane(monkeypatch):
    monkeypatch.delenv("FARCALL_LANE", raising=False)


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"])
def test_a_local_client_has_one_for_as_long_as_its_session(start_server, tmp_path, listen):
    server = start_server("--listen", listen.format(tmp_path))
    with farcall.connect(server.address) as session:
        assert echoes(session)
        assert lanes_of(server) == 1
    wait_until(lambda: lanes_of(server) == 0)


def test_a_client_can_do_without(start_server, monkeypatch):
    monkeypatch.setenv("FARCALL_LANE", "0")
    server = start_server()
    with farcall.connect(server.address) as session:
        assert echoes(session)
        assert lanes_of(server) == 0


def test_a_relay_is_never_passed_by(start_server):
    server = start_server()
    host, port = server.address.split(":")

    def relay(listener):
        with listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            other = {near: far, far: near}
            with contextlib.suppress(OSError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socket.create_server((host, 0)) as listener:
        thread = threading.Thread(target=relay, args=[listener])
        thread.start()
        with farcall.connect(f"{host}:{listener.getsockname()[1]}") as session:
            assert session.load("builtin")["echo"](1) == 1
            assert lanes_of(server) == 0
        thread.join()


def test_sessions_past_the_limit_on_their_memory_stay_on_the_stream(start_server):
    server = start_server("--max-total-in-flight", "18MiB")
    with contextlib.ExitStack() as stack:
        for _ in range(6):
            session = stack.enter_context(farcall.connect(server.address))
            assert session.load("builtin")["echo"](1) == 1
        assert lanes_of(server) == 4


def test_an_array_that_has_been_read_is_the_clients_own(session):
    tensor = session.full(1 << 16, 1, "uint8")
    first = tensor.numpy()
    for value in range(2, 40):
        tensor.copy_from(np.full(1 << 16, value, np.uint8))
        tensor.numpy()
    assert (first == 1).all()


def test_nonsense_in_the_memory_ends_only_that_session(start_server, tmp_path):
    server = start_server("--listen", f"unix:{tmp_path}/socket")
    name = os.urandom(16)
    with farcall.connect(server.address) as other, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0farcall-lane-{name.hex()}")
        listener.listen()
        stream = Stream(server.address, {**HELLO, "lane": {"name": name}})
        key = next(stream.responses).lane_key
        with stream, listener.accept()[0] as doorbell:
            sent, (file,), _, _ = socket.recv_fds(doorbell, 16, 1)
            assert sent == key
            with pytest.raises(PermissionError):
                os.ftruncate(file, 0)
            with mmap.mmap(file, 0) as memory:
                memory.write(random.Random(0).randbytes(len(memory)))
            os.close(file)
            stream.send(to_lane=True)
            with pytest.raises(grpc.RpcError, match="not a valid Request"):
                next(stream.responses)
        assert echoes(other)


@pytest.mark.parametrize("size", [100_000, 8_000_003])
def test_an_upload_does_not_wait_for_a_gateway_that_is_not_reading(start_server, size):
    server = start_server()
    sent = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    with farcall.connect(server.address) as session:
        assert echoes(session)
        server.process.send_signal(signal.SIGSTOP)
        try:
            borrowed = sent.copy()
            tensor = session.tensor(borrowed)
            borrowed[:] = 0
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert echoes(session)
        assert np.array_equal(tensor.numpy(), sent)
