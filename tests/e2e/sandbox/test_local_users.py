"""A server with no credentials admits its own user and those it is told to, and nobody else.

The servers run as an ordinary user, so the tests themselves, as root, are the other user.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
import pytest
from e2e.stock import Stream, service_grpc, service_pb
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import BUILD, Server, run_farcall, wait_until

import farcall

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be several users")

OWNER, GUEST, STRANGER = 54321, 54322, 54323
ADDRESSES = ["127.0.0.1:0", "[::1]:0", "localhost:0", "unix:{home}/socket"]
NO_NETLINK = [sys.executable, Path(__file__).with_name("without_netlink.py")]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, OWNER, -1)
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def start(programs, home):
    with contextlib.ExitStack() as servers:

        def start(address, *flags, under=()):
            command = [*under, "setpriv", f"--reuid={OWNER}", programs / "farcall-server", *flags]
            command += ["--listen", address.format(home=home)]
            return servers.enter_context(Server(command, home / "cache", home / "log"))

        yield start


@pytest.fixture
def echo_as(programs):
    if not (programs / "farcall").exists():
        shutil.copy(BUILD / "bin/farcall", programs)

    def echo_as(user, server):
        command = [programs / "farcall", "call", "builtin", "echo", "5", "--server", server.address]
        return subprocess.run(command, user=user, capture_output=True, text=True, cwd="/")

    return echo_as


@pytest.mark.parametrize(
    ("address", "under"),
    [*((address, []) for address in ADDRESSES), *((tcp, NO_NETLINK) for tcp in ADDRESSES[:2])],
)
def test_only_the_owner_and_the_allowed_get_in(start, echo_as, address, under):
    server = start(address, "--allow-user", GUEST, under=under)
    assert [echo_as(user, server).stdout for user in (OWNER, GUEST)] == ["5\n", "5\n"]
    for user in (STRANGER, 0):
        refused = echo_as(user, server)
        assert (refused.returncode, refused.stdout) == (3, "")
        assert f"its own user, {OWNER}," in refused.stderr and "--allow-user" in refused.stderr
    assert {event["user"] for event in server.events("other_user")} == {str(STRANGER), "0"}
    assert len(server.events("session_began")) == 2


@pytest.mark.parametrize("address", [ADDRESSES[0], ADDRESSES[-1]])
def test_another_user_gets_nothing_but_the_health_check(start, address):
    server = start(address)
    with grpc.insecure_channel(server.address) as channel, Stream(server.address) as stream:
        stub = service_grpc.FarcallStub(channel)
        reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        for attempt in [
            lambda: next(stream.responses),
            lambda: stub.GetInfo(service_pb.GetInfoRequest()),
            lambda: stub.Cancel(service_pb.CancelRequest()),
            lambda: next(channel.stream_stream(reflection)(iter([b""]))),
        ]:
            with pytest.raises(grpc.RpcError) as refusal:
                attempt()
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
    assert server.events("session_began") == []


def test_insecure_admits_anyone_and_a_user_may_be_named(start, echo_as):
    assert echo_as(STRANGER, start(ADDRESSES[0], "--insecure")).stdout == "5\n"
    assert echo_as(0, start(ADDRESSES[0], "--allow-user", "root")).stdout == "5\n"


def test_credentials_take_the_place_of_the_user_but_tls_alone_does_not(start, home):
    assert run_farcall("keygen", home / "lab").returncode == 0
    subprocess.run(["chown", "-R", str(OWNER), home / "lab"], check=True)
    flags, keys = ["--credentials", home / "lab/server"], home / "lab/clients/default"
    with farcall.connect(start(ADDRESSES[0], *flags).address, credentials=keys) as session:
        session.sync()
    (home / "lab/server/tokens").unlink()
    session = farcall.connect(start(ADDRESSES[0], *flags).address, credentials=keys)
    with session, pytest.raises(farcall.RefusedError, match="--allow-user"):
        session.sync()


@pytest.mark.parametrize("under", [[], NO_NETLINK], ids=["netlink", "proc"])
def test_a_closed_socket_does_not_pass_for_roots(tmp_path, under):
    """The kernel gives user 0 for a socket that no process has open any more."""
    with Server([*under, BUILD / "bin/farcall-server"], tmp_path, tmp_path / "log") as server:
        host, port = server.address.split(":")
        server.process.send_signal(signal.SIGSTOP)
        try:
            knock = ["bash", "-c", 'echo PRI > "/dev/tcp/$0/$1"', host, port]
            subprocess.run(knock, user=STRANGER, check=True, cwd="/")
        finally:
            server.process.send_signal(signal.SIGCONT)
        wait_until(lambda: server.events("other_user"))
        assert server.events("other_user")[0]["user"] == "unknown"


def test_users_that_a_namespace_cannot_tell_apart_are_refused(tmp_path, echo_as):
    overflow = Path("/proc/sys/kernel/overflowuid").read_text().strip()
    command = ["unshare", f"--map-user={overflow}", "--map-group=0", BUILD / "bin/farcall-server"]
    with Server(command, tmp_path) as server:
        assert "--allow-user" in echo_as(STRANGER, server).stderr


def test_a_mistaken_allow_user_is_refused(tmp_path):
    assert run_farcall("keygen", tmp_path / "lab").returncode == 0
    for flags, words in [
        (["no-such-user"], "no user 'no-such-user'"),
        (["root", "--insecure"], "excludes"),
        (["root", "--credentials", tmp_path / "lab/server"], "give that user credentials"),
    ]:
        command = [BUILD / "bin/farcall-server", "--allow-user", *flags]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (ended.returncode, words in ended.stderr) == (2, True), ended.stderr
