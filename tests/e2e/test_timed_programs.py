"""`bench` and `compare` of whole programs, and programs that have the device alone."""

import json
import subprocess
from pathlib import Path

import pytest
from support import BUILD, run_farcall, wait_until

import farcall

# It touches argv[1] MiB, sleeps for SLEEP ms, and fails if it has no argument.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char** argv) {
  if (argc < 2) return fputs("no size\n", stderr), 3;
  size_t size = (size_t)atoi(argv[1]) << 20;
  volatile char* bytes = malloc(size + 1);
  for (size_t i = 0; i < size; i += 1024) bytes[i] = 1;
  puts("done");
  usleep(SLEEP * 1000);
}
"""
QUICK = ["--repeat", 8, "--number", 1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, server):
    (tmp_path / "p.c").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FARCALL_SERVER", server.address)
    subprocess.run(["cc", "-DSLEEP=5", "p.c", "-o", "p"], check=True)
    return tmp_path


def timed(*words):
    done = run_farcall(words[0], "--json", *QUICK, *words[1:])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.plain_build
@pytest.mark.parametrize("words", [["./p"], ["./p", "--"], ["--cflags=-DSLEEP=5", "p.c", "--"]])
def test_bench_gives_the_time_and_the_peak_memory(words):
    result = timed("bench", *words, 40)
    assert result["min_ns"] > 5e6
    assert 40 << 20 < result["peak_memory_bytes"] < 48 << 20
    assert result["arguments"] == ["40"]


def test_compare_gives_each_side_its_own_build():
    flags = ["--cflags-a=-DSLEEP=1", "--cflags-b=-DSLEEP=30"]
    result = timed("compare", *flags, "p.c", "p.c", "--", 0, "--help")
    assert (result["a"]["cflags"], result["b"]["cflags"]) == ("-DSLEEP=1", "-DSLEEP=30")
    assert result["b"]["min_ns"] > 30e6
    assert result["a"]["peak_memory_bytes"] > 0


def test_python_has_both(session):
    program = farcall.Program("p", ["1"])
    assert "at its peak" in str(program.bench(session, repeat=3))
    (record,) = program.compare(session, farcall.Program("p", ["20"]), repeat=8, number=1)
    assert record.sides[1].result.peak_memory_bytes > 20 << 20


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["./p"], 1, "p exited with status 3, so it is not timed\nits stderr ended:\nno size"),
        (["--timeout", "0.3s", "/bin/sleep", 60], 1, "farcall: sleep timed out after 300ms"),
        (["p.c"], 2, "FUNCTION is required; to time p.c as a whole program, write -- after it"),
        (["./p", "--dim", "n=1"], 2, "is timed as a whole program, so it takes no"),
        (["p.c", "f", "--env", "A=1"], 2, "--send and --env are for whole programs"),
    ],
)
def test_what_cannot_be_timed_is_named(words, status, message):
    done = run_farcall("bench", *words)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_google_benchmark_program_has_the_device_alone(start_server, folder):
    (folder / "g.cc").write_text("""#include <benchmark/benchmark.h>
        #include <cstdio>
        void Wait(benchmark::State& state) {
          puts("running"), fflush(stdout), getchar();
          for (auto _ : state) {}
        }
        BENCHMARK(Wait)->Iterations(1);
        BENCHMARK_MAIN();""")
    server = start_server()
    command = [BUILD / "bin/farcall", "run", "--server", server.address]
    with farcall.connect(server.address) as other:
        echo = other.load("builtin")["echo"]

        def stopped():
            states = (Path(f"/proc/{pid}/stat").read_text().split()[2] for pid in server.workers())
            return "T" in states

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, "--cflags=-O0 -lbenchmark", "g.cc"], **pipes) as child:
            assert child.stdout.readline() == b"running\n"
            wait_until(stopped)
            assert b"Wait/iterations:1" in child.communicate()[0]
        assert echo(1) == 1
