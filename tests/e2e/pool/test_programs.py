"""A test suite's programs on the devices of a pool."""

import subprocess

from support import BUILD


def test_ctest_spreads_its_tests_over_the_devices(lab, tmp_path):
    servers = [lab.add(log=tmp_path / f"{i}.log") for i in range(2)]
    runner = " ".join(f'"{word}"' for word in [BUILD / "bin/farcall", "run", *lab.flags])
    tests = (f"add_test(t{i} {runner} /bin/sleep 0.5)\n" for i in range(4))
    (tmp_path / "CTestTestfile.cmake").write_text("".join(tests))
    subprocess.run(["ctest", "-j4", "--output-on-failure"], cwd=tmp_path, check=True)
    sessions = [len(server.events("session_began")) for server in servers]
    assert (sum(sessions), min(sessions) > 0) == (4, True)
