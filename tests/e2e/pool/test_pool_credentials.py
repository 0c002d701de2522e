"""What a pool asks of its servers and clients, what etcd asks of both, and a device behind NAT."""

import shutil
import subprocess

import pytest
from etcd import Etcd, free_ports
from sshd import Sshd
from support import BUILD, run_farcall, wait_until

import farcall


def keygen(folder, *flags):
    made = run_farcall("keygen", folder, *flags)
    assert made.returncode == 0, made.stderr
    return folder


def echo(*flags):
    return run_farcall("call", "builtin", "echo", 5, *flags)


def refusal(tmp_path, *flags):
    """The exit status and last words of a server that does not start."""
    command = [BUILD / "bin/farcall-server", "--listen=127.0.0.1:0", "--cache-dir", tmp_path / "c"]
    ended = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)
    return ended.returncode, ended.stderr.splitlines()[-1]


@pytest.fixture
def keys(tmp_path):
    return keygen(tmp_path / "keys", "--host", "127.0.0.1", "--client", "alice")


def test_a_pool_needs_credentials_and_the_sandbox_even_on_loopback(
    lab, keys, start_server, tmp_path
):
    guarded = [*lab.where, "--credentials", keys / "server"]
    for flags, words in [
        (lab.where, "needs --credentials"),
        ([*guarded, "--sandbox", "auto"], "needs --sandbox"),
        ([*guarded, "--advertise", "unix:/x"], "--advertise HOST:PORT"),
        ([*guarded, "--label", "rack"], "KEY=VALUE"),
        ([*guarded, "--label", "address=x"], "set by --advertise"),
        (["--etcd", lab.etcd.endpoints, "--pool", "a/b", "--insecure"], "not a pool's name"),
        (["--pool", "a"], "--etcd"),
    ]:
        status, message = refusal(tmp_path, *flags)
        assert status == 2 and words in message

    start_server(*guarded)
    ended = echo(*lab.where)
    assert ended.returncode == 2 and "--insecure" in ended.stderr
    pool = farcall.Pool(lab.name, etcd=lab.etcd.endpoints, credentials=keys / "clients/alice")
    with pool.acquire() as session:
        assert session.info().sandbox == "full"
        wait_until(lambda: (pool.status().devices[0].holder or "").startswith("alice "))

    stranger = keygen(tmp_path / "other", "--client", "eve") / "clients/eve"
    ended = echo(*lab.where, "--credentials", stranger)
    assert ended.returncode == 3 and "not trusted" in ended.stderr
    pool.acquire(wait=0).close()  # The stranger has left no claim behind.


def test_a_board_with_the_wrong_certificate_does_not_keep_clients_from_the_others(
    lab, keys, start_server, tmp_path
):
    start_server(*lab.where, "--credentials", keygen(tmp_path / "other") / "server")
    good = start_server(*lab.where, "--credentials", keys / "server")
    ran = echo(*lab.where, "--credentials", keys / "clients/alice")
    assert ran.stdout == "5\n" and good.address in ran.stderr


def test_a_client_with_credentials_does_not_use_a_server_without(lab, keys):
    lab.add()
    ended = echo(*lab.where, "--credentials", keys / "clients/alice", "--wait", 0)
    assert ended.returncode == 3 and "does it use TLS" in ended.stderr


def test_etcd_with_tls_certificates_and_passwords(start_server, tmp_path):
    users = ["--client", "root", "--client", "machine"]
    tls = keygen(tmp_path / "tls", "--host", "127.0.0.1", "--mutual", *users)
    with Etcd(tmp_path / "etcd", tls=tls, election_ms=100) as etcd:
        for command in [
            ("user", "add", "root:unused"),
            ("user", "grant-role", "root", "root"),
            ("role", "add", "lab"),
            ("role", "grant-permission", "lab", "--prefix", "readwrite", "farcall/v1/lab/"),
            ("user", "add", "board:open sesame"),
            ("user", "grant-role", "board", "lab"),
            ("auth", "enable"),
        ]:
            etcd.ctl(*command)

        def flags(name, pool="lab", **files):
            folder = shutil.copytree(tls / "clients/machine", tmp_path / name)
            for file, text in files.items():
                (folder / file).write_text(text)
            return [
                "--etcd",
                etcd.endpoints,
                "--pool",
                pool,
                "--insecure",
                "--etcd-credentials",
                folder,
            ]

        right = {"username": "\ufeffboard\r\n", "password": "open sesame\r\n"}
        good = flags("good", **right)
        server = start_server(*good, log=tmp_path / "log")
        assert echo(*good).stdout == "5\n"

        # A restart forgets every login.
        etcd.kill()
        etcd.start()
        wait_until(lambda: etcd.ctl("get", "x", check=False).returncode == 0)
        assert [echo(*good, "--wait", "60s").stdout for _ in range(2)] == ["5\n"] * 2

        wrong = flags("wrong", username="board", password="guess")
        other_authority = (keygen(tmp_path / "other", *users) / "clients/root/ca.crt").read_text()
        for bad, words in [
            (wrong, "authentication failed"),
            (flags("nobody"), "permission denied"),
            (flags("elsewhere", pool="other", **right), "permission denied"),
            (flags("untrusting", **right, **{"ca.crt": other_authority}), "not trusted"),
        ]:
            ended = echo(*bad)
            assert ended.returncode == 3 and words in ended.stderr
        assert "authentication failed" in refusal(tmp_path, *wrong)[1]
        assert "could read" in refusal(tmp_path, *good, "--allow-read", good[-1])[1]
        assert "sesame" not in server.log.read_text()


@pytest.mark.parametrize(
    ("etcd_text", "files", "words"),
    [
        (
            "etcd.invalid",
            {"username": "a", "password": "b"},
            "password to etcd.invalid:2379 in clear",
        ),
        ("localhost", {"username": "a"}, "both username and password"),
        ("localhost", {"username": "a", "password": "b\nc"}, "one line"),
        ("localhost", {"unrelated": ""}, "no credentials for etcd"),
        ("localhost,", {"username": "a", "password": "b"}, "not an endpoint"),
    ],
)
def test_bad_access_to_etcd_is_refused_before_connecting(tmp_path, etcd_text, files, words):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(farcall.BadArgumentError, match=words):
        farcall.Pool("lab", etcd=etcd_text, etcd_credentials=tmp_path)


def test_a_device_joins_through_a_reverse_ssh_tunnel(lab, keys, start_server, tmp_path):
    """Its only ways in and out are the tunnel's: it listens on a socket, and has no port."""
    public, to_etcd = (f"127.0.0.1:{port}" for port in free_ports(2))
    socket = tmp_path / "socket"
    alice = [*lab.where, "--credentials", keys / "clients/alice"]
    with Sshd(tmp_path / "relay") as relay:
        tunnel = [relay.ssh, "-N", "-o", "ExitOnForwardFailure=yes", "-R", f"{public}:{socket}"]
        tunnel += ["-L", f"{to_etcd}:{lab.etcd.endpoints}", relay.destination]
        start_server(
            *("--listen", f"unix:{socket}", "--credentials", keys / "server"),
            *("--etcd", to_etcd, "--pool", lab.name, "--advertise", public),
        )
        assert lab.addresses() == []
        for _ in range(2):  # It comes back after the tunnel has dropped.
            with subprocess.Popen(tunnel, stdin=subprocess.DEVNULL) as ssh:
                try:
                    ended = echo(*alice, "--wait", "60s")
                finally:
                    ssh.terminate()
            assert ended.stdout == "5\n" and f"using {public}" in ended.stderr
            assert echo(*alice, "--wait", 0).returncode == 3
