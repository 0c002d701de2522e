"""The private servers of one machine take turns to time."""

import concurrent.futures
import contextlib
import itertools
import os
import re
import signal
import subprocess

import pytest
from support import BUILD, run_farcall

SOURCE = r"""
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

void nap(int ms) {
  const double begin = now();
  usleep(1000 * ms);
  fprintf(stderr, "span %f %f\n", begin, now());
}

void hang(void) {
  fprintf(stderr, "hanging\n");
  pause();
}
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "naps.c").write_text(SOURCE)
    return tmp_path / "naps.c"


@contextlib.contextmanager
def bench(*words):
    command = [BUILD / "bin/farcall", "bench", *words]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as cli:
        try:
            yield cli
        finally:
            cli.kill()


def test_no_two_calls_overlap_and_long_benchmarks_alternate(source):
    def spans(server):
        ran = run_farcall("bench", source, "nap", 50, "--number=1", "--repeat=40")
        assert ran.returncode == 0, ran.stderr
        found = re.findall(r"span (\S+) (\S+)", ran.stderr)
        assert len(found) >= 40
        return [(float(begin), float(end), server) for begin, end in found]

    with concurrent.futures.ThreadPoolExecutor() as threads:
        calls = sorted(itertools.chain(*threads.map(spans, "ab")))
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(calls))
    assert len(list(itertools.groupby(server for _, _, server in calls))) > 2


def test_a_waiter_names_the_holder_and_goes_on_when_that_dies(source):
    with bench(source, "hang") as holder:
        assert "hanging\n" in iter(holder.stderr.readline, "")
        assert run_farcall("call", "builtin", "echo", 7).stdout == "7\n"
        with bench(source, "nap", "0", "--number=1", "--repeat=1") as waiter:
            note = waiter.stderr.readline()
            named = re.search(
                rf"another private server .*process (\d+) of user {os.getuid()}", note
            )
            assert named, note
            with open(f"/proc/{named[1]}/stat") as about:
                assert int(about.read().rsplit(")")[-1].split()[1]) == holder.pid
            os.kill(int(named[1]), signal.SIGKILL)
            assert "span" in waiter.communicate(timeout=60)[1]
            assert waiter.returncode == 0
