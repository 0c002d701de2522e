"""What keeps a pool going without its owner: stale claims go, and etcd's history is compacted."""

import json
import os
import subprocess
import time

import pytest
from etcd import Etcd
from support import BUILD, run_farcall, wait_until


def test_a_claim_with_no_lease_does_not_block_a_device(lab):
    server = lab.add()
    claim = f"farcall/v1/{lab.name}/claims/{server.address}"
    lab.etcd.ctl("put", claim, "x")
    with lab.pool.acquire(wait=0) as session:
        assert session.labels["address"] == server.address
    wait_until(lambda: not lab.pool.status().devices[0].holder)
    # The server erases it too, for the clients of earlier releases.
    lab.etcd.ctl("put", claim, "x")
    wait_until(lambda: lab.etcd.ctl("get", claim).stdout == "")


def write_history(etcd, key):
    """Writes 20 MB of values that are at once out of date, and gives the first one's revision."""
    revisions = [
        json.loads(
            subprocess.run(
                etcd.ctl_command("put", key, "-w", "json"),
                input=b"x" * 1_000_000,
                env=os.environ | {"ETCDCTL_API": "3"},
                capture_output=True,
                check=True,
            ).stdout
        )["header"]["revision"]
        for _ in range(20)
    ]
    etcd.ctl("del", key)
    return revisions[0]


def has_revision(etcd, revision):
    return etcd.ctl("get", "x", f"--rev={revision}", check=False).returncode == 0


def test_only_an_etcd_with_no_other_keys_is_kept_small(make_lab, tmp_path):
    with (
        Etcd(tmp_path / "own", election_ms=100) as own,
        Etcd(tmp_path / "shared", election_ms=100) as shared,
    ):
        shared.ctl("put", "/registry/theirs", "1")
        theirs, ours = (write_history(etcd, "farcall/v1/lab/old") for etcd in (shared, own))
        labs = [make_lab(shared), make_lab(own)]
        for lab in labs:
            lab.add()
        wait_until(lambda: not has_revision(own, ours))
        time.sleep(1.5)  # The other's server started first, and looks as often.
        assert has_revision(shared, theirs)
        labs[1].pool.acquire(wait=0).close()


@pytest.mark.parametrize("host", ["elsewhere", "127.0.0.2"])
def test_a_server_does_not_advertise_a_host_that_its_certificate_lacks(lab, tmp_path, host):
    assert run_farcall("keygen", tmp_path / "keys", "--host", "127.0.0.1").returncode == 0
    command = [BUILD / "bin/farcall-server", *lab.where, "--listen=127.0.0.1:0"]
    command += ["--cache-dir", tmp_path, "--credentials", tmp_path / "keys/server"]
    command += ["--label", "model=board", "--advertise", f"{host}:9470"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, f"does not name {host}" in ended.stderr) == (2, True)
    assert lab.addresses() == []
