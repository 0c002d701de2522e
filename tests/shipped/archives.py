"""Each archive, in a Debian root that has glibc and libstdc++ alone: `./dev test package`."""

import re
import shlex
import shutil
import sysconfig
from pathlib import Path

import pytest
from shipped.tools import SHIPPED, VERSION, address_of, container, run, unpack
from support import ROOT, Server

SITE = Path(sysconfig.get_path("purelib"))
FAULTS = ROOT / "tests/modules/faults.cc"


@pytest.fixture
def prefix(tmp_path):
    return unpack("x86_64", tmp_path)


@pytest.fixture
def bare_server(prefix):
    assert not list((SHIPPED / "x86_64").glob("usr/lib/*/libgrpc*"))
    mounts = [f"--volume={prefix}:/opt/farcall:ro", "--tmpfs=/cache"]
    command = ["/opt/farcall/bin/farcall-server", "--listen=127.0.0.1:0", "--cache-dir=/cache"]
    root = ["--rootfs", f"{SHIPPED}/x86_64:O"]
    with container("--network=host", *mounts, *root, *command) as name:
        yield address_of(name)


def test_the_demo_runs_on_x86_64(client, bare_server):
    assert re.search(r"sandbox +full", client.demo("--server", bare_server))


def test_the_server_runs_on_glibc_2_28(client, prefix, tmp_path):
    conda = SHIPPED / "old-glibc"
    root = tmp_path / "root"
    shutil.copytree(conda / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
    for name in ("libgcc_s.so.1", "libstdc++.so.6"):
        shutil.copy(conda / "lib" / name, root / "lib64")
    (tmp_path / "k.c").write_text(
        "#include <math.h>\n#include <stdlib.h>\n"
        "double f(double x) { if (x < 0) abort(); return pow(x, x); }\n"
        "int main(int count, char** words) { return f(count + 2); }"
    )
    mounts = [f"--volume={prefix}:/opt/farcall:ro", "--tmpfs=/cache"]
    command = ["/opt/farcall/bin/farcall-server", "--listen=127.0.0.1:0", "--cache-dir=/cache"]
    with container("--network=host", *mounts, "--rootfs", f"{root}:O", *command) as name:
        server = ["--server", address_of(name)]
        assert re.search(r"(?s)glibc 2.28.*sandbox +full", client("info", *server).stdout)
        assert "--cc zig" in client("call", tmp_path / "k.c", "f", 2.0, *server).stderr
        zig = [*server, "--cc", SITE / "ziglang/zig", tmp_path / "k.c"]
        timed = client("bench", *zig, "f", 2.0, "--expect", 4.0, "--budget=0.1s")
        assert timed.returncode == 0, timed.stderr
        assert "SIGABRT" in client("call", *zig, "f", -1.0).stderr
        assert client("run", *zig).returncode == 27
        assert "Install apache-tvm-ffi" in client("functions", "tvm", *server).stderr


def test_the_demo_runs_on_aarch64(client, tmp_path):
    root = SHIPPED / "aarch64"
    assert not list(root.glob("usr/lib/*/libgrpc*"))
    qemu = ["qemu-aarch64", "-L", str(root)]
    program = unpack("aarch64", tmp_path) / "bin/farcall-server"
    command = [*qemu, program, "--max-memory", "1GiB", "--worker-launcher", shlex.join(qemu)]
    with Server(command, tmp_path / "cache") as server:
        assert "aarch64-linux-gnu" in client.demo("--arm", "--server", server.address)
        # qemu looks on this machine for what the root lacks.
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        libraries = re.findall(r"/\S*aarch64\S*\.so\S*", maps)
        assert libraries and all(path.startswith(str(root.resolve())) for path in libraries)
        missing = client("functions", "tvm", "--server", server.address)
        assert "Install apache-tvm-ffi" in missing.stderr


def test_exceptions_and_crashes_are_explained_with_two_copies_of_libstdcxx(client, bare_server):
    for function, words in [("throws", "the matrix is singular"), ("segfaults", "SIGSEGV")]:
        failed = client("call", FAULTS, function, "--server", bare_server)
        assert (failed.returncode, words in failed.stderr) == (1, True), failed.stderr


def test_a_plug_in_says_what_it_lacks_and_then_finds_it_beside_itself(client, prefix, bare_server):
    assert "Install apache-tvm-ffi" in client("functions", "tvm", "--server", bare_server).stderr
    shutil.copy(SITE / "tvm_ffi/lib/libtvm_ffi.so", prefix / "lib/farcall")
    assert "ffi.ArraySize" in client("functions", "tvm", "--server", bare_server).stdout


@pytest.mark.parametrize(("arch", "debian_arch"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_both_kinds_of_package_have_the_same_programs_and_licences(tmp_path, arch, debian_arch):
    archive, debian = unpack(arch, tmp_path), tmp_path / "deb/usr"
    run("dpkg-deb", "-x", ROOT / f"dist/farcall_{VERSION}_{debian_arch}.deb", debian.parent)
    for folder in ("bin", "lib/farcall", "share/doc"):
        run("diff", "-r", archive / folder, debian / folder)
    assert {"litert.so", "onnx.so", "tvm.so"} <= {
        file.name for file in archive.glob("lib/farcall/*")
    }
    licences = archive / "share/doc/farcall/bundled"
    assert "Redistribution" in (licences / "libprotobuf").read_text()
    assert "TERMS AND CONDITIONS" in (licences / "common-licenses/Apache-2.0").read_text()
