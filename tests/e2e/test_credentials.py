"""Who is let in: farcall keygen, TLS, tokens and certificates, through every client."""

import hashlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time

import grpc
import pytest
from e2e.stock import Error, Stream, bearing, service_grpc, service_pb
from e2e.test_server import fetch_cached, put, refusal
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support import BUILD, module_path, run_farcall, wait_until

import farcall
import farcall.tvm

FIXTURES = module_path("fixtures")


def keygen(folder, *flags):
    made = run_farcall("keygen", folder, *flags)
    assert made.returncode == 0, made.stderr
    return folder


def token_of(lab, name):
    return (lab / "clients" / name / "token").read_text().strip()


def echo(address, credentials=None, **variables):
    flags = ["--server", address, *(["--credentials", credentials] if credentials else [])]
    return run_farcall("call", "builtin", "echo", 5, *flags, env={**os.environ, **variables})


def assert_refused(ended, words, status=3):
    assert (ended.returncode, ended.stdout) == (status, "")
    assert words in ended.stderr
    assert ended.stderr.count("\n") == 1


def without(folder, *names):
    """A copy of a folder of credentials."""
    copy = folder.with_name("-".join([folder.name, "without", *names]))
    return shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(*names))


def edit_tokens(folder, name, change):
    lines = (folder / "tokens").read_text().splitlines()
    edited = [change(line) if line.startswith(f"{name} ") else line for line in lines]
    (folder / "tokens.new").write_text("\n".join(edited))
    (folder / "tokens.new").replace(folder / "tokens")


@pytest.fixture
def lab(tmp_path):
    return keygen(tmp_path / "lab", "--host", "127.0.0.1", "--client", "alice", "--client", "bob")


@pytest.fixture
def guarded(start_server, lab, tmp_path):
    flags = ["--credentials", lab / "server", "--module", f"maths={FIXTURES}"]
    return start_server(*flags, log=tmp_path / "log")


@pytest.fixture
def tokens_only(start_server, lab):
    return start_server("--credentials", without(lab / "server", "tls.*"))


def test_the_commands_that_keygen_prints_work(start_server, tmp_path):
    folder = tmp_path / "it's a lab"
    made = run_farcall("keygen", folder, "--host", "localhost")
    server, client = (shlex.split(line) for line in made.stdout.splitlines() if line[0] != "#")
    assert server[:3] == ["farcall-server", "--listen", "0.0.0.0:9470"]
    assert client[:4] == ["farcall", "info", "--server", "localhost:9470"]
    port = start_server(*server[3:]).address.split(":")[1]
    assert "builtin" in run_farcall("info", "--server", f"localhost:{port}", *client[4:]).stdout

    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])
    token = token_of(folder, "default")
    assert token not in made.stdout + made.stderr + (folder / "server/tokens").read_text()


def test_keygen_overwrites_nothing_and_names_bad_input(lab):
    before = {path: path.read_bytes() for path in lab.rglob("*") if path.is_file()}
    for flags, words in [
        ([], "has credentials already"),
        (["--client", "carol", "--client", "bob"], "exists already"),
        (["--client", "../carol"], "a name has"),
        (["--client", "carol", "--mutual"], "would shut out"),
        (["--host", "board:9470"], "without a port"),
        (["--host", "a,IP:10.0.0.1"], "is not a name"),
    ]:
        assert_refused(run_farcall("keygen", lab, *flags), words, status=2)
    assert before == {path: path.read_bytes() for path in lab.rglob("*") if path.is_file()}


def test_each_refusal_has_its_own_message_and_takes_no_worker(guarded, lab, tmp_path):
    address, alice = guarded.address, lab / "clients/alice"
    strangers = keygen(tmp_path / "other", "--host", "127.0.0.1") / "clients/default"
    edit_tokens(lab / "server", "bob", lambda line: f"{line} revoked")
    wait_until(lambda: len(guarded.workers()) == 1)
    spare = guarded.workers()

    assert_refused(echo(address, without(alice, "token")), "the server needs a token")
    assert_refused(echo(address, alice, FARCALL_TOKEN="farcall_guess"), "the token is wrong")
    assert_refused(echo(address, lab / "clients/bob"), "the token 'bob' has been revoked")
    assert_refused(echo(address, strangers), "is not trusted")
    assert_refused(echo(address.replace("127.0.0.1", "localhost"), alice), "another host name")
    assert_refused(echo(address), "If it uses TLS, give credentials")

    assert guarded.workers() == spare
    assert (len(guarded.events("refused")), guarded.events("session_began")) == (3, [])
    assert echo(address, alice).stdout == "5\n"
    assert [event["client"] for event in guarded.events("session_began")] == ["alice"]
    assert "farcall_" not in guarded.log.read_text()


def test_credentials_for_tls_do_not_fall_back_to_clear_text(server, lab):
    assert_refused(echo(server.address, lab / "clients/alice"), "does it use TLS")


def test_the_environment_gives_credentials_and_a_private_server_needs_none(guarded, lab):
    variables = {
        "FARCALL_CREDENTIALS": without(lab / "clients/alice", "token"),
        "FARCALL_TOKEN": token_of(lab, "bob"),
    }
    assert echo(guarded.address, **variables).stdout == "5\n"
    assert guarded.events("session_began")[0]["client"] == "bob"
    private = run_farcall("call", "builtin", "echo", 5, env={**os.environ, **variables})
    assert (private.stdout, private.stderr) == ("5\n", "")


def test_python_and_tvm_clients_transfer_and_cancel_under_tls(guarded, lab):
    alice = lab / "clients/alice"
    with farcall.connect(guarded.address, credentials=alice) as session:
        tensor = session.random(3 << 20)
        assert (session.tensor(tensor.numpy()).numpy() == tensor.numpy()).all()
        maths = session.load("maths")
        sleeping = maths["sleep_ms"].submit(60_000)
        session.cancel()
        with pytest.raises(farcall.CancelledError):
            sleeping.result()
        assert maths["add"](2, 3) == 5

    host, port = guarded.address.split(":")
    with farcall.tvm.connect(host, int(port), credentials=alice).session as session:
        assert session.info().modules == ["builtin", "maths"]
    with pytest.raises(farcall.RefusedError, match="needs a token"):
        farcall.tvm.connect(host, int(port), credentials=without(alice, "token"))


@pytest.mark.plain_build
def test_the_c_api_takes_credentials(guarded, lab):
    # In a process of its own: protobuf refuses to have both libfarcall and the extension in one.
    script = """if True:
        import os, sys
        from ctypes import CDLL, Structure, byref, c_int64
        class Value(Structure):
            _fields_ = (("head", c_int64), ("payload", c_int64))
        library, session, module = CDLL(sys.argv[1]), Value(), Value()
        library.FarcallConnect(*map(os.fsencode, sys.argv[2:]), c_int64(0), byref(session))
        os._exit(library.FarcallFind(session, b"builtin", byref(module)))
    """

    def find_builtin(folder):
        arguments = [BUILD / "lib/libfarcall.so", guarded.address, folder]
        return subprocess.call([sys.executable, "-c", script, *arguments])

    assert find_builtin(lab / "clients/alice") == 0
    assert find_builtin(without(lab / "clients/alice", "token")) != 0
    assert len(guarded.events("refused")) == 1


def test_only_health_answers_a_stranger(guarded, lab):
    tls = grpc.ssl_channel_credentials((lab / "clients/alice/ca.crt").read_bytes())
    with grpc.secure_channel(guarded.address, tls) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        stub = service_grpc.FarcallStub(channel)
        for ask in [
            lambda: stub.GetInfo(service_pb.GetInfoRequest()),
            lambda: stub.Cancel(service_pb.CancelRequest()),
            ProtoReflectionDescriptorDatabase(channel).get_services,
        ]:
            with pytest.raises(grpc.RpcError) as refused:
                ask()
            assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED

    token = grpc.access_token_call_credentials(token_of(lab, "alice"))
    both = grpc.composite_channel_credentials(tls, token)
    with grpc.secure_channel(guarded.address, both) as channel:
        assert "farcall.v1.Farcall" in ProtoReflectionDescriptorDatabase(channel).get_services()
        assert service_grpc.FarcallStub(channel).GetInfo(service_pb.GetInfoRequest()).modules


def test_revoking_ends_open_sessions_and_adding_needs_no_restart(guarded, lab):
    def connect(name):
        return farcall.connect(guarded.address, credentials=lab / "clients" / name)

    with connect("alice") as alice, connect("bob") as idle, connect("bob") as busy:
        idle.sync()
        sleeping = busy.load("maths")["sleep_ms"].submit(60_000)
        edit_tokens(lab / "server", "bob", lambda line: "")
        with pytest.raises(farcall.RefusedError, match="'bob' has been revoked"):
            sleeping.result()
        wait_until(lambda: len(guarded.events("session_ended")) == 2)
        with pytest.raises(farcall.RefusedError, match="'bob' has been revoked"):
            idle.sync()
        assert alice.load("maths")["add"](2, 3) == 5
    assert_refused(echo(guarded.address, lab / "clients/bob"), "'bob' has been revoked")
    keygen(lab, "--client", "carol")
    assert echo(guarded.address, lab / "clients/carol").stdout == "5\n"


def test_a_revoked_client_cannot_stay_by_not_reading(start_server, lab, tmp_path):
    folder = without(lab / "server", "tls.*")
    server = start_server("--credentials", folder, log=tmp_path / "log")
    with Stream(server.address, token=token_of(lab, "bob")) as stream:
        layout = {"dtype": {"code": 1, "bits": 8}, "shape": [256 << 20]}
        tensor = stream.run(new_tensor={"layout": layout, "uninitialized": True})
        stream.send(operations=[{"id": 9, "read_tensor": {"tensor": {"handle": tensor.id}}}])
        assert next(stream.responses).replies[0].more_data > 0
        edit_tokens(folder, "bob", lambda line: "")
        wait_until(lambda: server.events("session_ended"))
    assert server.events("session_ended")[0]["outcome"] == "refused"


def test_a_damaged_list_admits_nobody_and_is_not_quoted(guarded, lab):
    tokens, alice = lab / "server/tokens", lab / "clients/alice"
    good = tokens.read_text()
    with farcall.connect(guarded.address, credentials=alice) as session:
        session.sync()
        tokens.write_text(f"{good}carol {token_of(lab, 'bob')}\n")
        assert_refused(echo(guarded.address, alice), "cannot read its list of tokens")
        assert "tokens: line 5: write NAME" in guarded.events("tokens_damaged")[-1]["message"]
        at_start = refusal("--credentials", lab / "server")
        assert "line 5" in at_start
        assert "farcall_" not in at_start + guarded.log.read_text()
        assert session.load("maths")["add"](2, 3) == 5
    tokens.write_text(good)
    assert echo(guarded.address, alice).stdout == "5\n"


def test_files_work_however_an_editor_saved_them(start_server, lab):
    for path in [*(lab / "server").iterdir(), *(lab / "clients/alice").iterdir()]:
        path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    server = start_server("--credentials", lab / "server")
    assert echo(server.address, lab / "clients/alice").stdout == "5\n"
    (lab / "server/tokens").write_text((lab / "server/tokens").read_text(), newline="\r")
    assert echo(server.address, lab / "clients/alice").stdout == "5\n"


def test_a_limited_token_runs_preloaded_modules_and_nothing_else(guarded, lab):
    keygen(lab, "--client", "guest", "--preloaded-only")
    with farcall.connect(guarded.address, credentials=lab / "clients/guest") as session:
        maths = session.load("maths")
        assert maths["sum"](session.full(4, 2.0)) == 8
        for attempt in [
            lambda: session.load(FIXTURES),
            lambda: session.load_from_device(FIXTURES),
            lambda: session.load_from_folder("f"),
            lambda: session.load("tvm"),
            lambda: maths["call_in"]("tvm", "f", 1, 2),
            lambda: session.put_file(FIXTURES),
            lambda: maths.function("add", signature="(a: i64, b: i64) -> i64")(1, 2),
        ]:
            with pytest.raises(farcall.Error, match="'guest' is limited to preloaded modules"):
                attempt()
        assert maths["add"](2, 3) == 5


def test_a_limited_token_cannot_load_by_hash_even_what_it_sent_before(tokens_only, lab):
    data = module_path("c_module").read_bytes()
    by_hash = {"content": {"sha256": hashlib.sha256(data).digest(), "cached": True}}
    with Stream(tokens_only.address, token=token_of(lab, "bob")) as stream:
        assert stream.run(load={"content": {}}, data=data).HasField("value")
        edit_tokens(lab / "server-without-tls.*", "bob", lambda line: f"{line} preloaded-only")
        with pytest.raises(grpc.RpcError, match="has been limited"):
            next(stream.responses)
    with Stream(tokens_only.address, token=token_of(lab, "bob")) as stream:
        assert stream.run(load=by_hash).error.kind == Error.REFUSED


def test_the_cache_and_cancel_serve_only_the_same_credential(tokens_only, lab):
    alice, bob = token_of(lab, "alice"), token_of(lab, "bob")
    with Stream(tokens_only.address, token=alice) as stream:
        put(stream, b"weights")
    with Stream(tokens_only.address, token=bob) as stream:
        assert fetch_cached(stream, b"weights") is None
    with Stream(tokens_only.address, token=alice) as stream:
        assert fetch_cached(stream, b"weights") == b"weights"
        cancel = service_pb.CancelRequest(secret=stream.welcome.secret, through_id=99)
        with pytest.raises(grpc.RpcError, match="no session has that secret"):
            stream.stub.Cancel(cancel, metadata=bearing(bob))
        assert stream.run(get_usage={}).HasField("usage")
        stream.stub.Cancel(cancel, metadata=bearing(alice))
        assert stream.run(get_usage={}).error.kind == Error.CANCELLED


def test_mutual_tls_needs_a_client_certificate_from_the_servers_authority(start_server, tmp_path):
    lab, other = (keygen(tmp_path / name, "--host", "127.0.0.1", "--mutual") for name in "ab")
    client = lab / "clients/default"
    both = start_server("--credentials", lab / "server")
    assert echo(both.address, client).stdout == "5\n"
    assert_refused(echo(both.address, without(client, "token")), "needs a token")

    server = start_server("--credentials", without(lab / "server", "tokens"), log=tmp_path / "log")
    assert echo(server.address, without(client, "token*")).stdout == "5\n"
    assert server.events("session_began")[0]["client"] == "default"
    changed = without(client, "tls.*")
    assert_refused(echo(server.address, changed), "needs a client certificate")
    for source, words in [(other / "clients/default", "issuer"), (lab / "server", "purpose")]:
        for name in ("tls.crt", "tls.key"):
            shutil.copy(source / name, changed)
        refused = echo(server.address, changed)
        assert_refused(refused, "does not trust the client's certificate")
        assert words in refused.stderr


def test_a_token_goes_in_clear_text_to_loopback_alone(tokens_only, lab):
    token = token_of(lab, "alice")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        proxy = f"http://127.0.0.1:{port}"
        variables = {"FARCALL_TOKEN": token, "grpc_proxy": proxy, "no_grpc_proxy": "none"}
        assert echo(tokens_only.address, **variables).stdout == "5\n"
        # 0.0.0.0 is not loopback, yet a connection to it would reach the listener.
        assert_refused(echo(f"0.0.0.0:{port}", FARCALL_TOKEN=token), "clear text", status=2)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_beyond_loopback_the_server_needs_tls_and_a_check_of_clients(lab):
    beyond = ["--listen", "0.0.0.0:0", "--credentials"]
    assert "--insecure" in refusal(*beyond, without(lab / "server", "tokens"))
    assert "clear text" in refusal("--insecure", *beyond, without(lab / "server", "tls.*"))


def test_a_server_that_admits_anyone_warns(start_server, guarded, tmp_path):
    (warning,) = start_server("--insecure", log=tmp_path / "open").events("no_credentials")
    assert "can run code" in warning["message"]
    on_socket = start_server("--listen", f"unix:{tmp_path}/socket", log=tmp_path / "on-socket")
    assert on_socket.events("no_credentials") == guarded.events("no_credentials") == []
    assert start_server(log=tmp_path / "own-user").events("no_credentials") == []


def test_a_broken_folder_is_named_and_turns_no_check_off(server, lab):
    alice = lab / "clients/alice"
    assert "give a server's folder" in refusal("--credentials", alice)
    assert "must have both" in refusal("--credentials", without(lab / "server", "tls.key"))
    broken = without(lab / "server", "tokens")
    (broken / "tokens").symlink_to("nowhere")
    assert "tokens: No such file" in refusal("--credentials", broken)
    shutil.copy(lab / "authority/tls.key", lab / "server")
    assert "is not the key of" in refusal("--credentials", lab / "server")

    assert_refused(echo(server.address, lab), "give a client's folder", status=2)
    assert_refused(echo(server.address, lab / "none"), "is not a folder", status=2)
    two_lines = echo(server.address, FARCALL_TOKEN="farcall_a\nfarcall_b")
    assert_refused(two_lines, "FARCALL_TOKEN must hold one token", status=2)
    assert "farcall_" not in two_lines.stderr
    (alice / "ca.crt").write_text("?")
    assert_refused(echo(server.address, alice), "holds no certificate", status=2)


def test_a_flood_of_refusals_does_not_flood_the_log(start_server, lab, tmp_path):
    server = start_server("--credentials", without(lab / "server", "tls.*"), log=tmp_path / "log")
    with grpc.insecure_channel(server.address) as channel:

        def knock():
            with pytest.raises(grpc.RpcError):
                service_grpc.FarcallStub(channel).GetInfo(service_pb.GetInfoRequest())

        began = time.monotonic()
        for _ in range(500):
            knock()
        assert len(server.events("refused")) <= 20 * (time.monotonic() - began + 2)
        time.sleep(1)
        knock()
    assert sum(1 + event.get("lines_skipped", 0) for event in server.events("refused")) == 501


def test_a_server_refuses_to_put_secrets_within_reach(tmp_path):
    lab = keygen(tmp_path / "lab")
    for granted in ["server/tls.key", "clients/default", "authority"]:
        message = refusal("--credentials", lab / "server", "--allow-read", lab / granted)
        assert "could read the credentials" in message
    assert "signs certificates" in refusal("--credentials", lab / "authority")


def test_a_list_of_tokens_that_comes_late_is_not_ignored(start_server, tmp_path):
    lab = keygen(tmp_path / "lab", "--mutual")
    tokens = (lab / "server/tokens").rename(tmp_path / "tokens")
    server = start_server("--credentials", lab / "server")
    assert echo(server.address, lab / "clients/default").returncode == 0
    tokens.rename(lab / "server/tokens")
    assert "must restart it" in echo(server.address, lab / "clients/default").stderr


def test_a_token_is_replaced_only_once_it_is_revoked(tmp_path):
    lab = keygen(tmp_path / "lab", "--client", "bob")
    shutil.rmtree(lab / "clients/bob")
    assert "still works" in run_farcall("keygen", lab, "--client", "bob").stderr
    tokens = lab / "server/tokens"
    tokens.write_text(tokens.read_text().rstrip() + " revoked\n")
    assert token_of(keygen(lab, "--client", "bob"), "bob")
