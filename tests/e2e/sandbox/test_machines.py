"""The server on machines other than this one, which made-up files and stand-ins imitate."""

import errno
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from e2e.sandbox.made_up import server_that_sees
from support import BUILD, Server, module_path

import farcall

GIB = 1 << 30
VERSION_2 = {
    "/proc/self/cgroup": "0::/pod/server\n",
    "/sys/fs/cgroup": {
        "pod/memory.max": f"{GIB}\n",
        "pod/pids.max": "max\n",
        "pod/server/memory.max": "max\n",
        "pod/server/pids.max": "200\n",
    },
}
# Docker gives the host's name for the cgroup, and mounts only that one.
VERSION_1 = {
    "/proc/self/cgroup": "5:pids:/docker/abc\n4:memory:/docker/abc\n0::/\n",
    "/sys/fs/cgroup": {"memory/memory.limit_in_bytes": f"{GIB}\n", "pids/pids.max": "200\n"},
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_the_default_limits_fit_the_container(tmp_path, files):
    command = server_that_sees(tmp_path, files)
    shown = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout
    defaults = dict(re.findall(r"--max-([a-z-]+) \w+ \[(\w+)\]", shown))
    wanted = {"memory": "512MiB", "worker-memory": "256MiB", "total-memory": "896MiB"}
    assert defaults.items() >= (wanted | {"processes": "100", "total-in-flight": "128MiB"}).items()
    with Server(command, tmp_path / "cache") as server, farcall.connect(server.address) as session:
        with pytest.raises(farcall.OverQuotaError, match="--max-memory"):
            session.empty(600 << 20, "uint8").numpy()
        with pytest.raises(farcall.OverQuotaError, match="--max-total-in-flight"):
            session.load("builtin")["echo"](bytes(130 << 20))
        with pytest.raises(farcall.OverQuotaError, match="--max-worker-memory"):
            session.load(module_path("greed"))["memory"](300, 60_000)


def cpuinfo(*cores, model=""):
    line = f"model name\t: {model}\n" if model else ""
    return "".join(
        f"processor\t: {number}\n{line}CPU implementer\t: {maker}\nCPU part\t: {part}\n\n"
        for number, (maker, part) in enumerate(cores)
    )


@pytest.mark.parametrize(
    ("cores", "compatible", "name"),
    [
        (
            cpuinfo(*[("0x41", "0xd05")] * 4, *[("0x41", "0xd0b")] * 4),
            "radxa,rock-5b\0rockchip,rk3588\0",
            "rockchip rk3588 (4x Cortex-A55, 4x Cortex-A76)",
        ),
        (
            cpuinfo(*[("0x41", "0xd42")] * 6, model="ARMv8 Processor rev 1 (v8l)"),
            "nvidia,p3767-0003\0nvidia,tegra234\0",
            "nvidia tegra234 (6x Cortex-A78AE)",
        ),
        (cpuinfo(*[("0xc0", "0xac3")] * 2), "", "2x core 0xc0/0xac3"),
        ("model name\t: Some x86\n" * 2, "", "Some x86"),
    ],
    ids=["big and little", "jetson", "server", "x86"],
)
def test_each_kind_of_cpu_has_a_name_of_its_own(tmp_path, cores, compatible, name):
    files = {"/proc/cpuinfo": cores, "/sys/firmware": {"devicetree/base/compatible": compatible}}
    command = [*server_that_sees(tmp_path, files), "--no-accelerators"]
    with Server(command, tmp_path / "cache") as server, farcall.connect(server.address) as session:
        assert session.devices()[0].name == name


def server_with_devices(folder, *names):
    """Plain files stand in for the devices. The sandbox goes by their paths alone."""
    (folder / "dev").mkdir()
    files = {folder / "dev": dict.fromkeys(["null", "zero", "urandom", *names], "")}
    keep = 'for name in null zero urandom; do mount --bind /dev/$name "$DEV/$name"; done'
    command = server_that_sees(folder, files, f'{keep}; mount --rbind "$DEV" /dev')
    return Server(["env", f"DEV={folder / 'dev'}", *command], folder / "cache")


@pytest.mark.parametrize("device", ["dxg", "nvidia0"])
def test_cuda_gets_its_device_and_finds_no_multi_process_service(tmp_path, device):
    server = server_with_devices(tmp_path, device, "other")
    with server, farcall.connect(server.address) as session:
        kernel = session.load(module_path("trespass"))
        assert [kernel["write"](f"/dev/{name}") for name in (device, "other")] == [0, errno.EACCES]
        assert kernel["stream"](str(tmp_path / "control")) == errno.ENOENT


def test_mesa_can_list_the_render_nodes_but_not_open_the_display(tmp_path):
    server = server_with_devices(tmp_path, "dri/renderD128", "dri/card0")
    with server, farcall.connect(server.address) as session:
        kernel = session.load(module_path("trespass"))
        assert (kernel["read"]("/dev/dri"), kernel["write"]("/dev/dri/renderD128")) == (0, 0)
        assert kernel["read"]("/dev/dri/card0") == errno.EACCES


def test_a_worker_numbers_the_gpus_as_its_server_does(start_server, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    with farcall.connect(start_server().address) as session:
        variables = session.load(module_path("trespass"))["variables"]()
        assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in variables


@pytest.mark.parametrize(
    ("error", "advice"),
    [("EOPNOTSUPP", "lsm="), ("ENOSYS", "CONFIG_SECURITY_LANDLOCK"), ("EPERM", "landlock_* calls")],
)
def test_the_advice_on_landlock_follows_the_kernels_answer(tmp_path, error, advice):
    launcher = shlex.join([sys.executable, str(Path(__file__).with_name("without_landlock.py"))])
    command = [BUILD / "bin/farcall-server", "--sandbox=required", "--cache-dir", tmp_path]
    command += ["--worker-launcher", launcher, "--worker-env", f"LANDLOCK_ERRNO={error}"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert advice in ended.stderr
    assert ("lsm=" in ended.stderr) == (error == "EOPNOTSUPP")


@pytest.mark.plain_build
def test_a_driver_that_crashed_once_is_tried_again(start_server, tmp_path):
    runtime = tmp_path / "runtime"
    runtime.mkdir()
    crash = "__attribute__((constructor)) static void crash(void) { __builtin_trap(); }"
    build = ["cc", "-shared", "-xc", "-", "-o", runtime / "libcuda.so.1"]
    subprocess.run(build, input=crash, text=True, check=True)
    server = start_server("--runtime-dir", runtime, log=tmp_path / "log")
    with farcall.connect(server.address) as session:
        assert [each.device for each in session.devices()] == ["cpu"]
        assert len(server.events("driver_failed")) == 1
        mended = (BUILD / "tests/fake_driver/libcuda.so.1").read_bytes()
        (runtime / "libcuda.so.1").write_bytes(mended)
        assert "cuda:0" in [each.device for each in session.devices()]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
@pytest.mark.plain_build
@pytest.mark.parametrize("mode", ["required", "seccomp"])
def test_a_worker_can_pin_its_own_threads_and_children(owner, mode, tmp_path):
    (tmp_path / "pin.c").write_text("""
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <sched.h>
        #include <unistd.h>
        static void* where(void* unused) { return (void*)(long)sched_getcpu(); }
        int pinned_thread(int cpu) {
          cpu_set_t one; CPU_ZERO(&one); CPU_SET(cpu, &one);
          pthread_attr_t pinned; pthread_attr_init(&pinned);
          pthread_attr_setaffinity_np(&pinned, sizeof(one), &one);
          pthread_t thread; void* ran_on;
          if (pthread_create(&thread, &pinned, where, 0)) return -1;
          pthread_join(thread, &ran_on);
          return (long)ran_on;
        }
        int pinned_child(int cpu) {
          cpu_set_t one; CPU_ZERO(&one); CPU_SET(cpu, &one);
          pid_t child = fork();
          while (child == 0) pause();
          return sched_setaffinity(child, sizeof(one), &one) ? -1 : child;
        }
    """)
    with farcall.connect(owner.start(f"--sandbox={mode}").address) as session:
        assert "affinity" not in session.info().sandbox_detail
        module = session.load(tmp_path / "pin.c")
        for cpu in sorted(os.sched_getaffinity(0))[:2]:
            assert module.function("pinned_thread", signature="(cpu: i32) -> i32")(cpu) == cpu
            child = module.function("pinned_child", signature="(cpu: i32) -> i32")(cpu)
            assert os.sched_getaffinity(child) == {cpu}
