# Tests in a virtual machine, for ./dev.

# The sandbox's tests on Debian's own kernel, whose Landlock is older than most machines', and with
# a cgroup v2 for each server. The guest sees this machine's files read-only, and has no network.
test_in_vm() {
  local vm=$PWD/build/vm module
  install_packages cpio qemu-system-x86
  if [[ ! -d $vm/debian/boot ]]; then
    mkdir -p "$vm"
    (cd "$vm" && apt-get download -qq busybox-static \
      "$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2 }')")
    for module in "$vm"/*.deb; do dpkg-deb -x "$module" "$vm/debian"; done
  fi

  # Emulation is slow, so only the tests in which the kernel's version or a cgroup matters.
  local chosen='cgroup or each_excess or within_the_limits or (user and (files_outside or cache_and))'
  chosen+=' or (user and required and (signalled or listener))'
  local modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci
                 netfs fscache 9pnet 9pnet_virtio 9p)
  mkdir -p "$vm/initrd/host"
  cp "$vm/debian/bin/busybox" "$vm/initrd"
  for module in "${modules[@]}"; do
    find "$vm/debian/lib/modules" -name "$module.ko" -exec cp {} "$vm/initrd" \;
  done
  cat >"$vm/initrd/init" <<GUEST
#!/busybox sh
for module in ${modules[*]}; do /busybox insmod /\$module.ko; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
for place in proc:proc sysfs:sys devtmpfs:dev cgroup2:sys/fs/cgroup tmpfs:var/tmp; do
  /busybox mount -t \${place%:*} none /host/\${place#*:}
done
/busybox ip link set lo up
echo +memory +pids >/host/sys/fs/cgroup/cgroup.subtree_control
/busybox chroot /host /usr/bin/env -C ${PWD@Q} PATH=/usr/bin TMPDIR=/var/tmp \\
  FARCALL_TEST_CGROUP=/sys/fs/cgroup .venv/bin/pytest -p no:cacheprovider --color=no \\
  tests/e2e/sandbox -k ${chosen@Q} ${*@Q}
echo "pytest ended with \$?"
/busybox poweroff -f
GUEST
  chmod +x "$vm/initrd/init"
  (cd "$vm/initrd" && find . | cpio --quiet -o -H newc) >"$vm/initrd.cpio"

  timeout 1800 qemu-system-x86_64 -nographic -no-reboot -nic none -m 2G -cpu Nehalem \
    -kernel "$vm"/debian/boot/vmlinuz-* -initrd "$vm/initrd.cpio" \
    -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    </dev/null | tee "$vm/log"
  grep -q 'pytest ended with 0' "$vm/log"
}
