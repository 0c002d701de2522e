"""From a clean container to a timed result on a board: `./dev test boards`.

The container has Python and ssh, and no compiler. A board is a machine that qemu emulates, with
Debian's kernel, BusyBox and OpenSSH. It can reach nothing, and only loopback reaches its sshd.
"""

import contextlib
import json
import shutil
import socket
import subprocess

import pytest
from shipped.tools import PODMAN, SHIPPED, container, run
from support import ROOT, wait_until

pytestmark = pytest.mark.timeout(900)

ARM = ["qemu-system-aarch64", "-cpu", "cortex-a72"]
# The emulator, the folder of the kernel, and the triple. The 32-bit board has a 64-bit kernel, as
# Raspberry Pi OS does, so its `uname` says aarch64.
BOARDS = {
    "aarch64": (ARM, "kernel-aarch64", "aarch64-linux-gnu"),
    "armv7": (ARM, "kernel-aarch64", "arm-linux-gnueabihf"),
    "riscv64": (["qemu-system-riscv64"], "kernel-riscv64", "riscv64-linux-gnu"),
}
NETWORK_MODULES = ["virtio_ring", "virtio", "virtio_mmio", "failover", "net_failover", "virtio_net"]
SIGNATURE = "(x: f32[n], out y: f32[n], n: i32)"
SOURCE = """#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
void plain(const float* x, float* y, int n) { for (int i = 0; i < n; ++i) y[i] = expf(2 * x[i]); }
void fast(const float* x, float* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = expf(x[i]) * expf(x[i]);
}
void wrong(const float* x, float* y, int n) { for (int i = 0; i < n; ++i) y[i] = 2 * expf(x[i]); }
int can_read(const char* path) { return fopen(path, "r") != NULL; }
static void* write_note(void* to) { return fputs("note", to) < 0 || fflush(to) ? NULL : to; }
int main(void) {
  FILE* file = fopen("note", "w");
  pthread_t thread;
  struct stat about;
  void* written = NULL;
  if (!file || pthread_create(&thread, NULL, write_note, file) || pthread_join(thread, &written) ||
      !written || stat("note", &about) || usleep(1000) || fseek(file, 1, SEEK_SET)) return 1;
  return printf("%d bytes, user %d\\n", (int)about.st_size, (int)getuid()) < 0;
}
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The client's home and working folder."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "k.c").write_text(SOURCE)
    (folder / ".ssh").mkdir()
    for key in ("id_ed25519", "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / ".ssh" / key)
    host_key = (folder / ".ssh/host_key.pub").read_text()
    (folder / ".ssh/known_hosts").write_text(f"board {host_key}")
    return folder


@pytest.fixture(scope="module")
def laptop(work):
    """Runs a command in the container, where pip has installed the wheel with its compiler."""
    (wheel,) = (ROOT / "dist").glob("*.whl")
    mounts = [f"--volume={work}:/root", f"--volume={wheel}:/{wheel.name}:ro"]
    mounts.append(f"--volume={SHIPPED}/wheels:/wheels:ro")
    settings = ["--network=host", "--workdir=/root", "--env=PATH=/env/bin:/usr/bin:/bin"]
    with container(*mounts, *settings, "--rootfs", f"{SHIPPED}/laptop:O", "sleep", "3600") as name:

        def command(*words, status=0):
            words = [*PODMAN, "exec", name, *words]
            ran = subprocess.run(words, capture_output=True, text=True, check=False)
            assert ran.returncode == status, ran.stdout + ran.stderr
            return ran

        assert command("sh", "-c", "ls /usr/bin | grep -Ex 'cc|gcc|clang.*|as|ld'", status=1)
        command("python3", "-m", "venv", "/env")
        command("pip", "install", "--no-index", "--find-links=/wheels", f"/{wheel.name}[compiler]")
        yield command


def make_image(target, kernel, keys, folder):
    root = folder / "root"
    unused = shutil.ignore_patterns("share", "gconv", "perl*", "systemd")
    shutil.copytree(SHIPPED / f"board-{target}", root, symlinks=True, ignore=unused)
    for name in ("dev", "proc", "sys", "tmp", "run/sshd", "home/pi/.ssh", "modules"):
        (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / "bin").exists():
        (root / "bin").symlink_to("usr/bin")
    modules = [file for name in NETWORK_MODULES for file in kernel.glob(f"**/{name}.ko*")]
    for file in modules:
        shutil.copy(file, root / "modules")
    (root / "modules/order").write_text("".join(f"{file.name}\n" for file in modules))
    (root / "etc/passwd").write_text(
        "root:*:0:0::/:/bin/sh\nsshd:*:99:99::/:/bin/false\npi:*:1000:1000::/home/pi:/bin/sh\n"
    )
    (root / "etc/sshd_config").write_text("HostKey /etc/host_key\nStrictModes no\n")
    shutil.copy(keys / "host_key", root / "etc")
    shutil.copy(keys / "id_ed25519.pub", root / "home/pi/.ssh/authorized_keys")
    shutil.copy(ROOT / "tests/shipped/board_init.sh", root / "init")
    image = folder / "initrd"
    run("cpio", "--quiet", "-o", "-H", "newc", "-O", image, input=run("find", cwd=root), cwd=root)
    return image


@contextlib.contextmanager
def booted(target, work, folder):
    emulator, kernel, _ = BOARDS[target]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (work / ".ssh/config").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias board\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    command = [*emulator, "-machine", "virt", "-m", "1G", "-nographic", "-no-reboot"]
    command += ["-kernel", *(SHIPPED / kernel).glob("boot/vmlinu*")]
    command += ["-initrd", make_image(target, SHIPPED / kernel, work / ".ssh", folder)]
    command += ["-append", "quiet panic=-1 mitigations=off cryptomgr.notests"]
    command += ["-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"]
    command += ["-device", "virtio-net-device,netdev=net"]
    log = folder / "console"
    with (
        log.open("w") as console,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console) as qemu,
    ):
        try:
            wait_until(lambda: b"board is up" in log.read_bytes() or qemu.poll() is not None, 120)
            yield
        finally:
            qemu.kill()
            print(log.read_text(errors="replace"))


@pytest.mark.parametrize("target", BOARDS)
def test_a_c_file_becomes_a_checked_time_with_nothing_else_installed(
    target, laptop, work, tmp_path
):
    def farcall(command, *words, status=0):
        return laptop("farcall", command, "--server=ssh://pi@board", *words, status=status)

    def bench(function, status=0):
        check = ["--reference", "k.c", "--reference-function", "plain"]
        words = ["k.c", function, "--signature", SIGNATURE, "--dim", "n=256", "--budget", "0.5s"]
        return json.loads(farcall("bench", *words, *check, "--json", status=status).stdout)

    with booted(target, work, tmp_path):
        result = bench("fast")
        assert result["checks"] > 0 and result["median_ns"] > 0
        info = json.loads(farcall("info", "--json").stdout)
        assert info["triple"] == BOARDS[target][2]
        assert result["build"]["compiler"].startswith("zig ")
        print(info["triple"], result["checks"], "checks:", *result["build"]["commands"][0])
        assert bench("wrong", status=1)["error"]["kind"] == "wrong_result"

        assert info["sandbox"] == "full"
        secret = "/home/pi/.ssh/authorized_keys"
        assert farcall("call", "k.c", "can_read", f"str:{secret}").stdout == "0\n"
        assert farcall("run", "k.c").stdout == "4 bytes, user 1000\n"
        assert len(laptop("ssh", "pi@board", "ls", "-A", ".farcall/servers").stdout.split()) == 1
