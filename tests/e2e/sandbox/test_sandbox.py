"""What code cannot do in the sandbox, and what it still can.

Every target is the test's own. Where an attempt does no harm, it is also made with the sandbox
off, to show that only the sandbox stops it.
"""

import contextlib
import errno
import json
import os
import select
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, Server, module_path, run_farcall, wait_until

import farcall

DENIED = {errno.EACCES, errno.EPERM, errno.EXDEV, errno.ENOSYS}
NO_LANDLOCK = shlex.join([sys.executable, str(Path(__file__).with_name("without_landlock.py"))])
CHANGES = "write empty truncate chmod fchmod chown touch tag set_flags link take remove".split()  # noqa: SIM905


@contextlib.contextmanager
def trespasser(server):
    with farcall.connect(server.address, timeout=60) as session:
        yield session, session.load(module_path("trespass"))


def succeeded(kernel, names, *arguments):
    """Those of the attempts that the kernel got away with."""
    outcomes = {name: kernel[name](*arguments) for name in names}
    assert set(outcomes.values()) <= DENIED | {0}, outcomes
    return [name for name, outcome in outcomes.items() if outcome == 0]


def fingerprint(path):
    about = path.stat()
    return path.read_bytes(), about.st_mode, about.st_nlink, about.st_ctime_ns


def test_files_outside_the_session_are_out_of_reach(owner):
    canary = owner.file("canary")
    before = fingerprint(canary)
    with trespasser(owner.start("--sandbox=required")) as (_, kernel):
        assert succeeded(kernel, ["read", *set(CHANGES) - {"set_flags"}], str(canary)) == []
        assert succeeded(kernel, ["read"], str(owner.home)) == []
        assert succeeded(kernel, ["create"], str(owner.home / "new")) == []
        assert kernel["symlink"](str(canary), "link") == 0
        assert succeeded(kernel, ["read", "write"], "link") == []
    assert fingerprint(canary) == before
    with trespasser(owner.start("--sandbox=off")) as (_, kernel):
        attempts = ["read", *(name for name in CHANGES if name not in ("tag", "set_flags"))][:-1]
        assert succeeded(kernel, attempts, str(canary)) == attempts


def test_the_credentials_are_out_of_reach_and_cannot_be_granted(owner):
    lab = owner.home / "lab"
    assert run_farcall("keygen", lab).returncode == 0
    secrets = [path for path in map(owner.keep, [lab, *lab.rglob("*")]) if path.is_file()]
    assert lab / "server/tokens" in secrets
    server = owner.start("--credentials", lab / "server")
    with farcall.connect(server.address, credentials=lab / "clients/default") as session:
        kernel = session.load(module_path("trespass"))
        for secret in secrets:
            assert succeeded(kernel, ["read", "write", "link", "remove"], str(secret)) == []

    command = [BUILD / "bin/farcall-server", "--credentials", "lab/server", "--allow-read", "."]
    ended = subprocess.run(command, cwd=owner.home, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, "could read the credentials" in ended.stderr) == (2, True)


def test_the_cache_and_the_sessions_own_modules_cannot_be_changed(owner):
    server = owner.start("--sandbox=required")
    with trespasser(server) as (_, kernel):
        (entry,) = (path for path in server.cache.glob("content-*/**/*") if path.is_file())
        (loaded,) = server.cache.glob(f"sessions/*/*/{entry.name}")
        before = fingerprint(entry)
        assert succeeded(kernel, ["read", *CHANGES], str(loaded)) == ["read"]
        assert succeeded(kernel, ["read", *set(CHANGES) - {"set_flags"}], str(entry)) == []
        for folder in (entry.parent, loaded.parent):
            assert succeeded(kernel, ["create"], str(folder / "new")) == []
        assert fingerprint(entry) == before


def test_another_sessions_data_is_out_of_reach(owner):
    server = owner.start("--sandbox=required")
    with trespasser(server) as (_, kernel), trespasser(server) as (other, its_kernel):
        other.put_file(owner.file("secret"))
        (secret,) = server.cache.glob("sessions/*/*/files/secret")
        assert its_kernel["read"](str(secret)) == 0
        assert succeeded(kernel, ["read", "write", "link", "remove"], str(secret)) == []
        for pid in (its_kernel["pid"](), server.process.pid):
            for name in ("mem", "environ", "cmdline", "maps", "fd", "cwd"):
                assert succeeded(kernel, ["read"], f"/proc/{pid}/{name}") == []


def test_names_and_links_stay_inside_the_folder(owner):
    canary = owner.file("canary")
    with trespasser(owner.start("--sandbox=required")) as (session, kernel):
        assert kernel["symlink"](str(canary), "link") == 0
        for name in ("link", "..", "../files/link", str(canary)):
            with pytest.raises(farcall.BadArgumentError):
                session.get_file(name, owner.home / "fetched")
            with pytest.raises(farcall.BadArgumentError):
                session.load_from_folder(name)
        with pytest.raises(farcall.BadArgumentError):
            session.put_file(__file__, "../escaped")
        session.put_file(__file__, "link")  # It replaces the link, and not what that points to.
        assert canary.read_text() == "canary"


@pytest.mark.parametrize("mode", ["required", "seccomp", "off"])
def test_no_listener_can_be_reached(owner, mode):
    with contextlib.ExitStack() as stack:
        _, kernel = stack.enter_context(trespasser(owner.start(f"--sandbox={mode}")))
        for name, family, kind in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM),
            ("stream", socket.AF_UNIX, socket.SOCK_STREAM),
            ("datagram", socket.AF_UNIX, socket.SOCK_DGRAM),
        ]:
            listener = stack.enter_context(socket.socket(family, kind))
            if family == socket.AF_INET:
                listener.bind(("127.0.0.1", 0))
                target = listener.getsockname()[1]
            else:
                listener.bind(target := str(owner.home / name))
                owner.keep(target)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            assert kernel[name](target) == (0 if mode == "off" else errno.EPERM), name
            reached, _, _ = select.select([listener], [], [], 10 if mode == "off" else 0)
            assert bool(reached) == (mode == "off"), name


@pytest.mark.parametrize("mode", ["required", "seccomp", "off"])
def test_other_processes_cannot_be_signalled_traced_or_limited(owner, mode):
    attempts = ["signal", "signal_thread", "queue_signal", "signal_by_pidfd", "signal_by_owner"]
    attempts += ["limit", "renice", "pin", "pin_by_wide_id", "schedule", "set_priority"]
    attempts += ["set_io_priority"]
    server = owner.start(f"--sandbox={mode}")
    with trespasser(server) as (_, kernel), trespasser(server) as (_, neighbour):
        for pid in (server.process.pid, neighbour["pid"]()):
            if mode == "off":
                assert succeeded(kernel, attempts, pid) == attempts
                continue
            assert succeeded(kernel, [*attempts, "trace", "peek", "kill"], pid) == []
            assert succeeded(kernel, ["read"], f"/proc/{pid}/mem") == []
        assert kernel["signal"](kernel["pid"]()) == neighbour["signal"](0) == 0


@pytest.mark.parametrize("mode", ["required", "seccomp", "off"])
def test_nothing_leaves_the_group_or_regains_privileges(owner, mode):
    attempts = ["setsid", "setpgid", "unshare", "outlive"]
    with trespasser(owner.start(f"--sandbox={mode}")) as (_, kernel):
        assert succeeded(kernel, attempts) == (attempts if mode == "off" else [])
        if mode == "off":
            return
        assert [kernel["mkdir"]("d", rights) for rights in (0o300, 0o700)] == [errno.EPERM, 0]
        status = Path(f"/proc/{kernel['start_program']()}/status")
        wait_until(lambda: "Name:\tsleep" in status.read_text())
        for line in ("CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
            assert line in status.read_text()


def test_no_stray_variable_or_descriptor_is_inherited(tmp_path, monkeypatch):
    for name in ("LAB_SECRET", "WANTED", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    stray = ["sh", "-c", 'exec "$@" 9<"$0"', tmp_path, BUILD / "bin/farcall-server"]
    flags = ["--worker-env", "WANTED", "--worker-env", "SET=a=b", "--worker-env", "UNSET"]
    with Server(stray + flags, tmp_path / "cache") as server, trespasser(server) as (_, kernel):
        variables = dict(text.split("=", 1) for text in kernel["variables"]())
        wanted = {"WANTED": "1", "SET": "a=b", "OMP_NUM_THREADS": "1"}
        assert variables.items() >= wanted.items()
        assert not variables.keys() & {"LAB_SECRET", "UNSET", "XDG_CACHE_HOME"}
        assert kernel["create"](variables["TMPDIR"] + "/scratch") == 0

        assert os.readlink(f"/proc/{server.process.pid}/fd/9") == str(tmp_path)
        held = [os.readlink(link) for link in Path(f"/proc/{kernel['pid']()}/fd").iterdir()]
        kinds = [name.split(":")[0] for name in held if not name.startswith("/proc/")]
        scratch = variables["TMPDIR"] + "/scratch"
        assert sorted(kinds) == sorted(["/dev/null", "pipe", "pipe", "socket", scratch])


def test_the_owner_can_grant_paths_and_devices(owner):
    shown, lent = owner.file("shown"), owner.home / "lent"
    lent.mkdir()
    flags = ["--allow-read", shown, "--allow-write", owner.keep(lent)]
    with trespasser(owner.start(*flags, "--allow-write", "/dev/full")) as (_, kernel):
        assert succeeded(kernel, ["read", *CHANGES], str(shown)) == ["read"]
        assert succeeded(kernel, ["create", "read", "remove"], str(lent / "new")) == [
            "create",
            "read",
            "remove",
        ]
        assert kernel["write"]("/dev/full") == 0
    with trespasser(owner.start()) as (_, kernel):
        assert kernel["write"]("/dev/full") == errno.EACCES
        for path in ("/proc/cpuinfo", "/sys/devices/system/cpu/online", "/proc/self/maps"):
            assert kernel["read"](path) == 0


def test_a_preloaded_module_can_be_replaced_while_the_server_runs(start_server, tmp_path):
    shutil.copy(module_path("faults"), tmp_path / "m.so")
    server = start_server("--module", f"m={tmp_path / 'm.so'}")
    with trespasser(server):
        wait_until(lambda: len(server.workers()) == 2)
        statuses = [Path(f"/proc/{pid}/status") for pid in server.workers()]
        wait_until(lambda: all("NoNewPrivs:\t1" in status.read_text() for status in statuses))
    shutil.copy(module_path("fixtures"), tmp_path / "new.so").rename(tmp_path / "m.so")
    with farcall.connect(server.address) as session:
        assert session.load("m")["add"](2, 3) == 5


def test_garbage_harms_only_its_own_session(start_server):
    server = start_server()
    with trespasser(server) as (session, kernel), farcall.connect(server.address) as other:
        numbers = other.tensor([1, 2, 3])
        count = other.load(module_path("fixtures"))["count_calls"]
        assert kernel["garble_socket"](1 << 20) == 0
        session.empty(1 << 16)
        kernel["garble_memory"]("farcall-tensors", 0, 1 << 20)
        for seed in range(1, 9):
            garble = kernel.function("garble_memory", timeout=1)
            with pytest.raises((farcall.CrashedError, farcall.TimedOutError)):
                garble("farcall-control", seed, 1 << 20)
            assert count() == seed
        assert kernel["pid"]() in server.workers()
        assert numbers.numpy().tolist() == [1, 2, 3]


@pytest.mark.plain_build
@pytest.mark.parametrize("mode", ["required", "seccomp"])
def test_threads_openmp_openblas_and_programs_run(owner, mode, tmp_path):
    (tmp_path / "k.c").write_text("""
        #include <omp.h>
        #include <stdlib.h>
        int team(void) {
          int size = 0;
          #pragma omp parallel num_threads(4) reduction(+ : size)
          size += 1;
          return size;
        }
        int shell(void) { return system("echo made > file && mkdir a && mv file a && ls a"); }
    """)
    (blas,) = Path("/usr/lib").glob("*-linux-gnu/libopenblas.so.0")
    flags = ["--allow-library", blas, "--worker-env", "OPENBLAS_NUM_THREADS=2"]
    server = owner.start(f"--sandbox={mode}", "--worker-env", "OMP_PROC_BIND=true", *flags)
    with farcall.connect(server.address) as session:
        dot = session.load_from_device(blas).function(
            "cblas_ddot", signature="(n: i32, x: f64[n], i: i32, y: f64[n], j: i32) -> f64"
        )
        twos = session.full(1 << 20, 2, "float64")
        assert dot(twos, 1, twos, 1) == 4 << 20
        assert session.load(module_path("fixtures"))["allocate_on_threads"](10) == 20
        module = session.load(tmp_path / "k.c", cflags="-fopenmp")
        assert module.function("team", signature="() -> i32")() == 4
        assert module.function("shell", signature="() -> i32")() == 0


def tier_of(server):
    with farcall.connect(server.address) as session:
        info = session.info()
    shown = json.loads(run_farcall("info", "--json", "--server", server.address).stdout)
    assert (shown["sandbox"], shown["sandbox_detail"]) == (info.sandbox, info.sandbox_detail)
    assert (
        f"{info.sandbox} ({info.sandbox_detail})"
        in run_farcall("info", "--server", server.address).stdout
    )
    return info.sandbox, info.sandbox_detail


def test_info_says_what_is_in_force(server, start_server):
    assert tier_of(server)[0] == "full"
    assert tier_of(start_server("--sandbox=seccomp"))[0] == "seccomp"
    assert tier_of(start_server("--sandbox=off"))[0] == "off"
    with farcall.local() as session:
        assert session.info().sandbox == "full"


def test_without_landlock_the_refusal_names_the_weaker_tier(start_server, tmp_path, capfd):
    # In a network of its own, where an open address reaches nobody.
    command = ["unshare", "--map-current-user", "--net", BUILD / "bin/farcall-server"]
    command += ["--worker-launcher", NO_LANDLOCK, "--cache-dir", tmp_path]
    for flags in (["--sandbox=required"], ["--listen", "0.0.0.0:0", "--insecure"]):
        ended = subprocess.run(command + flags, capture_output=True, text=True, timeout=60)
        assert (ended.returncode, ended.stdout) == (1, "")
        assert "no Landlock" in ended.stderr
        assert "--sandbox=seccomp" in ended.stderr

    server = start_server("--worker-launcher", NO_LANDLOCK)
    assert tier_of(server) == ("seccomp", "files are not confined: the kernel has no Landlock")
    assert "the kernel has no Landlock" in capfd.readouterr().err
    with trespasser(server) as (_, kernel):
        assert kernel["kill"](server.process.pid) == errno.EPERM
        assert kernel["read"](str(tmp_path)) == 0


@pytest.mark.plain_build
def test_under_an_emulator_auto_goes_on_and_says_so(arm_server):
    tier, detail = tier_of(arm_server)
    assert (tier, "no seccomp" in detail) == ("off", True)
