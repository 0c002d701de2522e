"""Tuning on the devices of a pool."""

import json

from support import run_farcall

import farcall

# It is slow enough that one device cannot finish a batch before the next is taken.
KERNEL = "#include <unistd.h>\nvoid rest(int wait, int unused) { usleep(wait); }\n"
SIG = "(wait: i32, unused: i32)"


def test_candidates_spread_over_the_devices_of_one_model(lab, tmp_path):
    servers = [lab.add(model=model, log=tmp_path / f"{i}.log") for i, model in enumerate("aabb")]
    (tmp_path / "k.c").write_text(KERNEL)
    job = [
        "k.c",
        "rest",
        "--signature",
        SIG,
        "--dim",
        "wait=5000,9000,30000,31000,32000,33000",
        "--dim",
        "unused=1",
    ]
    ran = run_farcall("tune", *job, "--budget", "50ms", "--json", *lab.flags, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert [each["status"] for each in json.loads(ran.stdout)["candidates"]] == ["ok"] * 6
    used = [bool(server.events("session_began")) for server in servers]
    assert used in ([True, True, False, False], [False, False, True, True])


def test_a_lost_device_costs_no_candidate(lab, tmp_path):
    servers = [lab.add(), lab.add()]
    (tmp_path / "k.c").write_text(KERNEL)
    dims = {"wait": [500, 900, *range(3000, 3006)], "unused": 1}
    job = farcall.Workload(tmp_path / "k.c", "rest", signature=SIG, dims=dims)

    def lose_one(progress):
        if progress.tried == 1:
            servers[0].kill()

    result = farcall.tune(lab.pool, job, on_progress=lose_one, budget=0.05)
    assert [each.status for each in result.candidates] == ["ok"] * 8
