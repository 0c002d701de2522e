"""The Debian package under systemd, in a virtual machine with no network: `./dev test service`."""

import shutil

import pytest
from shipped.tools import SHIPPED, VERSION, run
from support import ROOT

KERNELS = """
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int nap(void) { return 42 + sleep(10); }
int hog(void) { for (;;) memset(malloc(1 << 20), 1, 1 << 20); }
int threads(void) {
  int count = 0;
#pragma omp parallel num_threads(4) reduction(+ : count)
  ++count;
  return count;
}
"""


@pytest.mark.timeout(1200)
def test_the_package_installs_serves_drains_and_goes(tmp_path):
    root = tmp_path / "root"
    run("cp", "-a", SHIPPED / "systemd", root)
    shutil.copy(ROOT / f"dist/farcall_{VERSION}_amd64.deb", root / "root/farcall.deb")
    shutil.copy(ROOT / "tests/shipped/service_guest.sh", root / "root")
    run(
        "cc",
        "-fopenmp",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-o",
        root / "root/kernels.so",
        input=KERNELS,
    )
    run("mke2fs", "-q", "-t", "ext4", "-d", root, tmp_path / "disk", "1G")

    (kernel,) = SHIPPED.glob("kernel/boot/vmlinuz-*")
    boot = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off"
    boot += " systemd.firstboot=off systemd.run=/root/service_guest.sh"
    console = run(
        *["qemu-system-x86_64", "-nographic", "-no-reboot", "-nic", "none", "-m", "1G"],
        *["-cpu", "Nehalem", "-kernel", kernel, "-append", boot],
        *["-drive", f"file={tmp_path}/disk,format=raw,if=none,id=disk"],
        *["-device", "nvme,drive=disk,serial=0"],
        input="",
        errors="replace",
    )
    print(console)
    assert "\nevery step passed" in console
