#!/bin/busybox sh
# The first process of a board that boards.py boots. It has BusyBox, OpenSSH and the user pi.
if [ ! -d /root.new ]; then # A real board's root is a mount, which the sandbox needs for its own.
  /bin/busybox mkdir /root.new && /bin/busybox mount -o bind / /root.new && cd /root.new &&
    /bin/busybox mount -o move . / && exec /bin/busybox chroot . /init
fi
/bin/busybox mount -t proc none /proc
/bin/busybox --install -s /bin
mount -t sysfs none /sys
mount -t devtmpfs none /dev
while read -r module; do insmod "/modules/$module"; done </modules/order
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
chown -R pi /home/pi
chmod 1777 /tmp
/usr/sbin/sshd -f /etc/sshd_config -E /dev/console && echo "the board is up"
while :; do sleep 1000; done
