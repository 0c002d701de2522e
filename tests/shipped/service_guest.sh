#!/bin/bash
# What service.py's guest runs: the steps of docs/deploy.md, and then use of the service.
set -euxo pipefail
exec >/dev/ttyS0 2>&1
trap 'journalctl -u farcall -o cat --no-pager; sleep 1' EXIT
cd /root
export HOME=/root FARCALL_SERVER=127.0.0.1:9470 FARCALL_CREDENTIALS=lab/clients/default
call() { farcall call kernels.so "$1" --signature '() -> i32'; }
logged() { until journalctl -u farcall -o cat | grep "$1" >/dev/null; do sleep 0.5; done; }

dpkg -i farcall.deb
[[ $(systemctl is-active farcall) == inactive ]]
farcall keygen lab --host 127.0.0.1
cp -r lab/server /etc/farcall/credentials
chown -R farcall: /etc/farcall/credentials
echo 'FLAGS=--max-worker-memory 200MiB' >>/etc/default/farcall
systemctl enable --now farcall
logged '^listening on 0.0.0.0:9470'
systemd-analyze verify farcall.service
systemd-analyze security --threshold=25 --no-pager farcall.service | tail -1

farcall info | grep 'sandbox  *full.*each worker has a cgroup'
[[ $(call threads) == 4 ]]
farcall bench kernels.so threads --signature '() -> i32' --repeat 5

# A kernel that takes too much memory costs its own call, and not the service.
gateway=$(systemctl show -P MainPID farcall)
[[ $(call hog 2>&1) == *--max-worker-memory* ]]
[[ $(call threads) == 4 && $(systemctl show -P MainPID farcall) == "$gateway" ]]

# A stop lets a running call finish.
cp kernels.so last.so
farcall call last.so nap --signature '() -> i32' >nap.txt &
logged '"module":"last.so"'
systemctl stop farcall
wait $!
[[ $(<nap.txt) == 42 && $(systemctl show -P Result farcall) == success ]]
logged '"event":"draining".*"sessions":1'

systemctl start farcall
dpkg --purge farcall
[[ $(systemctl is-active farcall) == inactive && ! -e /var/cache/farcall ]]
[[ -f /etc/farcall/credentials/tls.key ]]
echo every step passed
