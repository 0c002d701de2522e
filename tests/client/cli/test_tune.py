"""`farcall tune` and `farcall.tune`. Where a test names a winner, the others do far more work."""

import csv
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, wait_until

import farcall

SIG = "(x: f32[n], out y: f32[n], n: i32)"
KERNEL = """
#include "factor.h"
#ifndef WORK
#define WORK 1
#endif
#ifndef FAULT
#define FAULT 0
#endif
#if FAULT == 1
#error this <b>variant</b> does not compile
#elif FAULT == 5
__attribute__((constructor)) static void hang(void) { for (volatile int i = 0; !i;) {} }
#endif
void twice(const float* x, float* y, int n) {
  if (FAULT == 2) *(volatile int*)0 = 1;
  if (FAULT == 3) for (volatile int i = 0; !i;) {}
  for (volatile int i = 0; i < (FAULT ? 0 : 3000 * (WORK)); ++i) {}
  for (int i = 0; i < n - (FAULT == 4); ++i) y[i] = FACTOR * x[i];
}
void spin(const float* x, float* y, int n, int turns) {
  for (volatile int i = 0; i < 3000 * turns; ++i) {}
  for (int i = 0; i < n; ++i) y[i] = FACTOR * x[i];
}
"""
JOB = f"tune k.c twice --signature '{SIG}' --dim n=64 --budget 100ms"


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "k.c").write_text(KERNEL)
    (tmp_path / "factor.h").write_text("#define FACTOR 2\n")


def by(name, found, key="status"):
    return {each["defines"][name]: each[key] for each in found["candidates"]}


def test_each_fault_is_a_row_and_the_fastest_right_candidate_wins(cli):
    space = "--define FAULT=1,2,3,4,5,0 --define WORK=30,1 --where 'FAULT == 0 || WORK == 1'"
    found = cli.json(f"{JOB} {space} --reference k.c")
    assert found["best"]["defines"] == {"FAULT": "0", "WORK": "1"}
    assert found["best"] == found["candidates"][0]
    assert (found["space_size"], len(found["candidates"])) == (7, 7)
    assert found["compiler"].startswith("cc ")
    assert by("FAULT", found) == {
        "0": "ok",
        "1": "compile_error",
        "2": "crashed",
        "3": "timed_out",
        "4": "wrong_result",
        "5": "timed_out",
    }
    assert "does not compile" in by("FAULT", found, "message")["1"]
    assert by("FAULT", found, "median_ns")["4"] is None
    low, high = found["candidates"][1]["ratio_ci"]
    assert low <= found["candidates"][1]["ratio"] <= high


def test_with_no_working_candidate_it_prints_the_rows_and_exits_1(cli):
    ran = cli(f"{JOB} --define FAULT=1,2", status=1)
    assert "FAULT=1  compile_error: " in ran.stdout
    assert "No candidate worked" in ran.stdout


def test_a_winner_that_fails_on_fresh_inputs_or_late_is_struck_out(cli, tmp_path):
    (tmp_path / "k.c").write_text("""
        #include <string.h>
        void twice(const float* x, float* y, int n) {
          static float first[64];
          static int calls;
          if (++calls == 1) memcpy(first, x, sizeof first);
          if (MODE == 2 && calls > 20000) *(volatile int*)0 = 1;
          if (MODE == 0) for (volatile int i = 0; i < 100000; ++i) {}
          for (int i = 0; i < n; ++i) y[i] = 2 * (MODE == 1 ? first : x)[i];
        }""")
    # The file needs its macro, so the reference is built with the first value.
    found = cli.json(f"{JOB} --define MODE=0,1,2 --reference k.c")
    assert by("MODE", found) == {"0": "ok", "1": "wrong_result", "2": "crashed"}


def test_candidates_are_screened_on_shuffled_inputs(cli, tmp_path):
    # A learnt input is stood in for by a function that is quick when it sees the last one again.
    (tmp_path / "k.c").write_text("""
        void f(const float* x, int n) {
          static float last[2];
          int turns = !LEARNS ? 10 : x[0] == last[0] && x[1] == last[1] ? 1 : 100;
          last[0] = x[0], last[1] = x[1];
          for (volatile int i = 0; i < 3000 * turns; ++i) {}
        }""")
    job = "tune k.c f --signature '(x: f32[n], n: i32)' --dim n=64 --budget 100ms"
    space = "--define LEARNS=0,1 --define COPY=1,2,3"
    found = cli.json(f"{job} {space}")
    assert found["best"]["defines"]["LEARNS"] == "0"
    assert "neither the source nor its own headers mention COPY" in found["warnings"][-1]
    assert cli.json(f"{job} {space} --no-vary-inputs")["best"]["defines"]["LEARNS"] == "1"


@pytest.mark.parametrize(
    "space", ["--define LAZY=0,1 --dim lazy=0", "--cflags=-DLAZY=0 --dim lazy=0,1"]
)
def test_a_recurring_cost_counts(cli, tmp_path, space):
    (tmp_path / "k.c").write_text("""
        void f(int lazy) {
          static int calls;
          int turns = !(lazy || LAZY) ? 10 : ++calls % 100 ? 1 : 10000;
          for (volatile int i = 0; i < 100000 * turns / 5; ++i) {}
        }""")
    found = cli.json(f"tune k.c f --signature '(lazy: i32)' {space} --define COPY=1,2 --budget 1s")
    assert found["best"]["defines"].get("LAZY", found["best"]["defines"].get("lazy")) == "0"


def test_a_mistake_that_fails_every_candidate_is_an_error_and_binds_no_store(cli):
    job = f"{JOB} --define WORK=1,2 --store s.jsonl"
    assert "thrice" in cli(job.replace("twice", "thrice"), status=2).stderr
    assert "no dimension q" in cli(f"{job} --flops 2*q", status=2).stderr
    assert cli.json(f"{job} --flops 2*n")["best"] is not None


def test_a_store_does_not_keep_the_verdicts_of_a_callable(server, tmp_path):
    def statuses(factor):
        job = farcall.Workload(
            tmp_path / "k.c",
            "twice",
            signature=SIG,
            dims={"n": 64},
            reference=lambda x, n: factor * x,
        )
        result = farcall.tune(session, job, {"WORK": [1, 2]}, store=tmp_path / "s", budget=0.1)
        return {each.status for each in result.candidates}

    with farcall.connect(server.address) as session:
        assert [statuses(factor) for factor in (3, 2, 3)] == [
            {"wrong_result"},
            {"ok"},
            {"wrong_result"},
        ]


def test_a_faulty_reference_is_blamed_and_not_the_candidates(cli, tmp_path):
    (tmp_path / "bad.c").write_text("#define FAULT 2\n" + KERNEL)
    assert "the reference: " in cli(f"{JOB} --define WORK=1,2 --reference bad.c", status=1).stderr


def test_a_static_function_needs_no_signature(cli, tmp_path):
    (tmp_path / "k.c").write_text("static int add(int a) { return a + STEP; }")
    found = cli.json("tune k.c add 4 --define STEP=1,2 --expect 6 --budget 100ms")
    assert by("STEP", found) == {"1": "wrong_result", "2": "ok"}


def test_each_candidate_is_set_up(cli, tmp_path):
    (tmp_path / "k.c").write_text("""
        static int base;
        static void init(int value) { base = value; }
        int add(int a) { return a + base + STEP / 3; }""")
    job = "tune k.c add 4 --setup 'init 10' --define STEP=1,2,3 --reference k.c --budget 100ms"
    assert by("STEP", cli.json(f"{job} --expect 14")) == {"1": "ok", "2": "ok", "3": "wrong_result"}


def test_flags_and_dims_are_tuned_too(cli):
    found = cli.json(JOB, "--flags", "OPT=-O1 -DWORK=40,-O2 -Wl\\,-O1")
    assert found["best"]["defines"] == {"OPT": "-O2 -Wl,-O1"}
    assert found["warnings"][-1] == "no result was checked; give --reference"

    spin = f"tune k.c spin --signature '{SIG[:-1]}, turns: i32)' --budget 100ms --reference k.c"
    found = cli.json(f"{spin} --dim n=64 --dim turns=30,1,2,128 --where 'n % turns == 0 || 0'")
    assert set(by("turns", found)) == {"1", "2"}
    found = cli.json(f"{spin} --dim n=64 --launch T=30,1 --dim turns=2*T")
    assert found["best"]["defines"] == {"T": "1"}
    # The larger size takes no less time, but does far more of the work that is counted.
    found = cli.json(f"{spin} --dim n=8,512 --dim turns=9 --flops n")
    assert found["best"]["defines"] == {"n": "512"}


@pytest.mark.plain_build
def test_a_kernels_launch_shape_follows_its_macro(cli):
    found = cli.json(
        "tune --define TILE=4,8 --launch SCALE=1,2 --grid n,m --block TILE*SCALE,TILE",
        *(ROOT / "examples/kernels.cl", "matmul", "--signature", f"@{ROOT}/examples/matmul.sig"),
        *("--dim", "m=16", "--dim", "k=16", "--dim", "n=16", "--budget", "100ms"),
        *("--reference", ROOT / "examples/matmul.c", "--timeout", "60s"),
    )
    assert {(each["defines"]["SCALE"], each["status"]) for each in found["candidates"]} == {
        ("1", "ok"),
        ("2", "failed"),
    }


def test_a_large_space_is_sampled_and_then_searched_near_its_best(cli, tmp_path):
    (tmp_path / "k.c").write_text(
        "void f(int a, int b) { for (volatile int i = 0; i < a; ++i) {} }"
    )
    values = ",".join(map(str, range(1000, 2000)))
    found = cli.json(
        "tune k.c f --signature '(a: i32, b: i32)' -j2 --max-candidates 30 --store s --budget 50ms",
        *("--dim", f"a={values}", "--dim", f"b={values}", "--where", "a != b"),
    )
    assert (len(found["candidates"]), found["space_size"]) == (30, None)
    lines = [json.loads(line) for line in (tmp_path / "s").read_text().splitlines()]
    tried = [line["defines"] for line in lines if "defines" in line]
    assert len({each["a"] for each in tried[:10]}) > 5
    for i in range(20, 30):
        assert any(tried[i].items() & earlier.items() for earlier in tried[:i])


def test_the_time_limit_ends_a_space_that_is_too_large(cli):
    values = ",".join(map(str, range(1, 5000)))
    found = cli.json(f"{JOB} --time 300ms --define UNUSED={values}")
    assert found["best"] is not None
    assert len(found["candidates"]) < found["space_size"] == 4999


def test_compilers_run_together_but_never_during_a_measurement(cli, tmp_path):
    # Each writes when it was at work, by one clock. The kernel is slow, so it prints little.
    (tmp_path / "cc").write_text(f"""#!{sys.executable} -S
import os, sys, time
if "-c" not in sys.argv: os.execvp("cc", ["cc", *sys.argv[1:]])
began = time.monotonic()
time.sleep(0.15)
status = os.spawnvp(os.P_WAIT, "cc", ["cc", *sys.argv[1:]])
open("log", "a").write(f"{{began}} {{time.monotonic()}}\\n")
sys.exit(status)
""")
    (tmp_path / "cc").chmod(0o755)
    (tmp_path / "k.c").write_text("""
        #include <stdio.h>
        #include <time.h>
        void f(void) {
          struct timespec now = {0, 2000000};
          nanosleep(&now, 0);
          clock_gettime(CLOCK_MONOTONIC, &now);
          fprintf(stderr, "at %f\\n", now.tv_sec + now.tv_nsec / 1e9 + 0 * V);
        }""")
    ran = cli("tune k.c f --signature '()' --define V=1,2,3,4,5,6 --cc ./cc -j2 --budget 50ms")
    calls = [float(line[3:]) for line in ran.stderr.splitlines() if line.startswith("at ")]
    lines = (tmp_path / "log").read_text().splitlines()
    spans = sorted(tuple(map(float, line.split())) for line in lines)
    assert len(spans) == 6
    assert spans[1][0] < spans[0][1]
    assert calls[0] < spans[-1][0]
    assert [call for call in calls if any(began < call < end for began, end in spans)] == []


def test_an_interrupted_run_resumes_wherever_its_store_was_cut(cli, tmp_path):
    store = tmp_path / "s.jsonl"
    job = f"{JOB} --store s.jsonl -j1 --timeout 60s"
    first = cli.json(f"{job} --define FAULT=0,2 --define WORK=1")
    assert set(by("FAULT", first, "resumed").values()) == {False}
    with cli.start(f"{job} --define FAULT=0,2,3 --define WORK=1", stderr=subprocess.PIPE) as hung:
        wait_until(lambda: str(hung.pid) in Path("/proc/locks").read_text().split())
        assert "another run is using" in cli(f"{job} --define WORK=1", status=2).stderr
        hung.send_signal(signal.SIGINT)
        assert hung.wait(30) == -signal.SIGINT
    whole = store.read_bytes()

    again = cli.json(f"{job} --define WORK=1,2 --define FAULT=0,2")
    resumed = {(each["defines"]["WORK"], each["resumed"]) for each in again["candidates"]}
    assert resumed == {("1", True), ("2", False)}

    for size, kept in [(len(whole) - 9, 1), (whole.index(b"\n") + 9, 0), (9, 0)]:
        store.write_bytes(whole[:size])
        found = cli.json(f"{job} --define FAULT=0,2 --define WORK=1")
        assert sum(by("FAULT", found, "resumed").values()) == kept
        assert by("FAULT", found) == {"0": "ok", "2": "crashed"}
        assert sum("defines" in json.loads(line) for line in store.read_text().splitlines()) == 2


def test_a_store_of_anything_else_is_refused_and_left_alone(cli, tmp_path):
    store = tmp_path / "s.jsonl"
    job = f"{JOB} --store s.jsonl --define WORK=1"
    cli(job)
    good = store.read_text()

    def refusal(words=job, text=good):
        store.write_text(text)
        said = cli(words, status=2).stderr
        assert store.read_text() == text
        return said

    assert "was 'n=64', and is now 'n=65'" in refusal(job.replace("n=64", "n=65"))
    assert "-O1" in refusal(f"{job} --cflags=-O1")
    assert "its device was 'Other" in refusal(text=good.replace('"device":"', '"device":"Other'))
    assert "version 2, but" in refusal(text=good.replace('version":1', 'version":2'))
    assert "s.jsonl:2: the store is damaged" in refusal(text=good.replace("\n", "\n{\n", 1))
    assert "is not a store" in refusal(text="my notes")
    (tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    assert "factor.h has changed" in refusal()


@pytest.mark.parametrize(
    ("condition", "allowed"),
    [
        ("B != 'x' and A * B == 8", {"2,4"}),
        ("1 < A <= 3 and not B == 4", {"2,x", "3,x"}),
        ("B != 'x' && (B % A != 0 || !(A - 1))", {"1,4", "3,4"}),
        ("-A // 2 == -1 and B == 4 and max(A, 2) == min(n, 2)", {"1,4", "2,4"}),
    ],
)
def test_conditions_choose_the_candidates(cli, condition, allowed):
    found = cli.json(
        f"{JOB} --define FAULT=1 --define A=1,2,3 --define B=4,x", "--where", condition, status=1
    )
    assert {"{A},{B}".format(**each["defines"]) for each in found["candidates"]} == allowed


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "there is nothing to tune"),
        ("--define A", "'A' is not like TILE=8,16,32"),
        ("--define A=1,,2", "has an empty value"),
        ("--define A=1,1", "A has the value '1' twice"),
        ("--define A=1 --flags A=-O2", "A is given twice"),
        ("--define 'A B=1'", "is not a name"),
        ("--launch A=1,2", "nothing uses A"),
        ("--define A=1 --where 'A = 1'", "expected == at '= 1'"),
        ("--define A=1 --where 'C > 1'", "C is not one of A, n"),
        ("--define A=1 --where 'A > 1'", "none of the 1 candidates"),
        ("--define A=0 --where '1 / A'", "with A=0, the condition '1 / A': it divides by zero"),
        ("--define A=x --where 'A < 1'", "'x' is not a whole number"),
        (f"--define A=1 --where '{'(' * 99}A{')' * 99}'", "nested too deeply"),
        ("--define A=1 --store s.json -o s.json", "would replace the store"),
        ("--define A=1 --format google-benchmark", "can be a table"),
    ],
)
def test_mistakes_are_refused_without_a_server(cli, words, said):
    assert said in cli(f"{JOB} {words} --server unix:none", status=2).stderr


def test_python_gives_the_same_and_users_text_stays_text(server, tmp_path):
    job = farcall.Workload(tmp_path / "k.c", "twice", signature=SIG, dims={"n": 64})
    space = {"WORK": [40, 1], "FAULT": [0, 1], "TAG": ["=<i>", "b"]}
    seen = []
    with farcall.connect(server.address) as session:
        result = farcall.tune(session, job, space, on_progress=seen.append, budget=0.1)
        with pytest.raises(ZeroDivisionError):
            farcall.tune(session, job, {"WORK": [1, 2]}, on_progress=lambda _: 1 / 0)
        assert session.load("builtin")["echo"](1) == 1
    assert result.best.defines["WORK"] == "1"
    assert (seen[-1].phase, seen[-1].tried, seen[-1].total) == ("final", 8, 8)
    assert "4 ok, 4 compile_error" in str(result)

    result.save(tmp_path / "space.html")
    page = (tmp_path / "space.html").read_text()
    assert page.count("<svg") == 3
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    assert "<b>variant" not in page
    rows = list(csv.DictReader(io.StringIO(result.format("csv"))))
    assert {row["TAG"] for row in rows} == {"'=<i>", "b"}
