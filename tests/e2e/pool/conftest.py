"""Pools on a real etcd. Those of most tests share one, each under a name of its own."""

import concurrent.futures
import uuid

import pytest
from etcd import Etcd
from support import wait_until

import farcall


class Lab:
    """A pool without TLS, and the ways to use it."""

    def __init__(self, etcd, name, start_server):
        self.etcd = etcd
        self.name = name
        self.where = ["--etcd", etcd.endpoints, "--pool", name]
        self.flags = [*self.where, "--insecure"]
        self.pool = farcall.Pool(name, etcd=etcd.endpoints, insecure=True)
        self._start_server = start_server

    def add(self, *flags, model="board", log=None):
        """With a `model`, the server need not open its drivers to find one."""
        named = ["--label", f"model={model}"] if model else []
        return self._start_server(*self.flags, *named, *flags, log=log)

    def addresses(self):
        return [device.address for device in self.pool.status().devices]

    def await_queue(self, length):
        wait_until(lambda: len(self.pool.status().queue) == length)


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    with Etcd(tmp_path_factory.mktemp("etcd"), election_ms=100) as running:
        yield running


@pytest.fixture
def make_lab(start_server):
    return lambda etcd, name="lab": Lab(etcd, name, start_server)


@pytest.fixture
def lab(etcd, make_lab):
    return make_lab(etcd, uuid.uuid4().hex)


@pytest.fixture
def later():
    """Calls a function on another thread, and gives a future."""
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        yield threads.submit
