"""The commands of docs/libraries.md, on Debian's own libraries."""

import json
import re
import shlex
import subprocess
import sys
import zlib

import numpy as np
import pytest
from support import BUILD, ROOT

PAGE = (ROOT / "docs/libraries.md").read_text()

# Runs the real program on the test's server, briefly, and keeps what each command printed.
WRAPPER = """
    set -e
    farcall() {{
      local quick=()
      [[ $1 == call ]] || quick=(--budget 200ms)
      {program} "$@" "${{quick[@]}}" --json --server {server} | tr -d '\\n'
      [[ ${{PIPESTATUS[0]}} == 0 ]]
      echo
    }}
"""


@pytest.fixture
def run(server, tmp_path):
    """Runs the commands under some headings of the page, and gives their JSON."""
    for name in ("examples", "README.md"):
        (tmp_path / name).symlink_to(ROOT / name)

    def ran(*headings):
        program = shlex.quote(str(BUILD / "bin/farcall"))
        script = WRAPPER.format(program=program, server=shlex.quote(server.address))
        script += re.search(r"^LIB=.*\n", PAGE, re.M)[0]
        for heading in headings:
            section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
            script += "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "unchecked" not in done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return ran


def test_sgemm_is_called_checked_and_timed(run):
    called, timed = run("A matrix product")
    assert called["results"][0]["values"] == [4, 5, 10, 11]
    assert timed["checks"] > 0
    assert timed["gflops"] > 0


def test_a_users_sgemm_is_compared_with_openblass(run):
    by_name, by_arguments = run("Your code against the library")
    for record in (by_name, by_arguments):
        assert (record["a"]["function"], record["b"]["function"]) == ("matmul", "cblas_sgemm")
        assert min(record[side]["checks"] for side in "ab") > 0


def test_zlib_and_zstd_are_called_checked_and_timed(run, tmp_path):
    *_, levels, timed, called = run("An output whose length is a result", "A context")
    text = (ROOT / "README.md").read_bytes()
    unpacker = zlib.decompressobj()
    assert unpacker.decompress(np.load(tmp_path / "packed.npy").tobytes()) == text
    assert (unpacker.eof, unpacker.unused_data) == (True, b"")
    assert [(each["point"]["level"], each["returned"]) for each in levels["results"]] == [
        (1, 0),
        (6, 0),
        (9, 0),
    ]
    assert timed["checks"] > 0
    assert 0 < timed["returned"] < len(text)
    size, frame = called["results"]
    assert (frame["shape"], frame["values"][:4]) == ([size], [0x28, 0xB5, 0x2F, 0xFD])


def test_an_fftw_plan_is_called_checked_and_timed(run):
    called, timed = run("A plan that knows its arrays")
    assert called["results"][0]["values"] == [[10, 0], [-2, 2], [-2, 0], [-2, -2]]
    assert timed["checks"] > 0


def test_the_python_example_runs():
    (script,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert "samples" in subprocess.check_output([sys.executable, "-c", script], text=True)
